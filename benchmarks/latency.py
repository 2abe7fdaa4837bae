"""Predicted latency against whole networks that were left out of the calibration. Run it on an idle machine."""

import os
import tempfile

import numpy as np
from common import check, finish

from archfront.devices.measure import PATIENCE, stopwatch_for, time_networks, used_blocks
from archfront.devices.this_machine import local_profile
from archfront.spaces.catalogue import SPACES

with tempfile.TemporaryDirectory() as os.environ["ARCHFRONT_CACHE"]:
    for space in (SPACES["ofa"](), SPACES["darts"]()):
        genes = space.sample(20, np.random.default_rng(1))
        profile = local_profile(space, used_blocks(space, genes))
        timings = time_networks(
            space, genes, profile.runtime, stopwatch_for(profile.runtime, PATIENCE, profile.calm_ms)
        )
        errors = profile.latency(space)(genes) / [timing.milliseconds for timing in timings] - 1
        check(f"{space.name}: mean error on 20 networks", np.abs(errors).mean(), at_most=0.05)
finish()
