"""What architecture.md promises to a maintainer: an option is one declaration, and a strategy one file."""

import inspect

import pytest
import typer
from support import read, saved
from typer.testing import CliRunner

import archfront
from archfront import InputError
from archfront.api.command import OPTIONS, command
from archfront.api.runs import SearchOptions
from archfront.cli.flags import with_flags
from archfront.problem.option_types import flag

STRATEGY = """
from archfront.runs.strategy import Strategy
from archfront.spaces.nb201 import Nb201


class FirstTrials(Strategy):
    name = "first-trials"

    def default_budget(self, options, population, initial, *, is_expensive):
        return 12

    def pick(self, run, rows, count):
        return rows[:count].tolist()


class Cells(Nb201):
    strategy = "first_trials:FirstTrials"
"""


def test_one_declaration_gives_a_keyword_a_flag_a_setting_and_their_help():
    class WithPatience(SearchOptions):
        patience: int = flag("Generations without progress.", "N", default=3, ge=1)

    function = command(WithPatience)(lambda options: options.patience)
    del OPTIONS[function.__qualname__]
    assert (function(), function(patience=5), function(settings=saved("a.toml", "patience = 7"))) == (3, 5, 7)
    assert inspect.signature(function).parameters["patience"].annotation is int
    assert "patience: Generations without progress." in function.__doc__
    with pytest.raises(InputError, match="patience"):
        function(patience=0)

    app = typer.Typer()
    app.command()(with_flags(lambda **given: print(function(**given)), WithPatience))
    assert CliRunner().invoke(app, ["--patience", "9"]).output == "9\n"
    assert "Generations without progress." in CliRunner().invoke(app, ["--help"], env={"COLUMNS": "200"}).output


def test_a_strategy_in_one_file_steers_a_search_and_its_resumption(cli):
    saved("first_trials.py", STRATEGY)
    cli("search --space first_trials:Cells --objectives macs,params --resolution 8 --winners 1 --out run")
    trials = read("run/trials.csv")
    assert len(trials) == 12
    assert read("run/winners.csv").arch.tolist() == [trials.arch[0]]
    assert archfront.resume("run", budget=30, trust="first_trials:Cells").winners.arch.tolist() == [trials.arch[0]]
