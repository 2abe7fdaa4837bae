"""Our baselines against NAS-Bench-Suite-Zero's published values, on 200 cells and CIFAR-10 images."""

import pandas as pd
from common import check, data_file, finish, photo_set

import archfront

FIXED = {"synflow": "synflow", "naswot": "nwot"}
BY_BATCH = {"jacob_cov": "jacov", "grad_norm": "grad_norm", "snip": "snip", "fisher": "fisher", "grasp": "grasp"}

published = pd.read_csv(data_file("nb201/nb201_zc_proxies.csv"))
published = published[(published[list((FIXED | BY_BATCH).values())] != -1e8).all(axis=1)]
published = published.sample(200, random_state=0).reset_index()
with photo_set("cifar10_subset") as images:
    first = archfront.score(published.net_str, objectives=list(FIXED | BY_BATCH), data=images, seed=0)
    second = archfront.score(published.net_str, objectives=list(BY_BATCH), data=images, seed=1)

for name, column in FIXED.items():
    check(f"{name}: Spearman with the published values", first[name].corr(published[column], "spearman"), at_least=0.95)
for name, column in BY_BATCH.items():
    own, theirs = first[name].corr(second[name], "spearman"), first[name].corr(published[column], "spearman")
    check(
        f"{name}: {own:.3f} between two seeds, less {theirs:.3f} with the published values", own - theirs, at_most=0.05
    )
finish()
