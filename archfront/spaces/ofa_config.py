"""Read the `net.config` files in which Once-for-All's authors release networks."""

import json
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.files import read_text
from archfront.common.messages import log
from archfront.spaces.ofa import STAGES, WIDTHS, divisible


def net_config_text(path: Path) -> str:
    """The file's architecture in the usual spelling. Its resolution is in the `run.config` beside it."""
    try:
        config = json.loads(read_text(path))
        stem = config["first_conv"]["out_channels"]
        layers = [block.get("conv") or block["mobile_inverted_conv"] for block in config["blocks"][1:]]
        fields: dict[str, Any] = {"r": _resolution(path.with_name("run.config"))}
        fields["w"] = {divisible(16 * width): width for width in WIDTHS}[stem]
        widths = list(dict.fromkeys(layer["out_channels"] for layer in layers))
        stages = [[layer for layer in layers if layer["out_channels"] == width] for width in widths]
        for name, key in (("ks", "kernel_size"), ("e", "expand_ratio")):
            fields[name] = [value for stage in stages for value in [*(layer[key] for layer in stage), 3, 3][:4]]
        fields["d"] = [len(stage) for stage in stages]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a net.config of OFA's MobileNetV3: {error!r}") from error
    if widths != [divisible(stage.channels * fields["w"]) for stage in STAGES]:
        raise InputError(f"{path} has stages of {widths} channels, which are not those of OFA's MobileNetV3")
    return json.dumps(fields)


def _resolution(run_config: Path) -> int:
    if run_config.exists():
        return json.loads(read_text(run_config))["image_size"]
    log.warning("there is no %s to give the resolution, so it is taken to be 224", run_config)
    return 224
