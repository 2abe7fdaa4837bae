"""Predicted latency against whole networks that were left out of the calibration. Run it on an idle machine.

python benchmarks/latency.py [--runtimes onnxruntime,litert] [--spaces ofa,darts] [--precision int8] [--runs 3]
"""

import argparse
import os
import tempfile

import numpy as np
from common import check, finish

from archfront.deploy.devices.measure import stopwatch_for, time_networks
from archfront.deploy.devices.this_machine import local_profile
from archfront.deploy.runtime import Runtime, local_runtime
from archfront.spaces.catalogue import find_space, make_space
from archfront.spaces.space import Space
from archfront.winners.builder import PATIENCE

# On a shared host, other tenants can slow all networks for seconds on end, and so spoil a whole pass.
PASSES = 3


def mean_error(space: Space, runtime: Runtime, networks: int, seed: int) -> float:
    genes = space.sample(networks, np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as os.environ["ARCHFRONT_CACHE"]:
        profile = local_profile(space, space.reachable_blocks(), runtime)
    # A fresh stopwatch, as for a run's winners: it takes no scale from the profile.
    watch = stopwatch_for(runtime)
    watch.expect(profile.calm_ms, PATIENCE)
    passes = np.array([time_networks(space, genes, runtime, watch) for _ in range(PASSES)])[..., 0]
    milliseconds = np.median(passes, axis=0)
    errors = profile.latency(space)(genes) / milliseconds - 1
    print(
        f"error {np.abs(errors).mean():.1%}, bias {errors.mean():+.1%}; "
        f"two passes differ by {np.abs(passes[1:] / passes[:-1] - 1).mean():.1%}; "
        f"the machine drifted by {watch.reference_ms / profile.calm_ms - 1:+.1%}",
        flush=True,
    )
    return float(np.abs(errors).mean())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runtimes", default="onnxruntime,litert,openvino,ncnn")
parser.add_argument("--spaces", default="pretrained")
parser.add_argument("--precision", default="float32")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--networks", type=int, default=20)
arguments = parser.parse_args()
for name in arguments.runtimes.split(","):
    for space_name in arguments.spaces.split(","):
        chosen = make_space(find_space(space_name)).calibration_space(), local_runtime(name, arguments.precision)
        found = [mean_error(*chosen, arguments.networks, seed) for seed in range(1, arguments.runs + 1)]
        check(f"{space_name} in {name} at {arguments.precision}: the worst run's mean error", max(found), at_most=0.05)
finish()
