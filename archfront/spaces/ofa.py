"""Once-for-All's MobileNetV3 supernet (Cai et al., 2020) in NAT's encoding (Lu et al., 2021).

The 22 genes are the resolution in pixels, the width in tenths, and 20 layers. A layer is 0 where it is
unused, and otherwise 1 + its index in `LAYERS`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from types import NoneType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, excerpt
from archfront.common.messages import advice
from archfront.network.blocks import Op, Stage, op
from archfront.network.layers import Act, Classifier, Conv, GlobalPool, Norm, SqueezeExcite
from archfront.network.layout import Genes, Layout
from archfront.spaces.digits import read_digits, write_digits
from archfront.spaces.literals import integer_list, read_literal, required
from archfront.spaces.space import Space, SurrogateSize

RESOLUTION, WIDTH, FIRST_LAYER = 0, 1, 2
KERNELS, EXPANSIONS, DEPTHS = (3, 5, 7), (3, 4, 6), (2, 3, 4)
WIDTHS = (1.0, 1.2)
LAYERS = list(product(EXPANSIONS, KERNELS))
IMAGENET_RESOLUTIONS = range(128, 261, 4)
ALL_RESOLUTIONS = range(32, 261)

_CODES = {layer: code for code, layer in enumerate(LAYERS, start=1)}
_EXPANSION_OF, _KERNEL_OF = zip((3, 3), *LAYERS, strict=True)

_LAYER_DIGITS = ",".join("#" * 20)
_TEMPLATE = f'{{"ks":[{_LAYER_DIGITS}],"e":[{_LAYER_DIGITS}],"d":[#,#,#,#,#],"r":###,"w":#.#}}'
_CODE_OF_DIGITS = np.array([_CODES.get(divmod(digits, 10), 0) for digits in range(100)])


class StageSpec(NamedTuple):
    """The fixed properties of one stage of MobileNetV3."""

    channels: int
    stride: int
    act: Act
    has_squeeze_excite: bool


STAGES = (
    StageSpec(24, 2, Act("relu"), False),
    StageSpec(40, 2, Act("relu"), True),
    StageSpec(80, 2, Act("h_swish"), False),
    StageSpec(112, 1, Act("h_swish"), True),
    StageSpec(160, 2, Act("h_swish"), True),
)


class Subnet(NamedTuple):
    """An architecture in the `ofa` package's fields. Unused layers hold 3 in `ks` and `e`."""

    ks: list[int]
    e: list[int]
    d: list[int]
    r: int
    w: float


def subnet(genes: Sequence[int] | Genes) -> Subnet:
    """Decode genes into the `ofa` package's fields."""
    codes = list(genes[FIRST_LAYER:])
    return Subnet(
        ks=[_KERNEL_OF[code] for code in codes],
        e=[_EXPANSION_OF[code] for code in codes],
        d=[4 - codes[start : start + 4].count(0) for start in range(0, 20, 4)],
        r=int(genes[RESOLUTION]),
        w=int(genes[WIDTH]) / 10,
    )


@cache
def _stage_texts(*codes: int) -> tuple[str, str, str]:
    """Return one stage's parts of `ks`, `e` and `d`, as text."""
    kernels, expansions = (",".join(str(table[code]) for code in codes) for table in (_KERNEL_OF, _EXPANSION_OF))
    return kernels, expansions, str(4 - codes.count(0))


