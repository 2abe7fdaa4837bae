"""The data behind the report's interactive plot and table."""

from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from archfront.common.amounts import FACTORS
from archfront.common.folders import shell_path
from archfront.datasets.balance import BALANCED, RECALL
from archfront.evolution.arrays import Values
from archfront.objectives.objective import ObjectiveInfo
from archfront.reports.answers import answers_for_page
from archfront.reports.baselines import (
    best_known_figures,
    breaks_limits,
    estimates_imagenet,
    is_imagenet_test,
    unpruned_latency,
    unpruned_name,
)
from archfront.reports.cards import model_name, network_figures, weights_origin, winner_file
from archfront.reports.recommendation import recommendation, recommended_winner
from archfront.reports.timings import THIS_MACHINE, measured_times, spread
from archfront.reports.verdict import clearly_better, no_verdict, verdict
from archfront.store.ranking import cost_column, is_cost, preferred_rows, quality_column
from archfront.store.records import Baseline, Trained, UnprunedModel
from archfront.store.run import StoredRun

MAX_POINTS = 5000

Test = tuple[str, int]
"""A set of test images: its name and its size."""
Key = str | Test
"""What a measure is found by: the name of a column, or the test that gave an accuracy."""


def column_label(run: StoredRun, name: str) -> str:
    """Return a column's label in the report. `top1` becomes `search top-1`, to distinguish it from test accuracy."""
    has_images = run.config.data or run.results.trained
    return {"top1": "search top-1"}.get(name, f"search {name}") if has_images and _is_accuracy(name) else name


