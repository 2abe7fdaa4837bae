"""Well-known mobile networks from timm, to stand beside a front."""

from importlib.metadata import version
from pathlib import Path

from archfront.backends.onnx_runtime import OnnxRuntime
from archfront.common.cache import cache_folder, cached_numbers
from archfront.common.deferred import deferred
from archfront.common.files import write_file
from archfront.devices.counting import count_module
from archfront.spaces.network import settle_norms
from archfront.store.records import Baseline

timm = deferred("timm")

SIZE = 224

# ImageNet top-1 at 224 px, from timm's table of results.
PUBLISHED_TOP1 = {"mobilenetv2_100": 72.978, "mobilenetv3_large_100": 75.766, "efficientnet_b0": 77.698}


def baseline_models() -> list[tuple[Baseline, bytes]]:
    """Each with its ONNX file. Those are cached, since importing timm takes longer than timing them."""
    folder = cache_folder() / f"timm-{version('timm')}-torch-{version('torch')}"
    counts = cached_numbers(folder.name, PUBLISHED_TOP1, lambda name: _export(name, folder))
    models = []
    for name, (macs, params, length) in counts.items():
        path = folder / f"{name}.onnx"
        if not path.exists() or path.stat().st_size != length:
            _export(name, folder)
        baseline = Baseline(
            name=name, macs=int(macs), params=int(params), published_top1=PUBLISHED_TOP1[name], timed={}
        )
        models.append((baseline, path.read_bytes()))
    return models


def _export(name: str, folder: Path) -> tuple[int, int, int]:
    module = settle_norms(timm.create_model(name), SIZE)
    model = OnnxRuntime().write(module, (3, SIZE, SIZE))
    write_file(folder / f"{name}.onnx", model)
    return *count_module(module, SIZE), len(model)
