"""Kits for each runtime and precision, and the logs of the runtimes' own benchmarks."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import CELL, QUICK, SAMPLES, installed, read, saved

import archfront
from archfront.deploy.devices.benchmark_logs import logged_timings
from archfront.problem.profiles import read_profile

KIT = "profile --space nb201 --resolution 8 --networks 10 --kit"
SUFFIXES = {"litert": ".tflite", "openvino": ".xml", "ncnn": ".param"}
# The lines that each program's source prints, around a time of `ms`.
LOGS = {
    "litert": lambda file, ms: (
        f"INFO: STARTING!\nINFO: Num threads: [2]\nINFO: Graph: [/data/local/tmp/kit/{file}]\n"
        "INFO: count=50 first=9 curr=9 min=9 max=9 avg=9 std=0\n\nINFO: Inference timings in us: Init: 900, "
        f"First inference: 700, Warmup (avg): 600.5, Inference (avg): {1000 * ms:g}\n"
    ),
    "ncnn": lambda file, ms: f"num_threads = 2\n{file:>20}  min = {0.1:7.2f}  max = {9999:7.2f}  avg = {ms:7.2f}\n",
    "onnxruntime": lambda file, ms: (
        f"{file}\nSetting intra_op_num_threads to 2\nSession creation time cost: 0.3 s\n"
        f"First inference time cost: 7 ms\nAverage inference time cost total: {ms:g} ms\nP50 Latency: 0.5 s\n"
    ),
}


@pytest.fixture(scope="module")
def int8_kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kits") / "kit"
    archfront.profile(space="nb201", resolution=8, networks=10, kit=folder, precision="int8")
    return folder


def test_an_int8_kit_holds_int8_files(int8_kit):
    for file in read(int8_kit / "timings.csv").file:
        weights = [each for each in onnx.load(int8_kit / file).graph.initializer if len(each.dims) == 4]
        assert {each.data_type for each in weights} == {onnx.TensorProto.INT8}


def test_an_unsupported_kit_is_refused(cli):
    assert "not float16" in cli(KIT, "kit --precision float16", status=2).err
    assert "no kit for torch" in cli(KIT, "kit --runtime torch", status=2).err
    assert not Path("kit").exists()


@pytest.mark.parametrize("runtime", LOGS)
def test_a_benchmarks_log_is_read_as_it_is_printed(runtime, int8_kit):
    kit, times = read(int8_kit / "timings.csv"), [0.25, 1500, *range(2, 10)]
    text = "".join(LOGS[runtime](file, ms) for file, ms in zip(kit.file[::-1], times[::-1], strict=True))
    Path("board.log").write_text(text.replace("\n", "\r\n"), encoding="utf-16")
    timings = logged_timings([Path("board.log")], int8_kit)
    assert dict(zip(timings["arch"], timings["latency"], strict=True)) == pytest.approx(
        dict(zip(kit.arch, times, strict=True))
    )


def test_a_log_or_a_folder_of_them_makes_a_profile(cli, int8_kit):
    Path("logs").mkdir()
    for number in range(1, 11):
        saved(f"logs/network-{number}.txt", LOGS["onnxruntime"]("", number))
    assert "say with --kit" in cli("profile --timings logs", status=2).err
    made = cli("profile --resolution 8 --timings logs --device board --kit", int8_kit)
    assert made.table.runtime[0] == "onnxruntime, int8, 2 threads, batch 1"
    assert not read_profile(Path("profile.json")).has_doubtful_int8


@pytest.fixture(scope="module")
def ncnn_kit(tmp_path_factory, int8_kit):
    """Only its table, which is all that reading a log needs."""
    folder = tmp_path_factory.mktemp("ncnn")
    read(int8_kit / "timings.csv").assign(runtime="ncnn", precision="float32").to_csv(
        folder / "timings.csv", index=False
    )
    return folder


def whole_log(runtime, head):
    return "".join(head + LOGS[runtime](f"network-{number}", number) for number in range(1, 11))


GPU_DELEGATE = (
    "INFO: Explicitly applied GPU delegate, and the model graph will be completely executed by the delegate.\n"
)


@pytest.mark.parametrize(
    ("log", "named"),
    [
        (whole_log("ncnn", "") + whole_log("ncnn", "").replace("threads = 2", "threads = 4"), "threads (2 and 4)"),
        (whole_log("ncnn", "gpu_device = -1\n") + whole_log("ncnn", "gpu_device = 0\n"), "(CPU and GPU 0)"),
        (whole_log("litert", GPU_DELEGATE) + whole_log("litert", ""), "(GPU and CPU)"),
        (whole_log("litert", "") + whole_log("onnxruntime", ""), "(litert and onnxruntime)"),
    ],
    ids=["threads", "gpu", "delegate", "runtime"],
)
def test_logs_of_different_settings_are_not_merged(cli, ncnn_kit, log, named):
    assert named in cli("profile --resolution 8 --timings", saved("a.log", log), "--kit", ncnn_kit, status=2).err


def test_benchncnn_is_recorded_with_its_processor_and_half_precision(cli, ncnn_kit):
    log = saved("a.log", whole_log("ncnn", "gpu_device = 0\n"))
    made = cli("profile --resolution 8 --timings", log, "--kit", ncnn_kit)
    assert made.table.runtime[0] == "ncnn GPU 0, float16, 2 threads, batch 1"


def test_the_printed_command_makes_a_profile_for_the_kits_own_space(cli):
    space = "--space timm:mobilenetv3_small_100 --resolution 64 --classes 3"
    command = cli("profile --networks 10 --kit kit", space).err.partition("Then: archfront ")[2].splitlines()[0]
    kit = read("kit/timings.csv")
    assert kit.arch.nunique() == 10
    kit.assign(latency=range(1, 11)).to_csv("kit/timings.csv", index=False)
    for typed in (command, "profile --timings kit/timings.csv --out profile.json"):
        cli(typed)
        assert cli(
            "score kit/timings.csv --objectives latency --device-profile profile.json", space
        ).table.latency.all()


def test_a_timing_of_no_known_network_is_refused(cli, int8_kit):
    unnamed = saved("a.log", LOGS["onnxruntime"]("network-1.onnx", 1) + LOGS["onnxruntime"]("", 2))
    assert "line 11: the log does not say" in cli("profile --timings", unnamed, "--kit", int8_kit, status=2).err
    foreign = saved("b.log", LOGS["ncnn"]("network-11.param", 1))
    assert "network-11, which is not in the kit" in cli("profile --timings", foreign, "--kit", int8_kit, status=2).err


def test_a_version_1_int8_profile_gives_a_warning(cli):
    profile = json.loads((SAMPLES / "profile-1.json").read_text())
    score = ["score", saved("a.txt", CELL), "--objectives latency --resolution 8 --device-profile"]
    assert "int8" not in cli(*score, SAMPLES / "profile-1.json").err
    profile["runtime"]["precision"] = "int8"
    assert "int8 label of the profile old.json cannot be" in cli(*score, saved("old.json", json.dumps(profile))).err


def test_a_runtime_is_checked_before_the_search_and_against_the_profile(cli):
    assert "unknown runtime 'tflite'" in cli(QUICK, "--runtime tflite --out run", status=2).err
    assert not Path("run").exists()
    flags = "--objectives latency --resolution 8 --runtime torch --device-profile"
    assert "not that of torch" in cli("score", saved("a.txt", CELL), flags, SAMPLES / "profile-1.json").err


@pytest.mark.slow
@pytest.mark.parametrize("runtime", SUFFIXES)
def test_a_runtimes_kit_is_timed_without_archfront_and_verified(cli, runtime):
    installed(runtime)
    cli(KIT, "kit --precision int8 --runtime", runtime)
    unwanted = "import sys, runpy; sys.modules.update(archfront=None, torch=None, onnxruntime=None); "
    script = unwanted + "runpy.run_path('time_networks.py', run_name='__main__')"
    subprocess.run([sys.executable, "-c", script], cwd="kit", check=True)
    described = cli("profile --resolution 8 --timings kit/timings.csv --device board").table.runtime[0]
    assert described.startswith(runtime) and "int8" in described
    cli("search --space nb201 --resolution 8 --device-profile profile.json --budget 40 --winners 1 --out run")
    cli("verify run --kit winners")
    assert read("winners/timings.csv")[["file", "precision"]].values.tolist() == [
        ["network-1" + SUFFIXES[runtime], "int8"]
    ]
    saved("winners/timings.log", LOGS["litert"]("network-1", ms := round(read("run/winners.csv").latency[0], 4)))
    assert cli("verify run --timings winners/timings.log").table.latency_measured[0] == pytest.approx(ms)
