"""Predicted latency against whole networks that were left out of the calibration. Run it on an idle machine."""

import os
import tempfile

import numpy as np
from common import check, finish

from archfront.backends.time_networks import Effort
from archfront.devices.measure import stopwatch_for, time_networks
from archfront.devices.this_machine import local_profile
from archfront.spaces.catalogue import SPACES
from archfront.winners.builder import PATIENCE

THOROUGH = Effort(seconds=0.05, fewest_rounds=17)

with tempfile.TemporaryDirectory() as os.environ["ARCHFRONT_CACHE"]:
    for space in (SPACES["ofa"](), SPACES["darts"]()):
        genes = space.sample(20, np.random.default_rng(1))
        profile = local_profile(space, space.reachable_blocks())
        # A fresh stopwatch, as for a run's winners: it takes no scale from the profile.
        watch = stopwatch_for(profile.runtime)
        watch.expect(profile.calm_ms, PATIENCE)
        timings = time_networks(space, genes, profile.runtime, watch, THOROUGH)
        errors = profile.latency(space)(genes) / [timing.milliseconds for timing in timings] - 1
        print(f"bias {errors.mean():+.1%}; the machine drifted by {watch.calm_ms / profile.calm_ms - 1:+.1%}")
        check(f"{space.name}: mean error on 20 networks", np.abs(errors).mean(), at_most=0.05)
finish()
