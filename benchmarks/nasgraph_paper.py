"""Compare each NAS-Bench-201 result in the text of NASGraph's paper with ours.

Scores that need images use a sample of the cells, and CIFAR-10 images for all three data sets.
"""

import numpy as np
import pandas as pd
from common import check, data_file, finish, photo_set, seconds_of

import archfront
from archfront.nasgraph.reference import convert
from archfront.spaces.nb201 import Nb201
from archfront.spaces.space import SurrogateSize

SAMPLE, SMALL_SAMPLE = 1000, 100
# By data set: τ of avg_deg, τ of its rank sum with jacob_cov, and ρ of grad_norm with snip.
PAPER = {"cifar10": (0.58, 0.66, 0.9982), "cifar100": (0.60, 0.67, 0.9984), "ImageNet16-120": (0.57, 0.62, 0.9988)}

tables = {name: pd.read_csv(data_file(f"nb201/nasbench201_{name}.csv"), index_col="arch str") for name in PAPER}
everything = archfront.score(tables["cifar10"].index, objectives="avg_deg").set_index("arch")
cells = everything.sample(SAMPLE, random_state=0).index
with photo_set("cifar10_subset") as images:
    sample = archfront.score(cells, objectives="avg_deg,jacob_cov,avg_deg+jacob_cov", data=images).set_index("arch")
    gradients = archfront.score(cells[:SMALL_SAMPLE], objectives="grad_norm,snip", data=images)
    baseline = seconds_of(lambda: archfront.score(cells[:SMALL_SAMPLE], objectives="naswot", data=images))

rows = [("ρ of avg_deg with jacob_cov", SAMPLE, 0.55, sample.avg_deg.corr(sample.jacob_cov, "spearman"))]
for name, (alone, summed, snip) in PAPER.items():
    accuracy = tables[name]["test accuracy"]
    rows.append((f"{name}: τ of avg_deg", len(everything), alone, everything.avg_deg.corr(accuracy, "kendall")))
    check(f"{name}: avg_deg's distance from the paper", abs(rows[-1][3] - alone), at_most=0.01)
    rows.append(
        (f"{name}: τ of avg_deg+jacob_cov", SAMPLE, summed, sample["avg_deg+jacob_cov"].corr(accuracy, "kendall"))
    )
    rows.append(
        (f"{name}: ρ of grad_norm with snip", SMALL_SAMPLE, snip, gradients.grad_norm.corr(gradients.snip, "spearman"))
    )

tiny = Nb201().surrogate(SurrogateSize(1, 1, 3))
genes = tiny.sample(SMALL_SAMPLE, np.random.default_rng(0))
literal = seconds_of(lambda: [convert(tiny.layout(row), row) for row in genes])
rows.append(("time of the literal (1, 1, 3) as a share of naswot's", SMALL_SAMPLE, 0.15, literal / baseline))
print(pd.DataFrame(rows, columns=["figure", "cells", "paper", "ours"]).round(4).to_string(index=False))
finish()