@dataclass(frozen=True)
class Ofa(Space):
    """The sub-networks of the OFA MobileNetV3 supernet.

    `resolutions` and `widths` restrict only what a search proposes. Any valid architecture can be parsed.
    """

    name = "ofa"
    quality_objectives = ("top1", "top1_pred", "top1_w10", "graph_score")
    misleading_scores: ClassVar[dict[str, str]] = {
        "avg_deg": "avg_deg alone misleads on OFA: it picks worse networks than chance does"
    }
    weight_source = "supernet"
    own_formats = ("ofa",)

    resolutions: tuple[int, ...] = tuple(range(128, 225, 16))
    widths: tuple[float, ...] = (1.0,)
    small_images: bool = False
    """Whether every resolution from 32 px is allowed, for data sets of small images."""

    def __post_init__(self) -> None:
        for resolution in self.resolutions:
            self._checked_resolution(resolution, "resolution")
        for width in self.widths:
            _checked_width(width, "width")

    @property
    def shape_genes(self) -> tuple[int, ...]:
        return RESOLUTION, WIDTH

    @property
    def choices(self) -> list[Sequence[int]]:
        used = range(1, len(LAYERS) + 1)
        # An optional layer is unused half of the time, so that shallow networks are as likely as deep ones.
        optional = [*[0] * len(used), *used]
        widths = [round(10 * width) for width in self.widths]
        return [self.resolutions, widths, *[used, used, optional, optional] * len(STAGES)]

    def canonical(self, genes: Genes) -> Genes:
        """Move a stage's fourth layer into the third's position if that one is unused."""
        genes = genes.copy()
        third, fourth = genes[:, FIRST_LAYER + 2 :: 4], genes[:, FIRST_LAYER + 3 :: 4]
        gaps = third == 0
        third[gaps], fourth[gaps] = fourth[gaps], 0
        return genes

    def searched_axes(self) -> dict[str, tuple[Any, ...]]:
        return {"resolution": self.resolutions, "width": self.widths}

    def axis_values(self, genes: Genes) -> dict[str, NDArray[Any]]:
        return {"resolution": genes[:, RESOLUTION], "width": genes[:, WIDTH] / 10}

    @classmethod
    def adapts_to_small_images(cls) -> bool:
        return True

    def extremes(self) -> Genes:
        smallest = [min(values) for values in self.choices]
        return np.array([smallest, [max(values) for values in self.choices]])

    def surrogate(self, size: SurrogateSize) -> Space:
        return _OfaAt224()

    def calibration_space(self) -> Space:
        return self if self.small_images else Ofa(self.classes, widths=(1.0, 1.0, 1.2))

    def parse(self, text: str) -> list[int]:
        fields = read_literal(text)
        kernels = _per_layer(fields, "ks")
        expansions = _per_layer(fields, "e")
        depths = _depths(fields)
        resolution = self._checked_resolution(_unwrap(required(fields, "r")), "r")
        genes = [resolution, round(10 * _checked_width(_unwrap(fields.get("w", 1.0)), "w"))]
        codes = list(map(_CODES.get, zip(expansions, kernels, strict=True)))
        for stage, depth in enumerate(depths):
            for layer in range(4 * stage, 4 * stage + depth):
                if (code := codes[layer]) is not None:
                    genes.append(code)
                elif kernels[layer] not in KERNELS:
                    raise InputError(f"ks[{layer}] is {kernels[layer]}, not one of {KERNELS}")
                else:
                    raise InputError(f"e[{layer}] is {expansions[layer]}, not one of {EXPANSIONS}")
            genes += [0] * (4 - depth)
        return genes

    def parse_all(self, texts: Sequence[str]) -> Genes:
        """Parse many architectures, vectorised over those in the standard notation, with or without spaces."""
        digits, is_parsed = read_digits(_TEMPLATE, [text.replace(", ", ",").replace(": ", ":") for text in texts])
        kernels, expansions, depths, resolutions, widths = np.hsplit(digits * is_parsed[:, None], [20, 40, 45, 48])
        is_used = (np.arange(4) < depths[:, :, None]).reshape(len(texts), 20)
        codes = _CODE_OF_DIGITS[10 * expansions + kernels] * is_used
        genes = np.column_stack([resolutions @ [100, 10, 1], widths @ [10, 1], codes])
        is_parsed &= np.isin(depths, DEPTHS).all(axis=1) & ((codes > 0) == is_used).all(axis=1)
        is_parsed &= np.isin(genes[:, RESOLUTION], IMAGENET_RESOLUTIONS) & np.isin(genes[:, WIDTH] / 10, WIDTHS)
        for row in np.flatnonzero(~is_parsed).tolist():
            genes[row] = self.parse(texts[row])
        return genes

    def texts(self, genes: Genes) -> list[str]:
        if not len(genes) or genes[:, RESOLUTION].min() < 100:
            return super().texts(genes)
        codes = genes[:, FIRST_LAYER:]
        layers = (np.array(table, np.uint8)[codes] for table in (_KERNEL_OF, _EXPANSION_OF))
        depths = np.count_nonzero(codes.reshape(len(genes), len(STAGES), 4), axis=2)
        # The three digits of the resolution, and the two of the width.
        sizes = genes[:, [RESOLUTION] * 3 + [WIDTH] * 2] // [100, 10, 1, 10, 1] % 10
        return write_digits(_TEMPLATE, np.hstack([*layers, depths, sizes], dtype=np.uint8, casting="unsafe"))

    def spell(self, genes: Sequence[int]) -> str:
        ks, e, d = zip(
            *(_stage_texts(*genes[start : start + 4]) for start in range(FIRST_LAYER, len(genes), 4)), strict=True
        )
        size = f'"r":{genes[RESOLUTION]},"w":{genes[WIDTH] / 10}'
        return f'{{"ks":[{",".join(ks)}],"e":[{",".join(e)}],"d":[{",".join(d)}],{size}}}'

    def wire(self, *shape_values: int) -> Layout:
        return self._wire(*shape_values)

    def _wire(self, resolution: int, width_tenths: int) -> Layout:
        def scaled(channels: int) -> int:
            return divisible(channels * width_tenths / 10)

        net, stem, swish = Layout(resolution), scaled(16), Act("h_swish")
        x = net.add(op("stem", Conv(stem, 3, 2), Norm(), swish), net.image)
        first = Op("mbconv1_3x3", ((Conv(stem, 3, groups=stem), Norm(), Act()), (Conv(stem), Norm())))
        x = net.sum(x, net.add(first, x))
        for stage, spec in enumerate(STAGES):
            for layer in range(4):
                layer_spec = spec._replace(channels=scaled(spec.channels), stride=1 if layer else spec.stride)
                options = [_inverted_bottleneck(net.channels(x), layer_spec, *choice) for choice in LAYERS]
                y = net.choose(FIRST_LAYER + 4 * stage + layer, [None, *options], x)
                x = net.sum(x, y) if layer else y
        x = net.add(op("final_expand", Conv(scaled(960)), Norm(), swish), x)
        net.add(op("head", GlobalPool(), Conv(scaled(1280)), swish, Classifier(self.classes), in_graph=False), x)
        return net

    def _checked_resolution(self, value: Any, field: str) -> int:
        if type(value) is int and value in (ALL_RESOLUTIONS if self.small_images else IMAGENET_RESOLUTIONS):
            return value
        allowed = "from 32 to 260" if self.small_images else "a multiple of 4 from 128 to 260"
        if not self.small_images and value in range(32, 128):
            allowed += advice("--data", "; smaller ones need {} with small images")
        raise InputError(f"{field} is {excerpt(value)}, not {allowed}")


