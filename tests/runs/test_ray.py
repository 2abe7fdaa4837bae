"""Each slow test starts a Ray of its own on loopback, without its dashboard or usage statistics."""

import os
import sys
from pathlib import Path

import pytest
from support import CELL, process, read, saved

from archfront.common.executors import job_resources, open_executor

DYING = """
import os, pathlib
def size(network):
    mark = pathlib.Path({mark!r})
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), 9)
    return sum(float(parameter.detach().abs().sum()) for parameter in network.parameters())
"""


@pytest.mark.slow
def test_workers_give_the_same_trials_even_when_one_is_killed(tmp_path):
    saved("dying.py", DYING.format(mark=str(tmp_path / "died")))
    arguments = (
        "search --space nb201 --resolution 8 --objectives dying:size,naswot --budget 12 --population 6 --winners 0"
    )
    finished = process(f"{arguments} --workers 2 --out ray")
    assert finished.returncode == 0, finished.stderr
    assert Path("died").exists()
    assert process(f"{arguments} --out alone").returncode == 0
    assert Path("ray/trials.csv").read_bytes() == Path("alone/trials.csv").read_bytes()


@pytest.mark.slow
def test_joining_a_cluster(cli):
    with open_executor(2, None) as executor:
        assert os.getpid() not in list(executor(lambda _: os.getpid(), [1]))
        ray = sys.modules["ray"]
        address = ray.get_runtime_context().gcs_address
        assert address.startswith("127.0.0.1:")
        assert not ray._private.worker._global_node.all_processes.get("dashboard")
        arguments = "compare --problem dtlz2 --counts 3 --selectors hv,nsga3 --seeds 2 --population 6 --no-ablation"
        assert process(f"{arguments} --ray-address {address} --out joined").returncode == 0
    cli(arguments, "--out alone")
    assert read("joined/runs.csv").hypervolume.tolist() == read("alone/runs.csv").hypervolume.tolist()


@pytest.mark.slow
def test_training_and_evaluation_on_workers(colours, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    arguments = f"evaluate {saved('a.txt', CELL)} --data {colours} --resolution 8 --epochs 1"
    on_ray = process(f"{arguments} --workers 1")
    assert on_ray.returncode == 0, on_ray.stderr
    assert on_ray.stdout == process(arguments).stdout


@pytest.mark.slow
def test_jobs_share_a_gpu_where_the_cluster_has_one(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')

    def gpus(_):
        import ray

        return ray.get_runtime_context().get_assigned_resources().get("GPU")

    with open_executor(2, None) as executor:
        assert list(executor(gpus, [1, 2])) == [0.5, 0.5]
        assert list(executor(gpus, [1])) == [1]


@pytest.mark.parametrize(
    ("nodes", "jobs", "share"),
    [
        ([{"CPU": 4}], 9, (1, 0)),
        ([{"CPU": 4}], 1, (4, 0)),
        ([{"CPU": 4, "GPU": 1}], 9, (1, 0.25)),
        ([{"CPU": 4, "GPU": 1, "accelerator_type:M60": 1}], 2, (2, 0.5)),
        ([{"CPU": 4, "GPU": 1, "accelerator_type:M2-Pro": 1}], 9, (1, 0)),
        ([{"CPU": 2}, {"CPU": 16, "GPU": 4}, {"CPU": 16, "GPU": 4}], 8, (4, 1)),
        ([{"memory": 1}], 3, (1, 0)),
    ],
)
def test_what_a_job_asks_for(nodes, jobs, share):
    assert job_resources(nodes, jobs) == share


@pytest.mark.slow
def test_the_supernet_trains_on_a_worker(colours, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    arguments = f"search --data {colours} --weights none --objectives top1,macs --population 2 --iterations 2"
    arguments += " --epochs 1 --winners 0"
    on_ray, alone = process(f"{arguments} --workers 1 --out ray"), process(f"{arguments} --out alone")
    assert on_ray.returncode == 0, on_ray.stderr
    assert "Supernet, iteration" in alone.stderr
    assert "Supernet, iteration" not in on_ray.stderr
    assert Path("ray/trials.csv").read_bytes() == Path("alone/trials.csv").read_bytes()
