"""Draws the learning curves of runs of ppo.py in one picture.

python examples/learning_curves.py runs/seed0 runs/seed1 --baseline random.json --out curves.png
"""

import argparse
import contextlib
from pathlib import Path

import pandas
from matplotlib.figure import Figure

from torchrl_envs_ext import Evaluation

SMOOTHING = 10


@contextlib.contextmanager
def replacing(path):
    """Yields a path to write in its place, so that a full disk does not cost the earlier file."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_curve(run, rows):
    with replacing(run / "curve.csv") as partial:
        pandas.DataFrame(rows).to_csv(partial, index=False)


def plot_curves(runs, path, baseline=None):
    """Draws each run's curve.csv, and a level line for each scenario of an `Evaluation`."""
    figure = Figure((7, 4), layout="constrained")
    axes, names = figure.subplots(), {}
    for run in runs:
        curve = pandas.read_csv(run / "curve.csv", index_col="frames")["reward_per_1000"]
        (line,) = axes.plot(curve.rolling(SMOOTHING, min_periods=1).mean())
        names[line] = run.name
        axes.plot(curve, ".", color=line.get_color(), alpha=0.25, markersize=4)
    if baseline is not None:
        players = ", ".join(baseline.settings["focal"])
        for name, played in baseline.episodes.groupby("scenario"):
            rate = 1000 * played["focal_per_capita_return"].sum() / played["steps"].sum()
            names[axes.axhline(rate, color="0.3", linestyle="--")] = f"{players} on {name}"
    axes.set_xlabel(f"Frames (dots: batches; lines: the mean of the last {SMOOTHING})")
    axes.set_ylabel("A player's reward in 1,000 steps")
    # Set afterwards: Matplotlib drops a label that starts with _, and takes $ for mathematics.
    legend = axes.legend(list(names), ["name"] * len(names))
    for text, name in zip(legend.get_texts(), names.values(), strict=True):
        text.set(text=name, parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120, format=path.suffix[1:] or "png")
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
