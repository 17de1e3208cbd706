"""Measures `train` against the PPO example of release 0.1.0, which must be in the folder --release.

All have one thread, and learn from the same number of frames. `train` runs with its defaults, and
with the example's two passes over a batch. The time is the CPU time of collecting and learning, as
each writes it in its curve.csv.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas
from timing import table

from torchrl_envs_ext import evaluate, load_policy
from torchrl_envs_ext._tables import mean_and_interval

PROJECT = Path(__file__).resolve().parents[1]
TRAIN = ["-m", "torchrl_envs_ext", "train"]


def measure(package, program, seed, args):
    """Returns the frames a CPU-second, and the return."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        flags = ["--out", out, "--frames", args.frames, "--seed", seed, "--video-steps", 0]
        command = [sys.executable, *map(str, (*program, args.substrate, *flags))]
        variables = {**os.environ, "PYTHONPATH": str(package)}
        subprocess.run(command, cwd=package, env=variables, stdout=subprocess.DEVNULL, check=True)
        last = pandas.read_csv(out / "curve.csv").iloc[-1]
        return last["frames"] / last["cpu_seconds"], score(load_policy(out / "checkpoint.pt"), args)


def score(policy, args):
    options = {"episodes": args.episodes, "seed": 1000, "num_workers": 0, "progress": False}
    return evaluate(policy, args.substrate, **options).episodes["focal_per_capita_return"].mean()


def summarise(runs):
    header = "Trainer", "Frames a CPU-second", "Ratio", "Mean return (95%)", "Median", "Range"
    peer = statistics.geometric_mean(speed for speed, _ in runs["Example"])
    with table(*header) as row:
        for name, results in runs.items():
            speeds, returns = zip(*results, strict=True)
            speed = statistics.geometric_mean(speeds)
            mean, low, high = mean_and_interval("mean", pandas.Series(returns), 0.95).values()
            row(
                name,
                f"{speed:,.0f}",
                f"{speed / peer:.1f}x",
                f"{mean:.1f} ({low:.1f} to {high:.1f})",
                f"{statistics.median(returns):.1f}",
                f"{min(returns):.1f} to {max(returns):.1f}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--release", type=Path, required=True, help="from: git worktree add FOLDER f3adb16")
    add("--substrate", default="coop_mining")
    add("--frames", type=int, default=40_960)
    add("--seeds", type=int, nargs="+", default=range(10), help="returns vary much with the seed")
    add("--episodes", type=int, default=100)
    args = parser.parse_args()
    if not (args.release / "examples/ppo.py").is_file():
        parser.error("--release must name a checkout of a release")
    trainers = {
        "Example": (args.release.resolve(), ["examples/ppo.py", "--substrate"]),
        "`train`": (PROJECT, TRAIN),
        "`train --epochs 2`": (PROJECT, [*TRAIN, "--epochs", 2]),
    }
    print(f"Random play returns {score('random', args):.1f}.")
    runs = {name: [] for name in trainers}
    with table("Seed", *(f"{name}: frames/s, return" for name in trainers)) as row:
        for seed in args.seeds:
            for name, trainer in trainers.items():
                runs[name].append(measure(*trainer, seed, args))
            row(seed, *("{:,.0f}, {:.1f}".format(*results[-1]) for results in runs.values()))
    summarise(runs)


if __name__ == "__main__":
    main()
