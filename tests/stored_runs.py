"""Runs written straight into a store, so that tests of reports need no training and no timing."""

import base64
import io

import numpy as np
from PIL import Image
from support import SAMPLES

from archfront.datasets.preprocessing import Preprocessing
from archfront.deploy.devices.profile import DeviceProfile
from archfront.objectives.objective import ObjectiveInfo
from archfront.problem.config import RunConfig
from archfront.spaces.nb201 import Nb201
from archfront.store.database import Store, Trials
from archfront.store.records import Answers, Baseline, Built, Mistake, Plan, Trained, UnprunedModel
from archfront.store.run import StoredRun

CELLS = list(dict.fromkeys(Nb201().texts(Nb201().sample(500, np.random.default_rng(0)))))
PETS = ["cat", "dog", "fox", "owl"]
TOP1 = ObjectiveInfo(name="top1", kind="measured", unit="%", maximize=True, trust="Held-out training images.")
ESTIMATE = ObjectiveInfo(name="top1_pred", kind="predicted", unit="%", maximize=True, trust="An estimate.")
LATENCY = ObjectiveInfo(name="latency", kind="predicted", unit="ms", trust="A profile.")
REFERENCES = [
    Baseline(name=name, macs=macs, params=10**6, published_top1=top1, timed={"this_machine_ms": ms, "latency": ms})
    for name, macs, top1, ms in (("mobilenetv2_100", 3 * 10**8, 73.0, 4.0), ("efficientnet_b0", 4 * 10**8, 77.7, 12.0))
]


def searched(folder, accuracy=TOP1, archs=CELLS[:400], **settings):
    """A dense front, from 80% in a predicted 8 ms down to 60% in 1 ms. The settings name the data, if any."""
    objectives = (accuracy.name, "latency")
    usual = {"precision": "float32", "runtime": "onnxruntime", "population": 20, "winners": 5, "resolution": 8}
    settings = RunConfig(space="nb201", objectives=objectives, budget=len(archs), **usual | settings)
    plan = Plan(
        strategy="plain",
        has_baselines=False,
        split_rule="by-content",
        images="",
        columns=[accuracy, LATENCY],
        scale=[(0, 100), (0, 10)],
        profiles={"latency": DeviceProfile.model_validate_json((SAMPLES / "profile-1.json").read_text())},
        classes=len(PETS) if settings.data else 1000,
        small_images=False,
        notices=[],
        versions={},
    )
    folder.mkdir(exist_ok=True)
    Store.create(folder, {"settings": settings.toml(), "plan": plan.model_dump_json()})
    run = StoredRun(folder)
    values = np.column_stack([np.linspace(80, 60, len(archs)), np.geomspace(8, 1, len(archs))])
    run.results.finished = True
    run.save(Trials(np.zeros(len(archs), dtype=np.int64), list(archs), values, [""] * len(archs)))
    return run


def measure(run, arch, milliseconds, spread=0.02):
    run.results.built[arch] = Built(
        macs=10**6, params=10**5, classes=run.plan.classes, input_size=8, this_machine_ms=milliseconds, resident_bytes=1
    )
    run.results.timed[arch] = {"latency": float(milliseconds)}
    run.results.spreads[arch] = {"latency": spread, "this_machine_ms": spread}


def guesses(wrong, images=200, classes=4):
    """The images take the classes in turn, and the first `wrong` are taken for the next class."""
    return [(image + (image < wrong)) % classes for image in range(images)]


def train(run, arch, wrong, images=200, classes=PETS, data="/photos", file="cat/{}.jpg"):
    labels, predicted = guesses(0, images, len(classes)), guesses(wrong, images, len(classes))
    Image.new("RGB", (96, 64), "teal").save(jpeg := io.BytesIO(), "JPEG")
    thumbnail = base64.b64encode(jpeg.getvalue()).decode()
    mistakes = [
        Mistake(
            image=file.format(row), label=labels[row], predicted=predicted[row], probability=0.9, thumbnail=thumbnail
        )
        for row in range(min(wrong, 8))
    ]
    run.results.trained[arch] = Trained(
        origin="trained for 1 epoch",
        data=data,
        classes=classes,
        preprocessing=Preprocessing(size=8, resize=8),
        top1=100 * (images - wrong) / images,
        top5=100,
        images=images,
        objects=images,
        answers=Answers(labels=labels, predicted=predicted, mistakes=mistakes),
    )


def add_unpruned(run, arch, milliseconds, wrong, *, model="big", resolution=224, kind="frozen"):
    measure(run, arch, milliseconds)
    figures = {"top1": 100 - wrong / 2, "predicted": guesses(wrong), "objects": 200}
    run.results.unpruned.append(UnprunedModel(model=model, arch=arch, resolution=resolution, kind=kind, **figures))


def estimated_run(folder, **settings):
    """Like a default search: untrained winners, each slower than predicted, beside timm's reference models."""
    run = searched(folder, ESTIMATE, **settings)
    run.results.winners, run.results.baselines = [CELLS[0], CELLS[200], CELLS[399]], REFERENCES
    for arch, milliseconds in zip(run.results.winners, (9, 3.5, 1.2), strict=True):
        measure(run, arch, milliseconds)
    return run


def trained_run(folder, archs=CELLS[:400], **settings):
    """Winners of 90%, 85% and 70% on the test images, in 9, 3.5 and 1.2 ms."""
    run = searched(folder, archs=archs, data="/photos", **settings)
    run.results.winners = [archs[0], archs[len(archs) // 2], archs[-1]]
    for arch, milliseconds, wrong in zip(run.results.winners, (9, 3.5, 1.2), (20, 30, 60), strict=True):
        measure(run, arch, milliseconds)
        train(run, arch, wrong)
    return run


def pretrained_run(folder, **settings):
    """Beside unpruned models of 89% (90.5% tuned) in 27 ms, and of 75% in 3 ms."""
    cuts = [f"resnet18.a1_in1k@{resolution}:4s,4,3,4s,0,2s:3" for resolution in range(160, 120, -1)]
    run = trained_run(folder, cuts, **settings)
    run.plan.has_baselines = True
    add_unpruned(run, "big@224:4,4:1", 27, 22)
    add_unpruned(run, "big@224:4,4:1", 27, 19, kind="tuned")
    add_unpruned(run, "small@96:4,4:1", 3, 50, model="small", resolution=96)
    return run
