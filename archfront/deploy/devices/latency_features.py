"""The counts by which a profile prices a block. Profiles store these names, so they must keep their meaning."""

from archfront.network.layers import Act, Block, Conv, Layer, Module, MomentPool, Shape, SqueezeExcite, pair

TIMED = "timed_ms"
COARSE = ("layers", "excitations", "pointwise", "depthwise", "depthwise_outputs", "dense", "activations", "weights")
FINE = ("curved", "excited", "pooled", "stem_pixels", "pointwise_inputs")
"""Passes over activations, which cost most in int8. Only the timings of many networks tell them apart."""
FEATURES = COARSE + FINE


def block_features(block: Block) -> list[float]:
    """Values of `FEATURES`. Work is in millions: MACs by kind of convolution, elements written, parameters."""
    counts = dict.fromkeys(FEATURES, 0.0)
    counts["weights"] = block.params / 1e6
    for layer, shape in block.layers:
        written = layer.output(shape).elements / 1e6
        counts["layers"] += 1
        counts["excitations"] += isinstance(layer, SqueezeExcite)
        counts["activations"] += written
        if isinstance(layer, MomentPool):
            # It squares its input and reads it twice, in about as many steps as a block has.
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
    match layer:
        case Conv() if shape.channels <= 3:
            return "stem_pixels"
        case Conv(groups=1):
            return "pointwise_inputs"
        case Act(kind) if kind not in ("relu", "relu6"):
            return "curved"
    return {SqueezeExcite: "excited", MomentPool: "pooled"}.get(type(layer))
