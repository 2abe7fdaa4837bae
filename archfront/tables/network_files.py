"""Read the JSON files in which networks are released: `net.config` of Once-for-All and NAT, and NDS's results."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from archfront.common.errors import InputError, excerpt
from archfront.common.files import read_text
from archfront.spaces.darts import CELL_KINDS
from archfront.spaces.nds import SIZES
from archfront.spaces.ofa import STAGES, WIDTHS, Ofa, divisible

DEFAULT_RESOLUTION = 224
_RESOLUTION_KEYS = ("image_size", "img_size", "resolution")


class NetConfig(NamedTuple):
    """The architecture in a `net.config` file, and the settings that the file implies."""

    fields: dict[str, Any]
    """`ks`, `e`, `d` and `w`, and `r` if the file or the `run.config` beside it gives a resolution."""
    settings: dict[str, Any]


def read_net_config(path: Path, text: str) -> NetConfig:
    """Parse a `net.config` of OFA's MobileNetV3. Raise InputError for any other network."""
    try:
        config = json.loads(text)
        if "proxyless" in str(config.get("name")).lower():
            raise InputError(
                f"{path} is a ProxylessNAS network, which is not read: only those of OFA's MobileNetV3 are"
            )
        stem = config["first_conv"]["out_channels"]
        layers = [block.get("conv") or block["mobile_inverted_conv"] for block in config["blocks"][1:]]
        layers = [layer for layer in layers if layer.get("name") != "ZeroLayer"]
        fields = _resolution(config, path.with_name("run.config"))
        stems = {divisible(16 * width): width for width in WIDTHS}
        if stem not in stems:
            raise InputError(f"{path} has a stem of {excerpt(stem)} channels, which OFA's MobileNetV3 does not have")
        fields["w"] = stems[stem]
        widths = list(dict.fromkeys(layer["out_channels"] for layer in layers))
        fields |= {"ks": [layer["kernel_size"] for layer in layers], "e": [layer["expand_ratio"] for layer in layers]}
        fields["d"] = [sum(layer["out_channels"] == width for layer in layers) for width in widths]
        classes = config.get("classifier", {}).get("out_features", Ofa.classes)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a net.config of OFA's MobileNetV3: {cause}") from error
    if widths != [divisible(stage.channels * fields["w"]) for stage in STAGES]:
        raise InputError(f"{path} has stages of {widths} channels, which are not those of OFA's MobileNetV3")
    if type(classes) is not int or classes < 1:
        raise InputError(f"{path}: the classifier's out_features is {excerpt(classes)}, not a number of classes")
    return NetConfig(fields, {} if classes == Ofa.classes else {"classes": classes})


def _resolution(config: dict[str, Any], run_config: Path) -> dict[str, Any]:
    fields = config | json.loads(read_text(run_config)) if run_config.exists() else config
    return next(({"r": fields[key]} for key in _RESOLUTION_KEYS if fields.get(key) is not None), {})


def nds_rows(path: Path, text: str) -> list[list[str]]:
    """Return the genotype and the test accuracy of each network in one of NDS's JSON files."""
    try:
        content = json.loads(text)
        networks = [*content["top"], *content["mid"]] if isinstance(content, dict) else content
        return [[_nds_genotype(network["net"]), repr(100 - float(network["test_ep_top1"][-1]))] for network in networks]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not one of NDS's files of a cell space: {error!r}") from error


def nds_settings(path: Path) -> dict[str, Any]:
    """Return the ImageNet settings if an NDS file holds ImageNet networks. Only its name tells, as in DARTS_in.json."""
    is_imagenet = re.search(r"_in(?![a-z])", path.stem, re.IGNORECASE)
    return {"stem": "imagenet", "resolution": (224,), "classes": 1000} if is_imagenet else {}


def _nds_genotype(net: dict[str, Any]) -> str:
    fields = {name: net["genotype"][name] for kind in CELL_KINDS for name in (kind, f"{kind}_concat")}
    fields |= {name: net[name] for name in SIZES}
    return f"Genotype({', '.join(f'{name}={value!r}' for name, value in fields.items())})"
