"""The number of CPU cores available to this process."""

import os


def usable_cores() -> int:
    """Return the number of cores allowed by the affinity mask, a container's quota and a Slurm allocation."""
    import joblib

    cores = joblib.cpu_count()
    # Slurm binds a job to its cores only if the cluster is configured to, so the affinity mask is not enough.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cores, int(granted)) if granted else cores
