"""How many cores this process may keep busy."""

import os

from archfront.common.deferred import deferred

joblib = deferred("joblib")


def usable_cores() -> int:
    """Within the affinity mask, a container's quota and a Slurm job's share of the node."""
    cores = joblib.cpu_count()
    # Slurm binds a job to its cores only where the cluster is set up to.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cores, int(granted)) if granted else cores
