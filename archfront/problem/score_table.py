"""Objectives for the architectures of a file."""

from collections import Counter

from archfront.common.executors import Executor
from archfront.common.messages import log
from archfront.problem.evaluator import Evaluator
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import scoring_problem
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.writer import Columns


def score_table(options: ProblemOptions, file: ArchitectureTable, executor: Executor) -> Columns:
    """Return a table of each architecture and its objectives, in the file's order."""
    problem, genes = scoring_problem(options, file)
    values, errors = Evaluator(executor, lambda _: genes)(problem.objectives, genes)
    for reason, count in Counter(filter(None, errors)).most_common(5):
        log.warning("%d of the rows have an empty cell: %s", count, reason)
    for info in (objective.info for objective in problem.objectives):
        if info.kind == "predicted" or info.name == "top1_w10":
            log.info("%s is not measured. %s", info.name, info.trust)
    columns = zip(problem.objectives, values.T, strict=True)
    labels = {"arch": problem.space.texts(genes)} | file.labels(problem.space)
    return labels | {each.name: each.info.for_table(column) for each, column in columns}
