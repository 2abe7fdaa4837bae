"""Files and paths as people have them, and messages that name only their own command's flags."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import CELL, QUICK, ROOT, SAMPLES, flags_by_command, foreign_flags, saved, uniform_subnet, write_images

CUTS = ["test_efficientnet@64:4,4,4,4s,4s,4:3d", "test_efficientnet@64:4,3,4:1"]


def test_pretrained_architectures_one_a_line_at_their_own_resolution(cli):
    saved("archs.txt", "\n".join(CUTS))
    table = cli("score archs.txt --classes 3 --objectives macs").table
    assert table.arch.tolist() == CUTS
    saved("quoted.csv", "arch\n" + "\n".join(f'"{cut}"' for cut in CUTS))
    assert cli("score quoted.csv --classes 3 --objectives macs --resolution 64").table.equals(table)
    assert "resolution 64" in cli("score archs.txt --objectives macs --resolution 96", status=2).err


@pytest.mark.parametrize("rows", ["0,71.5,240.1,True\n1,74.0,410.7,False", "a,71.5,240.1\nb,74.0,410.7"])
def test_a_table_with_text_and_no_header(cli, rows):
    volume = cli("hypervolume", saved("t.csv", rows), "--objectives column_2,column_3 --maximize column_2 --ref 0,500")
    assert float(volume.out) == pytest.approx(71.5 * 259.9 + 2.5 * 89.3)


def test_numeric_column_names_are_not_read_as_data(cli):
    assert "no header" in cli("hypervolume --ref 9,9", saved("t.csv", "model,0.5,1.0\na,2.5,3.5"), status=2).err


def test_a_proxyless_network_gets_a_plain_message(cli):
    saved("net.config", json.dumps({"name": "ProxylessNASNets", "first_conv": {"out_channels": 40}, "blocks": []}))
    assert "is a ProxylessNAS network" in cli("score net.config --objectives macs", status=2).err


@pytest.mark.parametrize(
    "command",
    [
        "igd_plus ~/t.csv --front=~/t.csv",
        "select ~/t.csv --keep 1",
        "attainment ~/t.csv",
        "score ~/cells.csv --table=~/cells.csv --objectives error",
        "score ~/cells.csv --resolution 8 --objectives latency --device-profile=board=~/profile-1.json",
        "score ~/subnet.txt --objectives top1_pred --predictor=~/predictor-1.json",
        "search --settings=~/s.toml --out=~/new",
        "data ~/photos",
        "report ~/run",
    ],
)
def test_a_tilde_in_a_path_is_expanded(cli, command, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    write_images(Path("home/photos"), "ab", 3, size=8)
    saved("home/t.csv", "a,b\n1,2\n2,1")
    saved("home/cells.csv", f"arch,error\n{CELL},5")
    saved("home/subnet.txt", uniform_subnet())
    saved("home/s.toml", 'space = "nb201"\nobjectives = "macs"\nbudget = 4\nwinners = 0')
    shutil.copytree(SAMPLES / "run-1", "home/run")
    for name in ("profile-1.json", "predictor-1.json"):
        shutil.copy(SAMPLES / name, "home")
    cli(command)
    assert not Path("~").exists()


def test_foreign_flags_finds_flags_that_a_command_lacks():
    assert foreign_flags("give --weights, or --out", ["export"]) == {"--weights"}
    assert foreign_flags("see `archfront train --weights none --keep 2`", ["export"]) == {"--keep"}


def test_every_flag_in_the_source_belongs_to_some_command():
    files = [file for file in (ROOT / "archfront").rglob("*.py") if file.parent.name != "litert"]
    named = {
        flag for file in files for flag in re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9]\b(?!-)", file.read_text())
    }
    assert named <= {"--version"}.union(*flags_by_command().values())


def test_shared_advice_is_given_only_by_commands_that_have_its_flag(cli):
    write_images(Path("few"), "ab", 2, size=8)
    assert "--imagenet" in cli("data few", status=2).err
    cli(QUICK, "--resolution 8 --data", write_images(Path("set"), "ab", 3, size=8), "--out run")
    assert "too few images" in cli("resume run --data few", status=2).err
