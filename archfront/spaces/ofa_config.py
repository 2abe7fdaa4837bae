"""Read the `net.config` files in which the authors of Once-for-All and of NAT release networks."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from archfront.common.errors import InputError, excerpt
from archfront.common.files import read_text
from archfront.spaces.ofa import STAGES, WIDTHS, Ofa, divisible

USUAL_RESOLUTION = 224
_RESOLUTION_KEYS = ("image_size", "img_size", "resolution")


class NetConfig(NamedTuple):
    fields: dict[str, Any]
    """Those of the usual spelling. `r` is absent unless the file, or the `run.config` beside it, gives it."""
    settings: dict[str, Any]


def read_net_config(path: Path, text: str) -> NetConfig:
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
        if stem not in (stems := {divisible(16 * width): width for width in WIDTHS}):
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
