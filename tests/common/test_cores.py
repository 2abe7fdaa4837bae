import pytest

from archfront.common.executors import usable_cores


@pytest.mark.parametrize(
    ("allowed", "slurm", "cores"),
    [
        (6, {}, 6),
        (64, {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16"}, 4),
        (64, {"SLURM_CPUS_ON_NODE": "16"}, 16),
        (2, {"SLURM_CPUS_PER_TASK": "4"}, 2),
    ],
)
def test_the_tightest_limit_counts(monkeypatch, allowed, slurm, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda: allowed)
    monkeypatch.setattr("os.environ", slurm)
    assert usable_cores() == cores
