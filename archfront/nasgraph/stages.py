"""What NASGraph sees of a stage of layers."""

from archfront.network.layers import Conv, FactorizedReduce, Module, Norm, SqueezeExcite, Stage


def probed_layers(stage: Stage) -> Stage:
    return tuple(layer for layer in stage if not isinstance(layer, Norm | SqueezeExcite))


def holds_convolution(stage: Stage) -> bool:
    """Or a linear layer, which is a 1×1 convolution of tokens."""
    return any(
        layer.has_matrices if isinstance(layer, Module) else isinstance(layer, Conv | FactorizedReduce)
        for layer in stage
    )
