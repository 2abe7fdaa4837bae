"""`Network`, the torch module of one architecture, and the torch modules of its layers."""

import torch
from torch import Tensor, nn

from archfront.network import layers
from archfront.network.blocks import Stage, shapes_through
from archfront.network.layout import Genes, Layout
from archfront.network.reproducibility import seeded_torch
from archfront.network.shapes import Shape, pair

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "h_swish": nn.Hardswish,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "h_sigmoid": nn.Hardsigmoid,
    "sigmoid": nn.Sigmoid,
}


class Network(nn.Module):
    """One architecture of a layout. It takes NCHW images and returns logits.

    Stored weights are named `blocks.STEP.LAYER…`, by the step's number in the layout and the layer's index in its
    block, so a released space must keep both.
    """

    def __init__(self, layout: Layout, genes: Genes) -> None:
        super().__init__()
        self.layout, self.genes = layout, genes
        self.blocks = nn.ModuleDict()
        self.input_shape = layout.steps[0].shape
        self.channel_axes = [step.shape.channel_axis for step in layout.steps]
        self.auxiliary_step = layout.auxiliary
        self.plan: list[tuple[int, str, list[int]]] = []
        for number, kind, inputs, block in layout.wiring(genes):
            if block:
                self.blocks[str(number)] = build_layers(sum(block.op.stages, ()), block.input)
            self.plan.append((number, kind, inputs))
        self.last_reader = {source: number for number, _, inputs in self.plan for source in inputs}

    def forward(self, images: Tensor) -> Tensor:
        return self.logits_and_features(images)[0]

    def logits_and_features(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the logits, and the input of the auxiliary head if the space has one."""
        live, features = {Layout.image: images}, None
        for number, kind, inputs in self.plan:
            if kind == "block":
                output = self.blocks[str(number)](live[inputs[0]])
            elif kind == "concat":
                output = torch.cat([live[source] for source in inputs], dim=self.channel_axes[number])
            else:
                output = sum((live[source] for source in inputs[1:]), start=live[inputs[0]])
            for source in set(inputs):
                if self.last_reader[source] == number:
                    del live[source]
            live[number] = output
            if number == self.auxiliary_step:
                features = output
        return output, features


def build_network(layout: Layout, genes: Genes, seed: int) -> Network:
    """Return one architecture's module in evaluation mode, initialised from `seed`. torch's generator is restored."""
    with seeded_torch(seed):
        return Network(layout, genes).eval()


def build_layers(stage: Stage, shape: Shape) -> nn.Sequential:
    """Build the torch modules of a stage, for an input of this shape."""
    return nn.Sequential(*map(build_layer, stage, shapes_through(stage, shape)))


def build_layer(layer: layers.Layer, shape: Shape) -> nn.Module:
    """Return a layer's torch module, for an input of `shape`."""
    match layer:
        case layers.Conv(channels, kernel, stride, dilation, groups):
            above, below, left, right = layer.padding(shape)
            is_even = (above, left) == (below, right)
            padding = (above, left) if is_even else 0
            convolution = nn.Conv2d(shape.channels, channels, kernel, stride, padding, dilation, groups, bias=False)
            return convolution if is_even else nn.Sequential(nn.ZeroPad2d((left, right, above, below)), convolution)
        case layers.Norm():
            return nn.BatchNorm2d(shape.channels)
        case layers.Act(kind):
            return ACTIVATIONS[kind]()
        case layers.Pool("avg", kernel, stride):
            padding = (kernel - 1) // 2
            return nn.AvgPool2d(kernel, stride, padding, ceil_mode=kernel % 2 == 0, count_include_pad=False)
        case layers.Pool("max", kernel, stride):
            return nn.MaxPool2d(kernel, stride, (kernel - 1) // 2, ceil_mode=kernel % 2 == 0)
        case layers.Zero(stride):
            return Zero(stride, layer.output(shape).channels - shape.channels)
        case layers.FactorizedReduce(channels):
            return FactorizedReduce(shape, channels)
        case layers.SqueezeExcite():
            return SqueezeExcite(shape.channels, layer)
        case layers.GlobalPool():
            return nn.AdaptiveAvgPool2d(1)
        case layers.MomentPool():
            return MomentPool()
        case layers.Classifier(classes):
            return nn.Sequential(nn.Flatten(), nn.Linear(shape.elements, classes))
        case layers.Module():
            module = layer.build(shape)
            if layer.traced(shape).changes_input:
                # Other steps may still read its input.
                module.register_forward_pre_hook(_copied)
            return module
    raise TypeError(f"{layer!r} has no torch module")


def _copied(_module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].clone()


class Zero(nn.Module):
    """The torch module of `layers.Zero`."""

    def __init__(self, stride: int, added_channels: int) -> None:
        super().__init__()
        self.stride, self.added_channels = pair(stride), added_channels

    def forward(self, x: Tensor) -> Tensor:
        zeros = (x if self.stride == (1, 1) else x[:, :, :: self.stride[0], :: self.stride[1]]) * 0.0
        return nn.functional.pad(zeros, (0, 0, 0, 0, 0, self.added_channels)) if self.added_channels else zeros


class FactorizedReduce(nn.Module):
    """The torch module of `layers.FactorizedReduce`."""

    def __init__(self, shape: Shape, channels: int) -> None:
        super().__init__()
        self.even = nn.Conv2d(shape.channels, channels - channels // 2, 1, 2, bias=False)
        self.odd = nn.Conv2d(shape.channels, channels // 2, 1, 2, bias=False) if channels > 1 else None
        # On an odd size the shifted half would come out one pixel short.
        odd = shape.width % 2, shape.height % 2
        self.pad = nn.ZeroPad2d((0, odd[0], 0, odd[1])) if any(odd) else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        if self.odd is None:
            return self.even(x)
        return torch.cat([self.even(x), self.odd(self.pad(x)[:, :, 1:, 1:])], dim=1)


class MomentPool(nn.Module):
    """The torch module of `layers.MomentPool`."""

    def forward(self, x: Tensor) -> Tensor:
        mean, square = (nn.functional.adaptive_avg_pool2d(values, 1) for values in (x, x * x))
        return torch.cat([mean, ((square - mean * mean).relu() + layers.MomentPool.EPSILON).sqrt()], dim=1)


class SqueezeExcite(nn.Module):
    """The torch module of `layers.SqueezeExcite`."""

    def __init__(self, channels: int, layer: layers.SqueezeExcite) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, layer.squeezed, 1),
            ACTIVATIONS[layer.act](),
            nn.Conv2d(layer.squeezed, channels, 1),
            ACTIVATIONS[layer.gate](),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)
