"""The default selector's mean and worst run on NAS-Bench-201, beside the first release's. It takes three minutes."""

import tempfile
from pathlib import Path

import pandas as pd
from common import CHECKOUT, archfront, check, finish, source_of
from strong_peers import DEVICES

FIRST_RELEASE = "4613b67"
COMPARISON = [
    *("--table", "nb201-cifar10", "--table", "nb201-devices", "--maximize", "test accuracy"),
    *("--objectives", f"test accuracy,{DEVICES}", "--counts", "2,3,4,5,6"),
    *("--selectors", "hv", "--population", 20, "--budget", 300, "--seeds", 40, "--no-ablation"),
]


def gaps(tree: Path) -> pd.DataFrame:
    """Return the mean and the largest gap to the true front's hypervolume, in percent, by number of objectives."""
    with tempfile.TemporaryDirectory() as folder:
        archfront("compare", *COMPARISON, "--out", Path(folder, "out"), tree=tree)
        runs = pd.read_csv(Path(folder, "out/runs.csv"))
    return 100 * runs.groupby("objectives").hypervolume_gap.agg(["mean", "max"])


if __name__ == "__main__":
    with source_of(FIRST_RELEASE) as released:
        before, now = gaps(released), gaps(CHECKOUT)
    for (count, figure), gap in now.stack().items():
        check(f"{count} objectives: the {figure} gap, %", gap, at_most=round(before.loc[count, figure], 4))
    finish()
