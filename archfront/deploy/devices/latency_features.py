"""The block features from which latency is predicted. Profiles store their names, so the meanings must not change."""

from archfront.network.blocks import Block
from archfront.network.layers import Act, Conv, Layer, Module, MomentPool, SqueezeExcite
from archfront.network.shapes import Shape, pair

TIMED = "timed_ms"
"""The name of the term that holds a block's own measured time."""
COARSE = ("layers", "excitations", "pointwise", "depthwise", "depthwise_outputs", "dense", "activations", "weights")
PASSES = ("curved", "excited", "pooled", "stem_pixels", "pointwise_inputs")
"""Extra passes over activations, which cost most in int8."""
OVERHEADS = ("curves", "excited_channels", "pooled_channels", "convolutions", "positions", "depthwise_padding")
"""Fixed costs for each layer, channel or position, and the MACs of channels that only fill a vector."""
FINE = PASSES + OVERHEADS
"""These can be fitted only to the timings of many networks."""
FEATURES = COARSE + FINE
VECTOR_WIDTH = 16


def block_features(block: Block) -> list[float]:
    """Return a block's `FEATURES`. MACs (by kind of convolution), elements and parameters are in millions."""
    counts = dict.fromkeys(FEATURES, 0.0)
    counts["weights"] = block.params / 1e6
    for layer, shape in block.layers:
        written = layer.output(shape).elements / 1e6
        counts["layers"] += 1
        counts["excitations"] += isinstance(layer, SqueezeExcite)
        counts["activations"] += written
        if isinstance(layer, MomentPool):
            # It squares its input and reads it twice, in about as many operators as a block has.
            counts["layers"] += 6
            counts["activations"] += 3 * shape.elements / 1e6
        if isinstance(layer, Module):
            counts["layers"] += layer.traced(shape).operations - 1
            counts["activations"] += layer.traced(shape).written / 1e6 - written
        if extra := _extra_pass(layer, shape):
            counts[extra] += written / layer.output(shape).channels if extra == "stem_pixels" else shape.elements / 1e6
        for name, count in _overheads(layer, shape).items():
            counts[name] += count
        kind = "pointwise"
        if isinstance(layer, Conv) and layer.groups > 1:
            kind = "depthwise"
            counts["depthwise_outputs"] += written
        elif isinstance(layer, Conv) and pair(layer.kernel) != (1, 1):
            kind = "dense"
        counts[kind] += layer.macs(shape) / 1e6
    return list(counts.values())


def _extra_pass(layer: Layer, shape: Shape) -> str | None:
    """Return the one of `PASSES` that a layer counts towards, if any."""
    match layer:
        case Conv() if shape.channels <= 3:
            return "stem_pixels"
        case Conv(groups=1):
            return "pointwise_inputs"
        case Act(kind) if kind not in ("relu", "relu6"):
            return "curved"
    return {SqueezeExcite: "excited", MomentPool: "pooled"}.get(type(layer))


def _overheads(layer: Layer, shape: Shape) -> dict[str, float]:
    """Return what a layer adds to `OVERHEADS`. Channels and positions are in thousands."""
    match layer:
        case Conv() if layer.groups > 1:
            return {"depthwise_padding": layer.macs(shape) / shape.channels * (-shape.channels % VECTOR_WIDTH) / 1e6}
        case Conv() if shape.channels > 3:
            output = layer.output(shape)
            return {"convolutions": 1, "positions": output.height * output.width / 1e3}
        case Act(kind) if kind not in ("relu", "relu6"):
            return {"curves": 1}
        case SqueezeExcite():
            return {"excited_channels": shape.channels / 1e3}
        case MomentPool():
            return {"pooled_channels": shape.channels / 1e3}
    return {}
