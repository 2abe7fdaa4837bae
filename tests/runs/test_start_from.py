"""`search --start-from`."""

import shutil

import numpy as np
import pytest
from support import CELL, DARTS_V2, QUICK, read, saved, uniform_subnet

import archfront
from archfront import InputError, Study
from archfront.spaces.catalogue import SPACES


@pytest.fixture
def costly():
    def depth(module):
        depth.calls += 1
        if depth.calls == depth.stops_at:
            raise KeyboardInterrupt
        return len(list(module.modules()))

    depth.calls, depth.stops_at = 0, None
    return depth


def search(costly, out, **options):
    costly.calls = 0
    usual = {"space": "nb201", "objectives": [costly, "macs"], "population": 4, "winners": 0, "screen": "ridge"}
    return archfront.search(out=out, **usual | options)


def test_earlier_trials_are_not_paid_for_again_and_the_source_may_go(costly):
    first = search(costly, "first", budget=6)
    options = {"budget": 6, "seed": 1, "start_from": first}
    second, before = search(costly, "second", **options), first.trials
    assert costly.calls == 6
    assert len(second.trials) == 12
    assert (
        second.trials[:6][before.columns]
        .sort_values("arch", ignore_index=True)
        .equals(before.sort_values("arch", ignore_index=True))
    )
    assert second.summary["hypervolume_scale"] == first.summary["hypervolume_scale"]
    assert any("gives 6 of the trials" in notice and "Their depth" in notice for notice in second.summary["notices"])
    costly.stops_at = 5
    with pytest.raises(KeyboardInterrupt):
        search(costly, "stopped", **options)
    shutil.rmtree("first")
    resumed = archfront.resume("stopped", trust=costly)
    assert resumed.trials.equals(second.trials)
    assert resumed.summary["iterations"] == second.summary["iterations"]


def test_values_of_other_networks_are_not_reused(costly):
    saved("table.csv", f"arch,depth\n{CELL},1\n")
    first = search(costly, "first", budget=1, range="depth=0:500", start_from="table.csv")
    assert first.trials.depth[0] == 1
    second = search(costly, "second", budget=3, range="depth=0:500", start_from=first, classes=100)
    assert len(second.trials) == costly.calls == 3
    assert second.trials.set_index("arch").depth[CELL] > 100
    assert any("other --classes" in notice for notice in second.summary["notices"])


def test_a_tables_cheap_values_are_computed_again(cli):
    saved("table.csv", f'arch,macs\n{CELL},5\n"(2, 1, 0, 3, 4, 2)",7\n')
    assert "macs computed here differs" in cli(QUICK, "--start-from table.csv --out first").err
    trials = read("first/trials.csv")
    assert (len(trials), trials.arch[0]) == (201, CELL)
    assert trials.macs[0] == archfront.score(CELL, objectives="macs").macs[0]
    cli(QUICK, "--start-from first --start-from first/front.csv --out second")
    cli("resume second --budget 210")
    assert len(set(read("second/trials.csv").arch)) == 411


def test_sizes_that_are_not_searched_are_left_out():
    saved("table.txt", f"{uniform_subnet(r=160)}\n{uniform_subnet(r=224)}\n")
    options = {"objectives": "macs,params", "budget": 5, "winners": 0, "start_from": "table.txt"}
    assert all('"r":224' in arch.replace(" ", "") for arch in archfront.search(resolution=224, **options).trials.arch)
    with pytest.raises(InputError, match=r"no architecture of .*table\.txt"):
        archfront.search(resolution=192, **options)


def test_a_source_that_does_not_fit_is_refused(cli, tmp_path):
    cli("search --objectives macs,params --budget 5 --winners 0 --out ofa")
    saved("darts.txt", DARTS_V2)
    for source, cause in {
        "ofa": "space ofa, not nb201",
        "darts.txt": "darts space",
        "absent.csv": "absent.csv",
    }.items():
        assert cause in cli(QUICK, f"--start-from {source} --out run", status=2).err
        assert not (tmp_path / "run").exists()


def test_genes_that_follow_from_others_leave_nothing_out():
    space = SPACES["nds-enas"]()
    saved("table.txt", "\n".join(space.texts(space.sample(5, np.random.default_rng(0)))))
    options = {"objectives": "macs", "range": "macs=0:1G", "budget": 1, "winners": 0}
    assert len(Study("run", space="nds-enas", start_from="table.txt", **options).ask()) == 1
    assert len(archfront.Result("run").trials) == 5


@pytest.mark.slow
def test_a_pretrained_search_reuses_accuracies_of_the_same_images_only(colours, tiny_checkpoint):
    options = {"space": "timm:test_efficientnet", "resolution": 64, "objectives": "top1,macs", "population": 4}
    options |= {"weights": tiny_checkpoint, "data": colours, "epochs": 0, "winners": 0}
    first = archfront.search(out="first", iterations=1, **options)
    second = archfront.search(out="second", start_from=first, budget=4, **options | {"winners": 1})
    assert len(second.trials) == len(first.trials) + 4
    assert second.trials.set_index("arch").top1[first.trials.arch].tolist() == first.trials.top1.tolist()
    assert len(second.baselines)
    other = archfront.search(out="other", start_from=first, budget=6, seed=1, **options)
    assert len(other.trials) == 6
    assert first.front.arch[0] in set(other.trials.arch)
