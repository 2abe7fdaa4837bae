"""The counts by which a profile prices a block. Profiles store these names, so they must keep their meaning."""

from archfront.spaces.layers import Block, Conv, Module, MomentPool, SqueezeExcite, pair

TIMED = "timed_ms"
FEATURES = ("layers", "excitations", "pointwise", "depthwise", "depthwise_outputs", "dense", "activations", "weights")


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
        kind = "pointwise"
        if isinstance(layer, Conv) and layer.groups > 1:
            kind = "depthwise"
            counts["depthwise_outputs"] += written
        elif isinstance(layer, Conv) and pair(layer.kernel) != (1, 1):
            kind = "dense"
        counts[kind] += layer.macs(shape) / 1e6
    return list(counts.values())
