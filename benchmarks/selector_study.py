"""The comparisons of docs/selectors.md that `compare` makes. None of these seeds was used to choose the default."""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import DATA, archfront, check, data_file, finish

DEVICES = (
    "edgegpu_latency,raspi4_latency,pixel3_latency,eyeriss_latency,fpga_latency,"
    "edgegpu_energy,eyeriss_energy,eyeriss_arithmetic_intensity,fpga_energy"
)
OURS, PEERS = "hv,hv-plain,nsga3,astar", "pymoo:nsga2,pymoo:rvea"
COMMON = ["--selectors", f"{OURS},{PEERS}", "--seeds", 10]
PROBLEMS = {
    "nb201": [
        *("--table", data_file("nb201/nasbench201_cifar10.csv"), "--table", DATA / "nb201/hw_cifar10.csv"),
        *("--objectives", f"test accuracy,{DEVICES}", "--maximize", "test accuracy"),
        *("--counts", "4,6,8,10", "--budget", 300, "--population", 20, *COMMON),
    ],
    "ofa": ["--objectives", "top1_pred,macs,params,memory", "--counts", "2,4", *COMMON],
    "dtlz2": ["--problem", "dtlz2", "--counts", 8, *COMMON],
    "wfg2": ["--problem", "wfg2", "--counts", 3, *COMMON],
    "uniform": ["--problem", "uniform", "--counts", "4,5,6,10,15"],
}
ABLATED = ("nb201", "uniform")


def study(name: str, folder: Path) -> None:
    archfront(
        "compare",
        *PROBLEMS[name],
        "--ablation" if name in ABLATED else "--no-ablation",
        "--figures",
        "none",
        "--out",
        folder,
    )
    summary, runs = pd.read_csv(folder / "summary.csv"), pd.read_csv(folder / "runs.csv")
    print(f"\n{name}")
    figures = {
        "nb201": ["hypervolume_gap", "final_hypervolume", "spread"],
        "uniform": ["hypervolume", "area_3d", "seconds", "peak_mb"],
    }
    for figure in figures.get(name, ["hypervolume"]):
        print(
            figure,
            summary.pivot(index="objectives", columns="selector", values=figure)[summary.selector.unique()].round(4),
            sep="\n",
        )
    for verdict in ("better than hv", "no clear difference from hv"):
        print(f"{verdict}:", summary[summary.verdict == verdict][["objectives", "selector"]].to_numpy().tolist())
    if name in ABLATED:
        ablated = runs[runs.ablation]
        print(ablated.pivot_table("hypervolume", ["diversity", "alpha"], "objectives", "median").round(4))
        print(ablated.pivot_table("hypervolume", "p", "objectives", "median").round(4))
    if name == "nb201":
        for count, gaps in summary.pivot(index="objectives", columns="selector", values="hypervolume_gap").iterrows():
            check(f"{count} objectives: the default's gap over NSGA-III's", gaps["hv"] / gaps["nsga3"], at_most=0.7)
            check(f"{count} objectives: the default's gap over A*'s", gaps["hv"] / gaps["astar"], at_most=1)


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", 20)
    for problem in sys.argv[1:] or PROBLEMS:
        with tempfile.TemporaryDirectory() as scratch:
            study(problem, Path(scratch))
    finish()
