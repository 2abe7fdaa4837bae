"""What NASGraph sees of a stage of layers."""

from archfront.spaces.layers import Conv, FactorizedReduce, Norm, SqueezeExcite, Stage


def probed_layers(stage: Stage) -> Stage:
    return tuple(layer for layer in stage if not isinstance(layer, Norm | SqueezeExcite))


def holds_convolution(stage: Stage) -> bool:
    return any(isinstance(layer, Conv | FactorizedReduce) for layer in stage)
