"""Measures `train` against the PPO example of release 0.1.0, which must be in the folder --release.

Both have their defaults and one thread, and learn from the same number of frames. The time is the
CPU time of collecting and learning, as each writes it in its curve.csv.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas
from timing import table

from torchrl_envs_ext import evaluate, load_policy

PROJECT = Path(__file__).resolve().parents[1]


def measure(package, program, out, seed, args):
    """Returns the frames a CPU-second, and the return with its interval."""
    flags = ["--out", out, "--frames", args.frames, "--seed", seed, "--video-steps", 0]
    command = [sys.executable, *map(str, (*program, args.substrate, *flags))]
    variables = {**os.environ, "PYTHONPATH": str(package)}
    subprocess.run(command, cwd=package, env=variables, stdout=subprocess.DEVNULL, check=True)
    last = pandas.read_csv(out / "curve.csv").iloc[-1]
    played = score(load_policy(out / "checkpoint.pt"), args)
    return last["frames"] / last["cpu_seconds"], played


def score(policy, args):
    options = {"episodes": args.episodes, "seed": 1000, "num_workers": 0, "progress": False}
    row = evaluate(policy, args.substrate, **options).summary().iloc[0]
    return f"{row['focal_per_capita_return']:.1f} ({row['ci_low']:.1f} to {row['ci_high']:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--release", type=Path, required=True, help="from: git worktree add FOLDER f3adb16")
    add("--substrate", default="coop_mining")
    add("--frames", type=int, default=40_960)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--episodes", type=int, default=100)
    args = parser.parse_args()
    if not (args.release / "examples/ppo.py").is_file():
        parser.error("--release must name a checkout of a release")
    print("Random play returns", score("random", args))
    header = "Seed", "Example (frames/s)", "Its return", "`train` (frames/s)", "Its return", "Ratio"
    with tempfile.TemporaryDirectory() as folder, table(*header) as row:
        for seed in args.seeds:
            old = (
                args.release.resolve(),
                ["examples/ppo.py", "--substrate"],
                Path(folder, f"old{seed}"),
            )
            new = PROJECT, ["-m", "torchrl_envs_ext", "train"], Path(folder, f"new{seed}")
            (theirs, their_return), (ours, our_return) = (
                measure(*each, seed, args) for each in (old, new)
            )
            row(seed, f"{theirs:,.0f}", their_return, f"{ours:,.0f}", our_return, ours / theirs)


if __name__ == "__main__":
    main()
