"""Compare our zero-cost proxies with their published values and correlations."""

import pandas as pd
from common import check, data_file, photo_set, run_parts
from graph_score import unseen_darts

import archfront

FIXED = {"synflow": "synflow", "naswot": "nwot"}
BY_BATCH = {"jacob_cov": "jacov", "grad_norm": "grad_norm", "snip": "snip", "fisher": "fisher", "grasp": "grasp"}
AZ_NAS_PAPER = {"cifar10": 0.74, "cifar100": 0.72, "ImageNet16-120": 0.71}


def baselines(_folder):
    """Compare with NAS-Bench-Suite-Zero's values, on 200 cells and CIFAR-10 images."""
    published = pd.read_csv(data_file("nb201/nb201_zc_proxies.csv"))
    published = published[(published[list((FIXED | BY_BATCH).values())] != -1e8).all(axis=1)]
    published = published.sample(200, random_state=0).reset_index()
    with photo_set("cifar10_subset") as images:
        first = archfront.score(published.net_str, objectives=list(FIXED | BY_BATCH), data=images, seed=0)
        second = archfront.score(published.net_str, objectives=list(BY_BATCH), data=images, seed=1)
    for name, column in FIXED.items():
        theirs = first[name].corr(published[column], "spearman")
        check(f"{name}: Spearman with the published values", theirs, at_least=0.95)
    for name, column in BY_BATCH.items():
        own, theirs = first[name].corr(second[name], "spearman"), first[name].corr(published[column], "spearman")
        label = f"{name}: {own:.3f} between two seeds, less {theirs:.3f} with the published values"
        check(label, own - theirs, at_most=0.05)


def swap(folder):
    _, archs, accuracy = unseen_darts()
    table = pd.DataFrame({"arch": archs, "accuracy": accuracy})
    with photo_set("cifar10_subset") as images:
        found = archfront.validate(table, objectives="swap", data=images, out=folder / "images").correlations
    on_noise = archfront.validate(table, objectives="swap", sample=100, out=folder / "noise").correlations
    for correlations in (found, on_noise):
        print(correlations[["score", "networks", "spearman", "spearman_low", "spearman_high", "kendall"]].round(3))
    check("swap on DARTS: Spearman, which its paper gives as 0.93", found.spearman[0], at_least=0.88)


def az_nas(_folder):
    tables = {name: pd.read_csv(data_file(f"nb201/nasbench201_{name}.csv")) for name in AZ_NAS_PAPER}
    cells = tables["cifar10"]["arch str"].sample(150, random_state=0).tolist()
    scores = archfront.score(cells, objectives="az_nas,graph_score,params").set_index("arch")
    for name, table in tables.items():
        taus = scores.corrwith(table.set_index("arch str")["test accuracy"][cells], method="kendall")
        print(name, taus.round(3).to_dict())
        check(f"az_nas on {name}: τ less the paper's", taus.az_nas - AZ_NAS_PAPER[name], at_least=-0.05)


if __name__ == "__main__":
    run_parts({"baselines": baselines, "swap": swap, "az_nas": az_nas}, __doc__)
