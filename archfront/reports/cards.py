"""A network's figures with the source of each, and the card (JSON) that is shipped beside its file."""

from pathlib import Path
from typing import Any, NamedTuple

from archfront.datasets.balance import BALANCED, RECALL, balanced_accuracy, recalls
from archfront.datasets.imagenet import is_imagenet_classifier, readable_names
from archfront.deploy.backends.catalogue import every_backend
from archfront.deploy.cards import CARD_VERSION, UNTRAINED
from archfront.deploy.runtime import Runtime
from archfront.objectives.accuracy import PREDICTED_ACCURACIES
from archfront.objectives.objective import Kind
from archfront.reports.answers import answer_counts
from archfront.reports.margins import margin_of
from archfront.reports.timings import FLOAT32_MS, THIS_MACHINE, is_too_noisy
from archfront.spaces.catalogue import recognise
from archfront.store.records import Trained
from archfront.store.run import StoredRun

OFA_LICENSE = "mit"


class Figure(NamedTuple):
    """A reported number, whether it is exact, predicted or measured, and a sentence on where it came from."""

    value: float | None
    unit: str
    kind: Kind
    source: str


def winner_stem(number: int | str) -> str:
    """Return the path of a winner's files within the run's folder, without a suffix."""
    return f"winners/winner-{number}"


def winner_file(run: StoredRun, number: int | str) -> str:
    """Return the path of a winner's file for the run's own runtime."""
    return winner_stem(number) + every_backend()[run.config.runtime].suffixes[0]


def shipped_runtimes(run: StoredRun) -> list[str]:
    """Return the runtimes that winners are written for: the run's own, and always ONNX Runtime."""
    return list(dict.fromkeys([run.config.runtime, Runtime().name]))


def weights_origin(run: StoredRun, arch: str) -> str:
    """Describe where a network's weights came from."""
    trained = run.results.trained.get(arch)
    return trained.origin if trained else UNTRAINED


def weights_license(run: StoredRun, arch: str) -> str | None:
    """Name the licence that a network inherits from the checkpoint that it started from."""
    if (
        not (trained := run.results.trained.get(arch))
        or (start := trained.started_from or run.config.weights) == "none"
    ):
        return None
    if start and not start.startswith("timm:"):
        return f"that of the checkpoint {Path(start).name}"
    if model := start.removeprefix("timm:") if start else (known := recognise(arch)) and known.timm_model:
        import timm

        return timm.get_pretrained_cfg(model).license or f"not stated for timm's {model}"
    return OFA_LICENSE if run.config.space == "ofa" else None


def model_name(arch: str) -> str | None:
    """Name the timm model that an ImageNet network was made from, with its resolution."""
    known = recognise(arch)
    return known.label if known else None


def latency_status(run: StoredRun, arch: str, name: str) -> str:
    """Describe whether a latency of a network was measured on its device or only predicted."""
    device = run.plan.profiles[name].device
    if name not in run.results.timed.get(arch, {}):
        return f"predicted, not verified on {device}"
    return f"measured on {device}" + (", but too noisy to trust" if is_too_noisy(run, arch, name) else "")


def searched_figures(run: StoredRun, arch: str) -> dict[str, float]:
    """Return a network's figures from the search, without predicted accuracies that assume other weights."""
    figures, trained = run.figures(arch), run.results.trained.get(arch)
    start = trained and (trained.started_from or run.config.weights)
    if start and (start == "none" or start.startswith("timm:")):
        return {name: value for name, value in figures.items() if name not in PREDICTED_ACCURACIES}
    return figures


