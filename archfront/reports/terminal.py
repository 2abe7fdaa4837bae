"""Summarise a run in a few lines, for a terminal or a notebook."""

from archfront.datasets.imagenet import CLASS_COUNT
from archfront.evolution.hypervolume import REFERENCE
from archfront.reports.cards import Figure, latency_status, model_name, network_figures, weights_origin, winner_file
from archfront.reports.headroom import headroom
from archfront.reports.recommendation import recommendation
from archfront.reports.summary import summary
from archfront.reports.timings import noise_warning
from archfront.reports.verdict import at_chance, class_findings
from archfront.store.run import StoredRun
from archfront.tables.writer import Columns

AVG_DEG = (
    "avg_deg is the mean number of links that a channel has in the network's graph: "
    "a training-free hint of accuracy, not a measurement."
)


def brief_winners(run: StoredRun) -> Columns:
    """Return a short table of the winners. Each title's second line says exact, predicted or measured."""
    figures = [network_figures(run, arch) for arch in run.results.winners]
    columns: Columns = {"#": list(range(1, len(figures) + 1))}
    models = [model_name(arch) for arch in run.results.winners]
    if any(models):
        columns["model\n"] = models
    shown: dict[str, Figure] = {name: figure for known in reversed(figures) for name, figure in known.items()}
    for name, info in shown.items():
        values = [known[name].value if name in known else None for known in figures]
        if not name.endswith(("_counted", "resident_bytes")) and any(value is not None for value in values):
            unit = "" if name.endswith("_ms") else info.unit
            columns[f"{name.removesuffix('_measured')} {unit}".strip() + f"\n{info.kind}"] = values
    return columns


def closing_lines(run: StoredRun) -> list[str]:
    """Return the lines printed after a run: warnings, the hypervolume, the verdict and where the files are."""
    facts, winners, lines = summary(run), run.results.winners, list(filter(None, [recommendation(run)]))
    for name in run.latencies:
        if unverified := [arch for arch in winners if name not in run.results.timed.get(arch, {})]:
            lines.append(f"{name} is {latency_status(run, unverified[0], name)}.")
    if noise := noise_warning(run):
        lines.append(f"warning: {noise}")
    if speed := facts.get("int8"):
        lines.append(speed)
    if "top1_w10" in run.names:
        lines.append("top1_w10 is an unvalidated ranking, not these networks' accuracy.")
    for reason, count in list(facts["failures"].items())[:3]:
        lines.append(f"warning: {count} of {facts['evaluations']} trials failed: {reason}")
    if facts.get("pending"):
        lines.append(f"Asked for and not yet told: {facts['pending']}.")
    if "reused" in facts:
        lines.append(f"Taken from earlier runs or tables: {facts['reused']} of the {facts['evaluations']} trials.")
    lines.append(
        f"Hypervolume {facts['hypervolume']:.4f} ({'exact' if facts['hypervolume_exact'] else 'estimated'}): "
        f"{facts['front_size']} of {facts['evaluations']} networks on the front, in {facts['seconds']:.0f} s."
    )
    lines.append(
        "Hypervolume is the volume that the front dominates, with each objective scaled from 0 to 1: more is better, "
        f"and a network that was best at everything would have {REFERENCE ** len(run.plan.scale):.2f}."
    )
    if "avg_deg" in run.names:
        lines.append(AVG_DEG)
    if "measured_hypervolume" in facts:
        names = ", ".join(facts["measured_hypervolume_scale"])
        lines.append(f"Hypervolume of the measured winners {facts['measured_hypervolume']:.4f}, in {names}.")
    if "verdict" in facts:
        lines.append(facts["verdict"])
    elif winners and (first := run.results.trained.get(winners[0])) and (findings := class_findings(run, first)):
        lines.append(" ".join(["Winner 1:", *findings]))
    trained = enumerate(map(run.results.trained.get, winners[1:]), start=2)
    if failed := [str(number) for number, each in trained if each and at_chance(each)]:
        lines.append(f"warning: these winners have failed, and are not clearly better than chance: {', '.join(failed)}")
    lines += headroom(run)
    lines.append(f"Report: {run.folder / 'report.html'} (tables beside it)")
    if winners:
        origins = "; ".join(dict.fromkeys(weights_origin(run, arch) for arch in winners))
        lines.append(f"Winners: {run.folder / winner_file(run, 'N')} (weights: {origins})")
    if winners and not run.results.trained:
        lines += ["The winners are untrained: their weights are random, so they cannot classify yet.", _next_step(run)]
    return lines


def _next_step(run: StoredRun) -> str:
    command = f"{run.command('evaluate')} --data"
    if run.config.space == "ofa" and run.plan.classes == CLASS_COUNT:
        return f"To give them OFA's weights and measure their accuracy: {command} IMAGENET_VAL"
    return f"To train them briefly and measure their accuracy: {command} IMAGES"
