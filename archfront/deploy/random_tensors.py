"""Random weights for an untrained network, drawn without torch and scaled to keep activations near unit size.

With a vanishing signal the logits would hardly depend on the image, and denormal numbers would slow the network. The
signal's power (its mean square) is tracked through the layers, and each weighted layer restores it to about 1.
"""

from math import prod, sqrt

import numpy as np
from numpy.typing import NDArray

from archfront.network import layers
from archfront.network.layout import Genes, Layout
from archfront.network.shapes import Shape, pair

# The ratio of output power to input power. For smooth activations it rises towards a half as the signal grows.
ACTIVATION_GAIN = {"relu": 0.5, "relu6": 0.5, "h_swish": 0.42, "silu": 0.42, "gelu": 0.46}
GATE_GAIN, MAX_POOL_GAIN = 0.27, 1.5


def random_tensors(layout: Layout, genes: Genes, seed: int) -> dict[str, NDArray]:
    """Return random weights for one architecture, by their names in the torch module's state dictionary."""
    initialiser, powers = _Initialiser(seed), {Layout.image: 1.0}
    for number, kind, inputs, block in layout.wiring(genes):
        power = sum(powers[source] for source in inputs) / (len(inputs) if kind == "concat" else 1)
        for index, (layer, shape) in enumerate(block.layers if block else ()):
            power = initialiser.layer(f"blocks.{number}.{index}", layer, shape, power)
        powers[number] = power
    return initialiser.tensors


def convolution_name(name: str, layer: layers.Conv, shape: Shape) -> str:
    """Return a convolution's name in the state dictionary. With unequal padding it follows a padding module."""
    above, below, left, right = layer.padding(shape)
    return name if (above, left) == (below, right) else f"{name}.1"


class _Initialiser:
    """Draws the weights of one layer after another from one generator."""

    def __init__(self, seed: int) -> None:
        self.tensors: dict[str, NDArray] = {}
        self._rng = np.random.default_rng(seed)

    def layer(self, name: str, layer: layers.Layer, shape: Shape, power: float) -> float:
        """Draw a layer's weights, given the power of its input, and return the power of its output."""
        match layer:
            case layers.Conv(channels, kernel, groups=groups):
                sizes = (channels, shape.channels // groups, *pair(kernel))
                self._weight(convolution_name(name, layer, shape), sizes, power * _unpadded_fraction(layer, shape))
            case layers.FactorizedReduce(channels):
                for half, count in {"even": channels - channels // 2, "odd": channels // 2}.items():
                    if count:
                        self._weight(f"{name}.{half}", (count, shape.channels, 1, 1), power)
            case layers.Classifier(classes):
                self._weight(f"{name}.1", (classes, shape.elements), power, has_bias=True)
            case layers.SqueezeExcite(squeezed):
                self._weight(f"{name}.gate.1", (squeezed, shape.channels, 1, 1), power, has_bias=True)
                self._weight(f"{name}.gate.3", (shape.channels, squeezed, 1, 1), 1, has_bias=True)
                return GATE_GAIN * power
            case layers.Norm():
                values = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": power or 1}
                for part, value in values.items():
                    self.tensors[f"{name}.{part}"] = np.full(shape.channels, value, dtype=np.float32)
                self.tensors[f"{name}.num_batches_tracked"] = np.array(0, dtype=np.int64)
            case layers.Act(kind):
                return ACTIVATION_GAIN[kind] * power
            case layers.Pool("max"):
                return MAX_POOL_GAIN * power
            case layers.Zero():
                return 0
            case layers.Module():
                from archfront.deploy.custom_layers import initial_tensors

                self.tensors |= initial_tensors(name, layer, shape, int(self._rng.integers(2**31)))
                return power
            case _:
                return power
        return 1 if power else 0

    def _weight(self, name: str, sizes: tuple[int, ...], power: float, *, has_bias: bool = False) -> None:
        self.tensors[f"{name}.weight"] = self._uniform(sizes, 1 / sqrt(prod(sizes[1:]) * (power or 1)))
        if has_bias:
            self.tensors[f"{name}.bias"] = self._uniform(sizes[:1], 0.01)

    def _uniform(self, sizes: tuple[int, ...], deviation: float) -> NDArray[np.float32]:
        values = self._rng.random(sizes, dtype=np.float32)
        values -= 0.5
        values *= sqrt(12) * deviation
        return values


def _unpadded_fraction(layer: layers.Conv, shape: Shape) -> float:
    """Return the mean fraction of a kernel's taps that fall on the image. On a small image most fall on padding."""
    fraction = 1.0
    sides = shape[1:], layer.output(shape)[1:], pair(layer.kernel), pair(layer.stride), layer.padding(shape)[::2]
    for size, count, kernel, stride, padding in zip(*sides, strict=True):
        taps = np.add.outer(stride * np.arange(count), layer.dilation * np.arange(kernel)) - padding
        fraction *= np.count_nonzero((taps >= 0) & (taps < size)) / taps.size
    return fraction
