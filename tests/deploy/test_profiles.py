import json
import subprocess
import time
import venv
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import kendalltau
from support import CELL, SAMPLES, read, saved, uniform_subnet

import archfront
from archfront.deploy.devices import reference_models
from archfront.deploy.devices.interpolation import interpolated_times
from archfront.deploy.devices.latency_fit import calibrate
from archfront.deploy.devices.measure import time_with_retries, warn_if_unreliable
from archfront.deploy.devices.profile import TERMS
from archfront.deploy.runtime import Runtime
from archfront.deploy.time_networks import Stopwatch, Timing, TimingRounds
from archfront.network.blocks import Block, op
from archfront.network.layers import Conv
from archfront.network.shapes import Shape
from archfront.problem.profiles import read_profile
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa

SIDES = (4, 5, 8, 10, 14, 16, 20, 24, 56)


def test_note10_values(data, cli):
    note10 = ["--objectives", "latency", "--device-profile", data / "ofa/note10"]
    both = saved("a.txt", f"{uniform_subnet(3, 3, 2, 160, 1.2)}\n{uniform_subnet(7, 6, 4, 224, 1.2)}")
    assert cli("score", both, note10).table.latency.tolist() == pytest.approx([9.890347, 92.398038], abs=1e-3)
    published = data / "ofa/published/note10_lat-30ms_top1-78.4_finetune-75/net.config"
    assert cli("score", published, note10).table.latency[0] == pytest.approx(29.97, abs=0.01)
    for outside in (uniform_subnet(w=1.0), uniform_subnet(r=128, w=1.2)):
        assert "width 1.2 and resolution 160, 176" in cli("score", saved("a.txt", outside), note10, status=2).err


@pytest.mark.slow
def test_a_note10_search_keeps_within_the_table(data, cli):
    finished = cli("search --max latency=20 --budget 3000 --winners 1 --out run --device-profile", data / "ofa/note10")
    assert "keeps within" in finished.err
    front = read("run/front.csv")
    assert list(front) == ["arch", "avg_deg", "macs", "latency", "top1_w10"]
    assert {json.loads(arch)["r"] for arch in read("run/trials.csv").arch} == {160, 176, 192, 208, 224}
    assert front.latency.max() <= 20
    assert finished.table.latency_status[0] == "predicted, not verified on Samsung Note10"
    assert finished.table.latency_measured.isna().all()


@pytest.mark.parametrize(
    ("column", "error"), [("titan_rtx_64_ms", 0.03), ("v100_32_ms", 0.064), ("titan_xp_1_ms", 0.079)]
)
def test_a_gpu_profile_from_50_rows(data, cli, column, error):
    rows = read(data / "ofa/gpu_latency.csv")
    rows[:50].to_csv("few.csv")
    assert "--column" in cli("profile --timings few.csv", status=2).err
    cli("profile --timings few.csv --column", column)
    predicted = archfront.score(rows.arch[50:], objectives="latency", device_profile="profile.json").latency.to_numpy()
    assert np.abs(predicted / rows[column][50:] - 1).mean() <= error
    assert "rtx" not in column or kendalltau(predicted, rows[column][50:]).statistic >= 0.93


def fitted_profile(cli, name, milliseconds):
    space = Ofa()
    known = archfront.score(
        space.texts(np.concatenate([space.extremes(), space.sample(30, np.random.default_rng(0))])), objectives="macs"
    )
    known.assign(latency=milliseconds(known)).to_csv(f"{name}.csv")
    return cli(f"profile --timings {name}.csv --out {name}.json")


def depth(known):
    return np.array([sum(json.loads(arch)["d"]) for arch in known.arch])


def test_several_profiles_give_an_objective_each(cli):
    fitted_profile(cli, "phone", lambda known: known.macs / 1e7)
    fitted_profile(cli, "gpu", lambda known: 1 + depth(known) / 2)
    cli(
        "search --budget 300 --winners 0 --max latency=30 --out run",
        "--device-profile phone.json --device-profile big=gpu.json",
    )
    front = read("run/front.csv")
    assert front.latency_phone.to_numpy() == pytest.approx(front.macs / 1e7, rel=0.02)
    assert front.latency_big.to_numpy() == pytest.approx(1 + depth(front) / 2, rel=0.02)
    assert front.latency_phone.max() <= 30


@pytest.mark.slow
def test_a_winner_that_is_too_slow_on_its_device_is_replaced(cli):
    fitted_profile(cli, "phone", lambda known: known.macs / 1e7)
    before = cli("search --budget 400 --winners 2 --device-profile phone.json --max latency=10 --out run").table
    cli("verify run --kit kit")
    assert len(list(Path("kit").glob("*.onnx"))) == 2
    assert "no timings" in cli("verify run --timings kit/timings.csv", status=2).err
    read("kit/timings.csv").assign(latency=1.2 * before.latency).to_csv("back.csv", sep=";", decimal=",")
    after = cli("verify run --timings back.csv").table
    assert after.arch[0] != before.arch[0]
    assert 1.2 * after.latency[0] <= 10
    assert after.latency_status.tolist() == ["predicted, not verified on phone", "measured on phone"]