def network_figures(run: StoredRun, arch: str) -> dict[str, Figure]:
    """Return all of a network's figures: the search's, the measured ones, and those counted on the built module."""
    known, built, trained = searched_figures(run, arch), run.results.built.get(arch), run.results.trained.get(arch)
    figures = {}
    for info in run.plan.columns:
        value = known.get(info.name)
        value = None if value is None or value != value else round(value) if info.whole else value
        figures[info.name] = Figure(value, info.unit, info.kind, info.trust)
        if info.name in run.latencies:
            timed = run.results.timed.get(arch, {}).get(info.name)
            figures[f"{info.name}_measured"] = Figure(timed, "ms", "measured", latency_status(run, arch, info.name))
        if info.name == "flash" and built and built.file_bytes:
            source = f"The size of its file for {built.runtime.name}, in {run.config.precision}."
            figures["flash_measured"] = Figure(built.file_bytes, "bytes", "measured", source)
    if built and built.arena_bytes:
        source = "The arena in which it was allocated and run, with the interpreter's reference kernels on 64 bits."
        figures["ram_measured"] = Figure(built.arena_bytes, "bytes", "measured", source)
    if run.results.trained:
        by_class = [BALANCED, *(name for name in figures if name.startswith(RECALL))]
        figures |= {f"{name}_search": figures[name] for name in ("top1", *by_class) if name in figures}
        source = (
            f"{trained.images} test images of {Path(trained.data).name}" if trained else "It has no trained weights."
        )
        how = f", by its int8 file in {next(iter(trained.int8_top1))}" if trained and trained.int8_top1 else ""
        for name in ("top1", "top5"):
            figures[name] = Figure(getattr(trained, name, None), "%", "measured", source + how)
        for name in by_class:
            if (value := class_figure(trained, name)) is not None or name in figures:
                figures[name] = Figure(value, "%", "measured", source + how)
        if trained and trained.top1_with_repeats is not None:
            whole = "With the test images that show objects of the training images, which flatter it."
            figures["top1_with_repeats"] = Figure(trained.top1_with_repeats, "%", "measured", whole)
        if trained and (trained.objects < trained.images or is_imagenet_classifier(trained.classes)):
            margin = margin_of(trained.top1, trained.objects)
            figures["top1_margin"] = Figure(margin, "points", "measured", f"At 95% confidence, from {source}")
        if trained and trained.int8_top1:
            figures["top1_float32"] = Figure(trained.float32_top1, "%", "measured", f"{source}, before quantising")
    if built:
        here = (run.plan.profiles[name] for name in run.latencies if name in run.results.timed.get(arch, {}))
        if not any(profile.fingerprint and profile.runtime == built.runtime for profile in here):
            source = f"The whole network on the machine that built it: {built.runtime.description}."
            source += " The timing was too noisy to trust." if is_too_noisy(run, arch, THIS_MACHINE) else ""
            figures[THIS_MACHINE] = Figure(built.this_machine_ms, "ms", "measured", source)
        if built.float32_ms:
            source = f"The whole network before quantising, in {built.runtime.name} on the machine that built it."
            figures[FLOAT32_MS] = Figure(built.float32_ms, "ms", "measured", source)
        source = f"Counted on the torch module, with {built.classes} classes."
        figures["macs_counted"] = Figure(built.macs, "", "exact", source)
        figures["params_counted"] = Figure(built.params, "", "exact", source)
        source = "What loading and running the file once adds to a process's peak, on the machine that built it."
        figures["resident_bytes"] = Figure(built.resident_bytes, "bytes", "measured", source)
    return figures


def class_figure(trained: Trained | None, name: str) -> float | None:
    """Return a network's `balanced_top1` or `recall:CLASS` on the test images. ImageNet is reported by top-1 alone."""
    if not (trained and (answers := trained.answers)) or is_imagenet_classifier(trained.classes):
        return None
    if name == BALANCED:
        return balanced_accuracy(answers.labels, answers.predicted)
    by_label = recalls(answers.labels, answers.predicted)
    return next((recall for label, recall in by_label.items() if RECALL + trained.classes[label] == name), None)


def figure_spreads(run: StoredRun, arch: str) -> dict[str, float]:
    """Return the relative spread between repeats of each measured time, by the name of its figure."""
    names = {latency: f"{latency}_measured" for latency in run.latencies} | {THIS_MACHINE: THIS_MACHINE}
    figures, spreads = network_figures(run, arch), run.results.spreads.get(arch, {})
    return {name: spreads[latency] for latency, name in names.items() if latency in spreads and name in figures}


def card(run: StoredRun, arch: str) -> dict[str, Any]:
    """Return all that is needed to use the network's file without archfront. It holds no image and no path."""
    built, trained = run.results.built[arch], run.results.trained.get(arch)
    steps = trained.preprocessing if trained else None
    image = steps.shape if steps else (3, built.input_size, built.input_size)
    seen = {"seen": run.results.history.seen} if trained and run.results.history else {}
    # A column or a pattern would not fit other folders, and may say something of the user's files.
    seen |= {"group": "none"} if trained and trained.reading.group == "none" else {}
    return {
        "version": CARD_VERSION,
        "space": run.config.space,
        "arch": arch,
        "weights": weights_origin(run, arch),
        "license": weights_license(run, arch),
        "input": {"name": "images", "type": "float32", "shape": [1, *image]},
        "output": {"name": "logits", "shape": [1, built.classes]},
        "preprocessing": steps and {"steps": steps.description, **steps.model_dump(exclude_none=True)},
        "classes": trained and trained.classes,
        **({"class_names": names} if trained and (names := readable_names(trained.classes)) != trained.classes else {}),
        **({"logit_offsets": trained.offsets} if trained and trained.offsets else {}),
        **({"temperature": trained.temperature, "known_threshold": trained.threshold} if trained else {}),
        "figures": {name: figure._asdict() for name, figure in network_figures(run, arch).items()},
        "split": {"seed": run.config.seed, "rule": run.plan.split_rule} | seen,
        "versions": run.plan.versions,
        "spreads": figure_spreads(run, arch),
        "answers": trained and trained.answers and answer_counts(trained.classes, trained.answers),
    }
