"""Measure how well darts_score and other scores rank DARTS genotypes.

FILE is naslib/data/zc_nasbench301.json of automl/NASLib, at commit 6639fd1.
"""

import argparse
import ast
import json
import tempfile
from pathlib import Path

import pandas as pd
from common import check, finish, photo_set
from graph_score import unseen_darts

import archfront
from archfront.spaces.darts import Darts

# NASLib numbers them in the same order, without "none".
OPERATIONS = Darts.operations[1:]


def genotype(naslib_text: str) -> str:
    normal, reduction = (
        [(OPERATIONS[operation], source) for source, operation in cell] for cell in ast.literal_eval(naslib_text)
    )
    return f"Genotype(normal={normal}, normal_concat=range(2, 6), reduce={reduction}, reduce_concat=range(2, 6))"


def ranking(title: str, archs, accuracy, images: Path) -> pd.Series:
    """Print each score's Kendall τ and its lead over counting parameters, and return the row of darts_score."""
    table = pd.DataFrame({"arch": archs, "accuracy": accuracy})
    with tempfile.TemporaryDirectory() as folder:
        found = archfront.validate(table, objectives="avg_deg,graph_score,swap,darts_score", data=images, out=folder)
    leads = found.against_params.set_index("score")
    print(title, found.correlations[["score", "networks", "kendall"]].round(3), leads.round(3), sep="\n")
    return leads.loc["darts_score"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path, metavar="FILE")
entries = json.loads(parser.parse_args().file.read_bytes())["cifar10"]
estimates = [entry["val_accuracy"] for entry in entries.values()]
with photo_set("cifar10_subset") as cifar:
    trained = ranking("SWAP's table", *unseen_darts()[1:], cifar)
    estimated = ranking("NAS-Bench-301", list(map(genotype, entries)), estimates, cifar)
check("darts_score on SWAP's table: τ", trained.kendall, at_least=0.7)
check("darts_score on NAS-Bench-301: its lead over params", estimated.difference, at_least=0)
finish()
