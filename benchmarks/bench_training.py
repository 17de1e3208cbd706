"""Measures `train` against TorchRL's own PPO, as examples/ppo.py runs it.

Both have one thread, the same env and collector, and their own default settings. `train` also runs
with the example's two passes over a batch. The time is the CPU time of collecting and learning
after the first batch, as each writes it in its curve.csv.
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
from pathlib import Path

import pandas
from timing import table

from torchrl_envs_ext import evaluate, load_policy, train
from torchrl_envs_ext._tables import mean_and_interval

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
import ppo

PEER = "TorchRL's PPO"
SUBSTRATES = ["collaborative_cooking__cramped", "coop_mining", "commons_harvest__open"]


def example(substrate, out, frames, seed):
    flags = f"--substrate {substrate} --frames {frames} --seed {seed} --video-steps 0"
    with contextlib.redirect_stdout(io.StringIO()):
        ppo.main(["--out", out, *flags.split()])


def ours(**settings):
    return lambda substrate, out, frames, seed: train(
        substrate, out, frames=frames, seed=seed, video_steps=0, progress=False, **settings
    )


TRAINERS = {PEER: example, "`train`": ours(), "`train --epochs 2`": ours(epochs=2)}


def measure(name, substrate, frames, seed):
    """Returns the frames a CPU-second, and the policy."""
    with tempfile.TemporaryDirectory() as out:
        TRAINERS[name](substrate, out, frames, seed)
        curve = pandas.read_csv(Path(out, "curve.csv"))
        timed = curve.iloc[-1] - curve.iloc[0]
        return timed["frames"] / timed["cpu_seconds"], load_policy(Path(out, "checkpoint.pt"))


def compare_speeds(substrates):
    """Each cell is the median of three runs, which alternate between the trainers."""
    header = f"{PEER}: frames a CPU-second", "`train`", "Ratio", "`--epochs 2`", "Ratio"
    with table("Substrate", *header) as row:
        for substrate in substrates:
            runs = [
                [measure(n, substrate, 2560 if n == PEER else 12_288, seed)[0] for n in TRAINERS]
                for seed in range(3)
            ]
            peer, one, two = (float(statistics.median(each)) for each in zip(*runs, strict=True))
            row(substrate, f"{peer:,.0f}", f"{one:,.0f}", one / peer, f"{two:,.0f}", two / peer)


def compare_returns(substrates, frames, seeds):
    def score(policy, substrate):
        options = {"episodes": 100, "seed": 1000, "num_workers": 0, "progress": False}
        return evaluate(policy, substrate, **options).episodes["focal_per_capita_return"].mean()

    with table("Substrate", "Trainer", "Mean return (95%, over the seeds)", "Median") as row:
        for substrate in substrates:
            row(substrate, "`random`", f"{score('random', substrate):.1f}", "")
            for name in TRAINERS:
                policies = (measure(name, substrate, frames, seed)[1] for seed in range(seeds))
                returns = pandas.Series([score(policy, substrate) for policy in policies])
                mean, low, high = mean_and_interval("mean", returns, 0.95).values()
                interval = f"{mean:.1f} ({low:.1f} to {high:.1f})"
                row(substrate, name, interval, f"{returns.median():.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("substrates", nargs="*", default=SUBSTRATES)
    add("--returns", type=int, metavar="FRAMES", help="compare the returns after so many frames")
    add("--seeds", type=int, default=10, help="for --returns, which vary much with the seed")
    args = parser.parse_args()
    if args.returns:
        compare_returns(args.substrates, args.returns, args.seeds)
    else:
        compare_speeds(args.substrates)


if __name__ == "__main__":
    main()
