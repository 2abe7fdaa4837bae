"""The whole models that a run's networks were cut from, treated as its winners are."""

from archfront.common.sizes import size_text
from archfront.datasets.images import Data
from archfront.spaces.layout import Genes
from archfront.spaces.space import Space
from archfront.store.records import UncutModel
from archfront.store.run import StoredRun
from archfront.winners.trained import source_in_run


def score_whole_models(run: StoredRun, space: Space, genes: Genes, data: Data) -> None:
    source = source_in_run(run, space, genes, data, run.settings.weights)
    run.results.uncut = [
        UncutModel(
            model=each.model,
            arch=each.arch,
            resolution=size_text(each.resolution) if isinstance(each.resolution, tuple) else each.resolution,
            tuned=each.tuned,
            top1=each.accuracy.top1,
            predicted=each.accuracy.predicted.tolist(),
        )
        for each in source.whole_models(genes, run.settings.epochs)
    ]
    run.save()
