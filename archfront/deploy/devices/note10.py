"""Read Once-for-All's published latency tables for the Samsung Note10 as a device profile."""

import re
from pathlib import Path

import yaml

from archfront.common.errors import InputError
from archfront.common.files import read_text
from archfront.deploy.devices.latency_features import TIMED
from archfront.deploy.devices.profile import DeviceProfile, LatencyModel
from archfront.deploy.runtime import Runtime
from archfront.network.blocks import Block
from archfront.network.layers import Act, Conv, SqueezeExcite
from archfront.network.shapes import Shape
from archfront.spaces.ofa import Ofa

WIDTH = 1.2


def read_note10(folder: Path) -> DeviceProfile:
    """Return the profile of a folder of `RESOLUTION_lookup_table.yaml` files."""
    names = [re.fullmatch(r"(\d+)_lookup_table\.yaml", path.name) for path in folder.iterdir()]
    files = {int(name[1]): folder / name[0] for name in names if name}
    if not files:
        raise InputError(f"{folder} holds no RESOLUTION_lookup_table.yaml, so it is not a device profile")
    blocks = {}
    for resolution, path in files.items():
        try:
            table = yaml.safe_load(read_text(path))
            for block in Ofa().wire(resolution, round(10 * WIDTH)).blocks:
                if all(key in table for key in _table_keys(block)):
                    blocks[block.key] = sum(float(table[key]["mean"]) for key in _table_keys(block))
        except (yaml.YAMLError, TypeError, KeyError, ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a table of block latencies: {error}") from error
    return DeviceProfile(
        device="Samsung Note10",
        runtime=Runtime(name="TensorFlow Lite", provider="", threads=None),
        space=Ofa.name,
        resolutions=tuple(sorted(files)),
        widths=(WIDTH,),
        method="published",
        model=LatencyModel(work={TIMED: 1}),
        blocks=blocks,
    )


def _table_keys(block: Block) -> list[str]:
    """Return the keys of the table's entries whose sum is the block's latency."""
    shapes = _input_output(block.input, block.output)
    if block.op.name == "stem":
        return [f"Conv-{shapes}"]
    if block.op.name == "final_expand":
        return [f"Conv_1-{shapes}"]
    if block.op.name == "head":
        pooled, mixed = block.layers[1][1], block.layers[2][1]
        return [
            f"AvgPool2D-{_input_output(block.input, pooled)}",
            f"Conv_2-{_input_output(pooled, mixed)}",
            f"Logits-input:{_shape_text(mixed)}-output:{block.output.channels}",
        ]
    layers = [layer for layer, _ in block.layers]
    depthwise = next(layer for layer in layers if isinstance(layer, Conv) and layer.groups > 1)
    # The table names the expansion before it is rounded to a multiple of 8.
    expanded = block.input.channels * round(depthwise.channels / block.input.channels)
    flags = {
        "idskip": block.input == block.output,
        "se": any(isinstance(layer, SqueezeExcite) for layer in layers),
        "hs": Act("h_swish") in layers,
    }
    details = f"expand:{expanded}-kernel:{depthwise.kernel}-stride:{depthwise.stride}"
    return ["-".join(["expanded_conv", shapes, details, *(f"{name}:{flag:d}" for name, flag in flags.items())])]


def _input_output(before: Shape, after: Shape) -> str:
    return f"input:{_shape_text(before)}-output:{_shape_text(after)}"


def _shape_text(shape: Shape) -> str:
    return f"{shape.height}x{shape.width}x{shape.channels}"
