import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from support import ROOT, read

pytestmark = pytest.mark.slow


def run(*arguments, **options):
    finished = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "dist", "results")
    shutil.copytree(ROOT, "checkout", ignore=unwanted)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "checkout")
        requirement = next(Path("checkout/dist").glob("*.whl"))
    else:
        shutil.copy(ROOT / ".gitignore", "checkout")
        for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
            run("git", *command.split(), cwd="checkout")
        requirement = f"git+{(tmp_path / 'checkout').as_uri()}"
    venv.create("environment")
    run(sys.executable, "-m", "pip", "--python", "environment", "install", "--no-deps", requirement)
    shutil.rmtree("checkout")
    # The dependencies are borrowed. A folder named in a .pth file does not bring its editable installs along.
    site = next(Path("environment").glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    Path("empty").mkdir()
    assert str(site) in run(
        tmp_path / "environment/bin/python", "-c", "import archfront; print(archfront.__file__)", cwd="empty"
    )
    run(tmp_path / "environment/bin/archfront", "search", "--budget", "500", "--winners", "1", cwd="empty")
    assert read("empty/results/search-001/winners.csv").top1_pred[0] > 77
    assert "Intel Labs" in Path("empty/results/search-001/report.html").read_text()


@pytest.mark.parametrize("name", ["tiny_resnet.py", "own_objective.py"])
def test_examples_as_scripts(name):
    assert "graph_score" in run(sys.executable, ROOT / "examples" / name)


def test_the_example_from_images_to_a_file():
    file, *_, top1 = run(sys.executable, ROOT / "examples/images_to_onnx.py").splitlines()[-1].split()
    assert Path(file).name == "model.onnx"
    assert Path(file).exists()
    assert float(top1) > 80


def test_examples_from_the_command_line(cli):
    shutil.copy(ROOT / "examples/tiny_resnet.py", ".")
    objectives = "avg_deg,density,resilience,wedge,graph_score,macs,params,memory,latency"
    winners = cli(
        "search --space tiny_resnet:TinyResNet --budget 100 --winners 1 --out run --objectives", objectives
    ).table
    assert winners.macs[0] == winners.macs_counted[0]
    assert "--trust tiny_resnet:TinyResNet" in cli("export run --untrained", status=2).err
    cli("export run --untrained --trust tiny_resnet:TinyResNet")
    cli("search --out budgeted --settings", ROOT / "examples/budget.toml")
    assert read("budgeted/front.csv").memory.max() <= 28e6