@dataclass(frozen=True)
class _OfaAt224(Ofa):
    """The OFA space with the resolution gene ignored, from which NASGraph builds graphs.

    The graph has a node for each channel, so resolution would only add noise from border effects.
    """

    @property
    def shape_genes(self) -> tuple[int, ...]:
        return (WIDTH,)

    def wire(self, *shape_values: int) -> Layout:
        return self._wire(224, *shape_values)


def divisible(channels: float) -> int:
    """Round channels as MobileNet does: to the nearest multiple of 8, but never down by more than 10%."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


@cache
def _inverted_bottleneck(inputs: int, spec: StageSpec, expansion: int, kernel: int) -> Op:
    middle = divisible(inputs * expansion)
    depthwise: Stage = (Conv(middle, kernel, spec.stride, groups=middle), Norm(), spec.act)
    if spec.has_squeeze_excite:
        depthwise += (SqueezeExcite(divisible(middle // 4)),)
    stages = ((Conv(middle), Norm(), spec.act), depthwise, (Conv(spec.channels), Norm()))
    return Op(f"mbconv{expansion}_{kernel}x{kernel}", stages)


def _depths(fields: Any) -> list[int]:
    depths = integer_list(required(fields, "d"), "d", len(STAGES))
    for stage, depth in enumerate(depths):
        if depth not in DEPTHS:
            raise InputError(f"d[{stage}] is {depth}, not one of {DEPTHS}")
    return depths


def _per_layer(fields: Any, name: str) -> list[Any]:
    """Return the field `name` as 20 entries, of which unused ones may be None. NAT lists only the used layers."""
    values = required(fields, name)
    if not isinstance(values, list) or not set(map(type, values)) <= {int, NoneType}:
        raise InputError(f"{name} must be a list of whole numbers, not {excerpt(values)}")
    if len(values) == 20:
        return values
    if "d" not in fields or len(values) != sum(depths := _depths(fields)):
        raise InputError(f"{name} must have 20 entries, or one for each layer that d counts, not {len(values)}")
    used = iter(values)
    return [next(used) if layer < depth else None for depth in depths for layer in range(4)]


def _checked_width(value: Any, field: str) -> float:
    if isinstance(value, bool) or value not in WIDTHS:
        raise InputError(f"{field} is {excerpt(value)}, not one of {WIDTHS}")
    return float(value)


def _unwrap(value: Any) -> Any:
    """Return the element of a one-element list, or else the value itself."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value