def test_noisy_timings_give_a_warning(cli, capsys):
    assert (
        "too noisy"
        in fitted_profile(cli, "noisy", lambda known: np.random.default_rng(0).uniform(5, 15, len(known))).err
    )
    warn_if_unreliable(read_profile(Path("noisy.json")).model_copy(update={"error": 0.01, "spread": 0.3}))
    assert "repeats differ by 30%" in capsys.readouterr().err
    warn_if_unreliable(read_profile(Path("noisy.json")).model_copy(update={"error": 0.2, "spread": 0.01}))
    assert "steady, but estimates are off by 20%" in capsys.readouterr().err


@pytest.fixture
def simulated(monkeypatch):
    """Simulate a clock. Given the slowdown at each moment, return a maker of calls that take so many ms when idle."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def run(slowness, milliseconds):
        now[0] += milliseconds / 1000 * slowness(now[0])

    return lambda slowness: lambda milliseconds: lambda: run(slowness, milliseconds)


@pytest.mark.parametrize(
    "slowness", [lambda now: 1.6 if now < 0.4 else 1, lambda now: 1.4 if now % 0.31 < 0.2 else 1], ids=["once", "often"]
)
def test_the_stopwatch_corrects_for_slowdowns(simulated, slowness):
    taking = simulated(slowness)
    timings = Stopwatch(taking(1)).time_each([0.1, 2, 4, 6, 8], taking, group_size=2)
    assert [timing.milliseconds for timing in timings] == pytest.approx([0.1, 2, 4, 6, 8], rel=0.03)


@pytest.mark.parametrize(("slow_until", "reported"), [(2, 4), (100, 6)])
def test_the_stopwatch_waits_out_a_slowdown_but_reports_only_speeds_that_it_saw(simulated, slow_until, reported):
    taking = simulated(lambda now: 1.5 if now < slow_until else 1)
    watch = Stopwatch(taking(1))
    watch.expect(1, patience=5)
    assert watch.time([taking(4)])[0].milliseconds == pytest.approx(reported)


def test_interruptions_spoil_no_short_call_and_show_in_the_spread(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def taking(milliseconds):
        def run():
            # Another program takes 12 ms after every 3.
            turns = (now[0] % 0.015 + milliseconds / 1000) // 0.003
            now[0] += milliseconds / 1000 + 0.012 * turns

        return run

    short, long = Stopwatch(taking(0.7)).time([taking(0.248), taking(10)])
    assert short.milliseconds == pytest.approx(0.248)
    assert long.spread > 1


def test_a_noisy_timing_is_repeated():
    answers = iter([[Timing(1, 0.01), Timing(9, 1.7)], [Timing(2, 0.02)]])
    watch = SimpleNamespace(time=lambda calls, rounds: next(answers))
    assert time_with_retries(watch, [print, print], TimingRounds()) == [(1, 0.01), (2, 0.02)]


def test_a_noisy_profile_is_not_cached_but_a_poorly_fitting_one_is(monkeypatch, tmp_path):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path))
    this_machine = import_module("archfront.deploy.devices.this_machine")
    profile, spreads = read_profile(SAMPLES / "profile-1.json"), iter([1.7, 0.01])
    measured = (profile.model_copy(update={"spread": spread, "error": 0.2}) for spread in spreads)
    monkeypatch.setattr(this_machine, "measure_profile", lambda *_, **__: next(measured))
    assert [this_machine.local_profile(Nb201(), [], Runtime()).spread for _ in range(3)] == [1.7, 0.01, 0.01]


def counted(calls, name, run):
    return lambda: (calls.update([name]), run())


def test_only_an_unsteady_run_is_timed_for_more_rounds(simulated):
    taking, calls, rng = simulated(lambda _: 1), Counter(), np.random.default_rng(0)
    runs = [counted(calls, "steady", taking(10)), counted(calls, "unsteady", lambda: taking(rng.uniform(8, 12))())]
    steady, unsteady = Stopwatch(taking(1)).time(runs, TimingRounds(0.005, min_rounds=5, max_rounds=15))
    assert calls == {"steady": 2 * 5, "unsteady": 2 * 15}
    assert steady == pytest.approx((10, 0), abs=1e-6)
    assert unsteady.milliseconds == pytest.approx(10, rel=0.1)
    assert 0.05 < unsteady.spread < 0.4


def test_a_network_is_timed_once_its_weights_have_settled_in_the_cache(simulated):
    taking, in_a_row = simulated(lambda _: 1), [0]

    def heavy():
        in_a_row[0] += 1
        taking(1.6 if in_a_row[0] <= 4 else 1)()

    def reference():
        in_a_row[0] = 0
        taking(1)()

    assert Stopwatch(reference).time([heavy])[0].milliseconds == pytest.approx(1)


def test_in_a_sum_a_short_unsteady_run_is_not_worth_more_rounds(simulated):
    taking, calls, rng = simulated(lambda _: 1), Counter(), np.random.default_rng(0)
    runs = [taking(1000), counted(calls, "short", lambda: taking(rng.uniform(8, 12))())]
    Stopwatch(taking(1)).time(runs, TimingRounds(0.005, min_rounds=5, summed=True))
    assert calls == {"short": 2 * 5}


def test_blocks_between_timed_sizes_are_interpolated():
    blocks = [Block(op("any", Conv(8, kernel)), Shape(8, side, side)) for kernel in (1, 3) for side in SIDES]
    timed = []

    def measure(batch):
        timed.extend(batch)
        return [1 + block.macs for block in batch]

    assert interpolated_times(blocks, measure) == pytest.approx({block.key: 1 + block.macs for block in blocks})
    assert [block.input.height for block in timed] == [4, 5, 8, 14, 24, 56] * 2


def test_baselines_are_timed_once_unless_that_was_noisy(monkeypatch, tmp_path):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path))
    spreads = iter([0.5, 0.01])

    def measure(*_):
        return dict.fromkeys(reference_models.REFERENCE_MODELS, (300, 20, 4, next(spreads)))

    monkeypatch.setattr(reference_models, "_measure", measure)
    for reference_ms in (1, 2, 3):
        timed = reference_models.timed_reference_models(SimpleNamespace(reference_ms=reference_ms), Runtime())
        macs, params, timing = timed["mobilenetv2_100"]
        assert (macs, params, timing.milliseconds) == (300, 20, 4 * reference_ms)
    assert not list(spreads)


def test_blocks_timed_later_are_on_the_scale_of_the_first(simulated):
    taking = simulated(lambda _: 1.5)
    assert Stopwatch(taking(1), reference_ms=1).time([taking(4)])[0].milliseconds == pytest.approx(4)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--runtime torch --batch 2"])
def test_profile_measures_this_machine(cli, flags):
    threads = torch.get_num_threads()
    cli("profile --space nb201 --resolution 16 --networks 10", flags)
    torch.set_num_threads(threads)
    profile = read_profile(Path("profile.json"))
    assert profile.is_this_machine()
    assert (profile.runtime.name, profile.runtime.batch) == (("torch", 2) if flags else ("onnxruntime", 1))
    cells = [CELL.replace("nor_conv_3x3", "none"), CELL]
    light, heavy = archfront.score(cells, objectives="latency", resolution=16, device_profile="profile.json").latency
    assert 0 < light < heavy


def test_an_unknown_provider_error_lists_the_available_ones(cli):
    assert "CPUExecutionProvider" in cli("profile --provider Quantum", status=2).err


@pytest.mark.slow
def test_the_kit_and_an_export_need_only_onnxruntime_and_numpy(cli):
    venv.create("bare")
    for name in ("numpy", "onnxruntime"):
        source = Path(find_spec(name).origin).parent
        for folder in [source, *source.parent.glob(f"{name}.libs")]:
            (next(Path("bare").glob("lib/*/site-packages")) / folder.name).symlink_to(folder)
    python = Path("bare/bin/python").absolute()
    assert subprocess.run([python, "-c", "import torch"], capture_output=True).returncode

    cli("profile --space nb201 --networks 12 --kit kit")
    subprocess.run([python, "kit/time_networks.py"], check=True)
    assert cli("profile --timings kit/timings.csv --device board").table.runtime[0].startswith("onnxruntime")
    cli("search --space nb201 --device-profile profile.json --budget 100 --winners 2 --out run")
    cli("verify run --kit winners-kit")
    subprocess.run([python, "winners-kit/time_networks.py"], check=True)
    assert set(cli("verify run --timings winners-kit/timings.csv").table.latency_status) == {"measured on board"}
    cli("export run --untrained --format onnx --out shipped")
    script = (
        "import numpy, onnxruntime; session = onnxruntime.InferenceSession('shipped/model.onnx'); "
        "print(session.run(None, {'images': numpy.ones((1, 3, 32, 32), 'f')})[0].shape)"
    )
    assert subprocess.check_output([python, "-c", script], text=True).strip() == "(1, 10)"


def test_calibration_recovers_the_overhead_and_scale_of_summed_block_times():
    terms = np.random.default_rng(0).uniform(1, 10, (24, len(TERMS)))
    terms[:, TERMS.index("fixed_ms")] = 1
    model = calibrate(terms, 0.3 + 1.2 * terms[:, TERMS.index("timed_ms")])
    assert model.work == pytest.approx({"fixed_ms": 0.3, "timed_ms": 1.2, "layers": 0, "weights": 0}, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "backend"), [("ncnn", "ncnn"), ("litert 2.3.0 XNNPACK", "litert"), ("TensorFlow Lite", None)]
)
def test_a_profiles_runtime_names_its_backend(name, backend):
    assert Runtime(name=name).backend_name == backend
