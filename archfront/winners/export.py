"""A network of a run as files that run without archfront. Each is checked against the torch module."""

import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from archfront.backends.onnx_files import check_logits, checked_onnx, noise_images, with_metadata
from archfront.common.errors import InputError, unknown_name
from archfront.common.files import read_text, write_file
from archfront.common.folders import refuse_overwriting
from archfront.datasets.images import Data
from archfront.reports.cards import card, weights_origin
from archfront.spaces.network import Network
from archfront.spaces.ofa import Ofa, subnet
from archfront.winners.builder import Workshop

CALIBRATION_IMAGES = 256
FILES = ("model.onnx", "model.int8.onnx", "model.safetensors", "model.pt2", "net.config", "run.config", "init")

Files = dict[str, bytes]
Exported = tuple[Files, float]
"""The files of one format, and the largest difference of their logits from torch's, as a share of their size."""


def export_network(
    workshop: Workshop, arch: str, folder: Path, formats: Sequence[str] | None, int8: tuple[Data, float] | None
) -> list[Path]:
    """`int8` has the data to calibrate on, and the points of top-1 that may be lost. All files or none."""
    known = [name for name in FORMATS if name != "ofa" or isinstance(workshop.space, Ofa)]
    for name in set(formats or ()) - set(known):
        raise unknown_name(f"format for {workshop.space.name}", name, known)
    if not (folder / "card.json").exists():
        refuse_overwriting(folder, FILES)
    elif json.dumps(arch) not in read_text(folder / "card.json"):
        raise InputError(f"{folder} holds the export of another network; choose another --out")
    workshop.build([arch])
    network, about = workshop.network(arch), card(workshop.run, arch)
    files: Files = {}
    about["difference_from_torch"] = {}
    for name in formats or known:
        made, about["difference_from_torch"][name] = FORMATS[name](workshop, arch, network)
        files |= made
    if int8:
        files["model.int8.onnx"], about["int8"] = _int8(workshop, arch, network, *int8)
    files["card.json"] = json.dumps(about | {"files": list(files)}, indent=1).encode() + b"\n"
    # What an earlier export left may have other weights, and the new card would vouch for it.
    for name in set(FILES) - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_file(folder / name, content)
    return [folder / name for name in files]


def _onnx(workshop: Workshop, arch: str, network: Network) -> Exported:
    model, difference = checked_onnx(network, network.input_shape.height)
    return {"model.onnx": with_metadata(model, arch=arch, weights=weights_origin(workshop.run, arch))}, difference


def _safetensors(workshop: Workshop, arch: str, network: Network) -> Exported:
    content = safetensors.torch.save(
        network.state_dict(), {"arch": arch, "weights": weights_origin(workshop.run, arch)}
    )
    loaded = workshop.space_for(arch).module(workshop.space.parse(arch))
    loaded.load_state_dict(safetensors.torch.load(content))
    return {"model.safetensors": content}, _difference("safetensors", loaded, network)


def _program(workshop: Workshop, arch: str, network: Network) -> Exported:
    content = io.BytesIO()
    torch.export.save(torch.export.export(network, (noise_images(1, network.input_shape.height),)), content)
    loaded = torch.export.load(io.BytesIO(content.getvalue())).module()
    return {"model.pt2": content.getvalue()}, _difference("torch.export", loaded, network)


def _ofa(workshop: Workshop, arch: str, network: Network) -> Exported:
    """The three files in which OFA's authors release a network."""
    from ofa.imagenet_classification.networks import get_net_by_name

    from archfront.weights.supernet import Supernet, copy_weights

    genes = np.array(workshop.space.parse(arch))
    config = json.dumps(Supernet([subnet(genes).w], workshop.space_for(arch).classes).extract(genes).config, indent=1)
    loaded = get_net_by_name(json.loads(config)["name"]).build_from_config(json.loads(config)).eval()
    copy_weights(network, loaded)
    torch.save({"state_dict": loaded.state_dict()}, weights := io.BytesIO())
    size = json.dumps({"image_size": subnet(genes).r})
    files = {"net.config": config.encode(), "run.config": size.encode(), "init": weights.getvalue()}
    return files, _difference("ofa package's", loaded, network)


@torch.no_grad()
def _difference(what: str, loaded: Callable[[torch.Tensor], torch.Tensor], network: Network) -> float:
    images = noise_images(1, network.input_shape.height)
    return check_logits(what, loaded(images).numpy(), network, images)


def _int8(workshop: Workshop, arch: str, network: Network, data: Data, max_loss: float) -> tuple[bytes, dict[str, Any]]:
    from archfront.backends.onnx_int8 import OnnxModule, quantise
    from archfront.training.accuracy import accuracies
    from archfront.training.batches import scoring_transform
    from archfront.winners.finishing import require_same_classes

    if not (trained := workshop.run.results.trained.get(arch)):
        raise InputError("--int8 needs trained weights, or its loss of accuracy could not be measured")
    require_same_classes(trained, data)
    transform, sample = (scoring_transform(trained.preprocessing), data.train.sample(CALIBRATION_IMAGES, data.seed))
    model = quantise(workshop.onnx(arch, network), (transform(sample.open(row)).numpy() for row in range(len(sample))))
    before, after = accuracies([network, OnnxModule(model)], data.test, transform)
    if before.top1 - after.top1 > max_loss:
        raise InputError(
            f"int8 lowers top-1 from {before.top1:.2f} to {after.top1:.2f}, which is more than "
            f"--max-loss {max_loss:g} points, so nothing was exported"
        )
    facts = {"top1": after.top1, "float32_top1": before.top1, "images": len(data.test), "data": data.name}
    return with_metadata(model, arch=arch, weights=trained.origin), facts


FORMATS = {"onnx": _onnx, "safetensors": _safetensors, "torch": _program, "ofa": _ofa}
