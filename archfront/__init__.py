"""Multi-objective architecture search for mobile networks. `__init__.pyi` lists the whole public library."""

import os

import lazy_loader

# These libraries report to their makers unless they are told otherwise before they load.
for _switch in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
