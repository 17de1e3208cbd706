"""Draws the learning curves of runs of ppo.py in one picture.

python examples/learning_curves.py runs/seed0 runs/seed1 --baseline random.json --out curves.png
"""

import argparse
from pathlib import Path

import pandas
from matplotlib.figure import Figure

from torchrl_envs_ext import Evaluation

SMOOTHING = 10


def write_curve(run, rows):
    partial = run / "curve.partial"  # A failed write must not cost the earlier curve.
    pandas.DataFrame(rows).to_csv(partial, index=False)
    partial.replace(run / "curve.csv")


def plot_curves(runs, path, baseline=None):
    """Draws each run's curve.csv, and a level line for each scenario of an `Evaluation`."""
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for run in runs:
        curve = pandas.read_csv(run / "curve.csv", index_col="frames")["reward_per_1000"]
        (line,) = axes.plot(curve.rolling(SMOOTHING, min_periods=1).mean(), label=run.name)
        axes.plot(curve, ".", color=line.get_color(), alpha=0.25, markersize=4)
    if baseline is not None:
        players = ", ".join(baseline.settings["focal"])
        for name, played in baseline.episodes.groupby("scenario"):
            rate = 1000 * played["focal_per_capita_return"].sum() / played["steps"].sum()
            axes.axhline(rate, color="0.3", linestyle="--", label=f"{players} on {name}")
    axes.set_xlabel(f"Frames (dots: batches; lines: the mean of the last {SMOOTHING})")
    axes.set_ylabel("A player's reward in 1,000 steps")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path, help="folders that ppo.py wrote")
    parser.add_argument("--baseline", type=Path, help="from `torchrl-envs evaluate random --json`")
    parser.add_argument("--out", type=Path, default=Path("curves.png"))
    args = parser.parse_args(argv)
    for run in args.runs:
        if not (run / "curve.csv").exists():
            parser.error(f"{run} has no curve.csv. Name a folder that was ppo.py's --out.")
    return plot_curves(args.runs, args.out, args.baseline and Evaluation.from_json(args.baseline))


if __name__ == "__main__":
    main()
