"""Holds this checkout's trainer to another's: frames a CPU-second, and what it learns from a frame.

The other checkout must have its engine built.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
from matplotlib.figure import Figure
from timing import table

GAMES = ["collaborative_cooking__cramped", "commons_harvest__open", "clean_up", "territory__open"]
KINDS = {
    "plain": {},
    "lstm": {"lstm": True},
    "population": {"population": 7},
    "pixels": {"observations": "rgb"},
}
LEARNED = [*((game, "plain") for game in GAMES), (GAMES[3], "lstm"), (GAMES[3], "population")]
LEARNED += [(GAMES[0], "pixels")]
SERVER = """
import json, sys
from torchrl_envs_ext import train
for line in sys.stdin:
    print(train(**json.loads(line), video_steps=0, progress=False).curve.to_json(), flush=True)
"""


class Checkout:
    def __init__(self, path):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        variables = os.environ | {"PYTHONPATH": str(path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", SERVER], env=variables, **pipes
        )

    def curve(self, game, kind, frames, seed):
        with tempfile.TemporaryDirectory() as out:
            job = {"substrate": game, "out": out, "frames": frames, "seed": seed, **KINDS[kind]}
            print(json.dumps(job), file=self._process.stdin, flush=True)
            return pandas.DataFrame(json.loads(self._process.stdout.readline()))


def speed(checkouts, args):
    """They take turns. The first two batches are left out, and a cell is the seeds' median."""

    def rate(checkout, game, kind, seed):
        batches = 5 if kind == "pixels" and checkout is checkouts[0] else 16
        curve = checkout.curve(game, kind, 1024 * batches, seed)
        timed = curve.iloc[-1] - curve.iloc[1]
        return timed["frames"] / timed["cpu_seconds"]

    for kind in KINDS:
        with table(kind, "Theirs", "Ours", "Ratio") as row:
            for game in GAMES:
                runs = [[rate(each, game, kind, seed) for each in checkouts] for seed in args.seeds]
                theirs, ours = map(statistics.median, zip(*runs, strict=True))
                row(game, f"{theirs:,.0f}", f"{ours:,.0f}", float(ours / theirs))


def learning(checkouts, args):
    def rewards(checkout):
        return {
            case: pandas.concat(
                [
                    checkout.curve(*case, args.frames, s).set_index("frames")["reward_per_1000"]
                    for s in args.seeds
                ],
                axis=1,
            )
            for case in LEARNED
        }

    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(rewards, checkouts))
    figure = Figure((13, 5.5), layout="constrained")
    with table("Reward in 1,000 steps, in the last quarter", "Theirs", "Ours") as row:
        for index, case in enumerate(LEARNED, 1):
            axes = figure.add_subplot(
                2, 4, index, title=" ".join(case).replace("collaborative_", "")
            )
            for curves, colour, name in zip(found, ("C1", "C0"), args.labels, strict=True):
                smooth = curves[case].rolling(32, min_periods=8).mean()
                axes.plot(smooth, color=colour, lw=1)[0].set_label(name)
            ends = (each[case].iloc[-len(each[case]) // 4 :].mean() for each in found)
            row(" ".join(case), *(", ".join(f"{x:.1f}" for x in end) for end in ends))
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right")
    figure.supxlabel("Frames; a line for each seed")
    figure.supylabel("A player's reward in 1,000 steps")
    figure.savefig(args.plot, dpi=70)


def main():
    parts = {part.__name__: part for part in (speed, learning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--frames", type=int, default=150_000, help="for `learning`")
    parser.add_argument("--plot", default="learning.png")
    parser.add_argument("--labels", nargs=2, default=["theirs", "ours"])
    args = parser.parse_args()
    checkouts = [Checkout(path) for path in (args.other, Path(__file__).resolve().parents[1])]
    for part in args.parts:
        parts[part](checkouts, args)


if __name__ == "__main__":
    main()
