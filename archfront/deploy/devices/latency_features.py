"""The block features from which latency is predicted. Profiles store their names, so the meanings must not change."""

from archfront.network.blocks import Block
from archfront.network.layers import Act, Conv, Layer, Module, MomentPool, SqueezeExcite
from archfront.network.shapes import Shape, pair

TIMED = "timed_ms"
"""The name of the term that holds a block's own measured time."""
COARSE = ("layers", "excitations", "pointwise", "depthwise", "depthwise_outputs", "dense", "activations", "weights")
FINE = ("curved", "excited", "pooled", "stem_pixels", "pointwise_inputs")
"""Extra passes over activations, which cost most in int8. They can be fitted only to the timings of many networks."""
FEATURES = COARSE + FINE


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
        if fine := _fine_feature(layer, shape):
            counts[fine] += written / layer.output(shape).channels if fine == "stem_pixels" else shape.elements / 1e6
        kind = "pointwise"
        if isinstance(layer, Conv) and layer.groups > 1:
            kind = "depthwise"
            counts["depthwise_outputs"] += written
        elif isinstance(layer, Conv) and pair(layer.kernel) != (1, 1):
            kind = "dense"
        counts[kind] += layer.macs(shape) / 1e6
    return list(counts.values())


def _fine_feature(layer: Layer, shape: Shape) -> str | None:
    """Return the one of `FINE` that a layer counts towards, if any."""
    match layer:
        case Conv() if shape.channels <= 3:
            return "stem_pixels"
        case Conv(groups=1):
            return "pointwise_inputs"
        case Act(kind) if kind not in ("relu", "relu6"):
            return "curved"
    return {SqueezeExcite: "excited", MomentPool: "pooled"}.get(type(layer))