class Explorer:
    """Collects the measures that can be plotted, and their values for a run's networks and for timm's models."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._results = run, run.results

    @cached_property
    def measures(self) -> dict[Key, ObjectiveInfo]:
        """Everything that can be an axis. Accuracy and time come first, so that a narrow table shows them."""
        run = self._run
        searched: dict[Key, ObjectiveInfo] = {
            info.name: info.model_copy(update={"name": column_label(run, info.name)}) for info in run.plan.columns
        }
        known = searched | self._test_measures() | self._machine_measure()
        judge, tests = run.names[quality_column(run)], list(self._test_measures())
        order = [*(tests[:1] or [judge]), *run.latencies, THIS_MACHINE, *tests, judge, *known]
        return {key: known[key] for key in order if key in known}

    def data(self) -> dict[str, Any]:
        """Return the JSON that the page's scripts read."""
        run, (x, y) = self._run, self._axes()
        folder = run.folder.resolve()
        return {
            "measures": [
                info.model_dump() | {"budget": isinstance(key, str), "searched": key in run.names}
                for key, info in self.measures.items()
            ],
            "networks": [self._network(arch) for arch in self._preferred(self._archs())],
            "models": [*map(self._unpruned, self._results.unpruned), *map(self._reference, self._results.baselines)],
            "x": x,
            "y": y,
            "judge": list(self.measures).index(run.names[quality_column(run)]),
            "recommended": recommended_winner(run) if recommendation(run) else None,
            "logTime": bool(self._results.unpruned),
            "folder": shell_path(folder),
            "canTrain": bool(run.config.data or self._results.trained),
            "factors": FACTORS,
        }

    def _test_measures(self) -> dict[Key, ObjectiveInfo]:
        """Return a top-1 measure for each test set, since only accuracies on the same images share an axis."""
        tests = [*map(self._unpruned_test, self._results.unpruned)]
        tests = list(dict.fromkeys(tests + [self._test_of(each) for each in self._results.trained.values()]))
        return {
            (data, images): ObjectiveInfo(
                name="test top-1" if len(tests) == 1 else f"test top-1, set {number}",
                kind="measured",
                unit="%",
                maximize=True,
                trust=f"On {images:,} test images of {data}, which steered neither the search nor the winners.",
            )
            for number, (data, images) in enumerate(tests, start=1)
        }

    def _machine_measure(self) -> dict[Key, ObjectiveInfo]:
        """Return the measure of time on this machine, unless a latency column already holds those times."""
        for arch in self._results.built:
            if figure := network_figures(self._run, arch).get(THIS_MACHINE):
                return {THIS_MACHINE: ObjectiveInfo(name="time here", kind="measured", unit="ms", trust=figure.source)}
        return {}

    def _axes(self) -> tuple[int | None, int]:
        """Return the indexes of the measures first shown on x and y. x is None if there is only one measure."""
        run, keys = self._run, list(self.measures)
        if self._results.unpruned and unpruned_latency(run) in keys:
            return keys.index(unpruned_latency(run)), keys.index(self._unpruned_test(self._results.unpruned[0]))
        judge, cost = run.names[quality_column(run)], cost_column(run)
        choices = [*run.latencies, *([] if cost is None else [run.names[cost]]), *run.names, THIS_MACHINE]
        return next((keys.index(key) for key in choices if key in keys and key != judge), None), keys.index(judge)

    def _archs(self) -> list[str]:
        front = self._run.front
        sample = front[np.linspace(0, len(front) - 1, min(len(front), MAX_POINTS)).astype(int)]
        searched = [self._run.trials.archs[row] for row in sample]
        return list(dict.fromkeys([*self._results.winners, *self._results.trained, *searched]))

    def _preferred(self, archs: list[str]) -> list[str]:
        """Sort networks so that the first within a budget is the one to take. Test accuracy plays no part."""
        run, trained = self._run, self._results.trained
        rows = np.array([run.row_of[arch] for arch in archs if arch in run.row_of], dtype=np.intp)
        ranked = [run.trials.archs[row] for row in preferred_rows(run, rows, len(rows))]
        ranked += [arch for arch in archs if arch not in run.row_of]
        return sorted(ranked, key=lambda arch: arch not in trained)

    @cached_property
    def _best_known(self) -> Values:
        return self._run.best_known()

    def _figures(self, arch: str) -> dict[str, float]:
        """Return a network's figures. Its predicted costs are corrected by those that were measured for others."""
        run, known = self._run, best_known_figures(self._run, arch)
        if arch not in run.row_of:
            return known
        values = zip(run.names, self._best_known[run.row_of[arch]].tolist(), strict=True)
        return known | {name: value for name, value in values if name in known}

    def _network(self, arch: str) -> dict[str, Any]:
        run, results, trained = self._run, self._results, self._results.trained.get(arch)
        tested: dict[Key, float] = {self._test_of(trained): trained.top1} if trained else {}
        known = self._figures(arch)
        network: dict[str, Any] = {"arch": arch, "values": self._values({**known} | tested)}
        if breaks_limits(run, known):
            network["breaksLimits"] = True
        if times := measured_times(run, arch):
            searched = run.figures(arch)
            network["timings"] = {
                place: {"spread": spread(run, arch, key), "predicted": searched.get(key)}
                for place, key in enumerate(self.measures)
                if isinstance(key, str) and key in times
            }
            network["verdict"] = verdict(run, arch) or no_verdict(run, arch)
        if arch in results.winners:
            number = results.winners.index(arch) + 1
            network |= {"winner": number, "file": winner_file(self._run, number)}
        if name := model_name(arch):
            network["model"] = name
        if trained:
            if margin := network_figures(run, arch).get("top1_margin"):
                network["margins"] = {list(self.measures).index(self._test_of(trained)): margin.value}
            network["weights"] = weights_origin(run, arch)
            network["beatenBy"] = clearly_better(run, arch)
            network["answers"] = trained.answers and answers_for_page(trained.classes, trained.answers)
        if trained or arch in results.built:
            network["extras"] = self.extras(arch)
        return network

    def extras(self, arch: str) -> list[dict[str, Any]]:
        """Return the built network's figures that are not axes, leaving out counts that agree with the search's."""
        figures, searched = network_figures(self._run, arch), self._run.figures(arch)
        names = {"top5": "test top-5", "resident_bytes": "resident memory", "flash_measured": "file size"}
        names |= {"ram_measured": "arena size"}
        names |= {name: f"test {name}" for name in figures if _is_accuracy(name) and name in (BALANCED, *searched)}
        names.pop("top1", None)
        names |= {"top1_with_repeats": "test top-1 with objects seen in training"}
        names |= {"top1_float32": "test top-1 in float32", "float32_ms": "time in float32"}
        for name in ("macs", "params"):
            if (counted := figures.get(f"{name}_counted")) and counted.value != searched.get(name):
                names[f"{name}_counted"] = f"{name}, counted"
        shown = {name: figures[key] for key, name in names.items() if key in figures}
        return [{"name": name, **figure._asdict()} for name, figure in shown.items() if figure.value is not None]

    def _test_of(self, trained: Trained) -> Test:
        """Identify a network's test set. A copy of the search's images in another folder is the same set."""
        is_shared = self._results.unpruned and self._run.shares_unpruned_test(trained)
        return (is_shared and self._run.config.data) or trained.data, trained.images

    def _unpruned_test(self, model: UnprunedModel) -> Test:
        return self._run.config.data or "", len(model.predicted)

    def _unpruned(self, model: UnprunedModel) -> dict[str, Any]:
        run = self._run
        known = best_known_figures(run, model.arch)
        # The search scored only the frozen model.
        values: dict[Key, float] = {name: known[name] for name in known if model.kind != "tuned" or _is_size(run, name)}
        return {
            "name": unpruned_name(model),
            "group": model.kind,
            "values": self._values(values | {self._unpruned_test(model): model.top1}),
        }

    def _reference(self, model: Baseline) -> dict[str, Any]:
        accuracies: list[Key] = [
            self._test_of(each) for each in self._results.trained.values() if is_imagenet_test(each)
        ]
        if estimates_imagenet(self._run):
            accuracies.append("top1_pred")
        known: dict[Key, float] = {"macs": model.macs, "flops": model.macs, "params": model.params}
        known.update([*model.timed.items(), *((key, model.published_top1) for key in accuracies)])
        return {"name": model.name, "group": "reference", "values": self._values(known)}

    def _values(self, known: dict[Key, float]) -> list[float | None]:
        values = (known.get(key, np.nan) for key in self.measures)
        return [float(f"{value:.10g}") if isfinite(value) else None for value in values]


def _is_size(run: StoredRun, name: str) -> bool:
    return name == THIS_MACHINE or is_cost(run, name)


def _is_accuracy(name: str) -> bool:
    return name in ("top1", BALANCED) or name.startswith(RECALL)
