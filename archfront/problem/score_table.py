"""Objectives for the architectures of a file."""

from collections import Counter

from archfront.common.messages import log
from archfront.problem.evaluator import Evaluator
from archfront.problem.from_settings import scoring_problem
from archfront.problem.settings import ProblemSettings
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.writer import Columns


def score_table(settings: ProblemSettings, file: ArchitectureTable) -> Columns:
    problem, genes = scoring_problem(settings, file)
    with settings.executor() as executor:
        values, errors = Evaluator(executor, lambda _: genes)(problem.objectives, genes)
    for reason, count in Counter(filter(None, errors)).most_common(5):
        log.warning("%d of the rows have an empty cell: %s", count, reason)
    for about in (objective.about for objective in problem.objectives):
        if about.kind == "predicted" or about.name == "top1_w10":
            log.info("%s is not measured. %s", about.name, about.trust)
    columns = zip(problem.objectives, values.T, strict=True)
    labels = {"arch": problem.space.texts(genes)} | file.labels(problem.space)
    return labels | {each.name: each.about.written(column) for each, column in columns}
