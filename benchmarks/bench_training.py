"""Measures `train` against TorchRL's own PPO, as examples/ppo.py runs it, and against PufferLib's.

All have one thread, the same engine, and `train`'s default sizes. The time is the CPU time of
collecting and learning after the first batch.
"""

import argparse
import contextlib
import importlib.util
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas
from timing import table
from torchrl.envs import Transform

from torchrl_envs_ext import PPO, evaluate, load_policy, train
from torchrl_envs_ext._tables import mean_and_interval

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
import ppo

PEER = "TorchRL's PPO"
SUBSTRATES = [
    "collaborative_cooking__cramped",
    "commons_harvest__open",
    "clean_up",
    "territory__open",
]
SIZES = "--envs 32 --steps 32 --epochs 1 --minibatch 256"
KINDS = {
    "`lstm`": {"lstm": True},
    "`population=7`": {"population": 7},
    "Pixels": {"observations": "rgb"},
}
BATCH = 1024


def example(substrate, out, frames, seed):
    flags = f"--substrate {substrate} --frames {frames} --seed {seed} --video-steps 0 {SIZES}"
    with contextlib.redirect_stdout(io.StringIO()):
        ppo.main(["--out", out, *flags.split()])


def ours(**settings):
    return lambda substrate, out, frames, seed: train(
        substrate, out, frames=frames, seed=seed, video_steps=0, progress=False, **settings
    )


TRAINERS = {PEER: example, "`train`": ours()}


def measure(trainer, substrate, frames, seed=0, clock="cpu_seconds"):
    """Returns the frames a second, and the policy."""
    with tempfile.TemporaryDirectory() as out:
        trainer(substrate, out, frames, seed)
        curve = pandas.read_csv(Path(out, "curve.csv"))
        timed = curve.iloc[-1] - curve.iloc[0]
        return float(timed["frames"] / timed[clock]), load_policy(Path(out, "checkpoint.pt"))


def puffer(substrate):
    command = [sys.executable, Path(__file__).with_name("pufferlib_peer.py"), substrate]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def compare_speeds(substrates):
    peers = {PEER: lambda substrate: measure(example, substrate, 4 * BATCH)[0]}
    if importlib.util.find_spec("pufferlib"):
        peers["PufferLib"] = puffer
    else:
        print("PufferLib is left out: pip install pufferlib==3.0.0")
    columns = [column for peer in peers for column in (peer, "Ratio")]
    with table("Frames a CPU-second", "`train`", *columns, *KINDS) as row:
        for substrate in substrates:
            own, *others = (
                measure(ours(**kind), substrate, 30 * BATCH)[0] for kind in ({}, *KINDS.values())
            )
            rates = [peer(substrate) for peer in peers.values()]
            cells = [cell for rate in rates for cell in (f"{rate:,.0f}", own / rate)]
            row(substrate, f"{own:,.0f}", *cells, *(f"{rate:,.0f}" for rate in others))


def compare_processes(substrates, count):
    with table("Frames a second", "One process", f"{count} processes", "Ratio") as row:
        for substrate in substrates:
            one, many = (
                measure(ours(processes=n), substrate, 60 * n * BATCH, clock="seconds")[0]
                for n in (1, count)
            )
            row(substrate, f"{one:,.0f}", f"{many:,.0f}", many / one)


def compare_pieces(substrates):
    def pieces(reads):
        class Sharing(Transform):
            reads_pixels = reads

            def _step(self, data, following):
                own = following["agents", "reward"]
                return following.set(("agents", "reward"), own + own.mean(-2, keepdim=True))

        class Penalised(PPO):
            reads_pixels = reads

            def loss(self, minibatch):
                return super().loss(minibatch) + 1e-3 * minibatch["logits"].square().mean()

        return {"transform": Sharing}, {"algorithm": Penalised}

    columns = [c for own in ("Transform", "Algorithm") for c in (own, "Undrawn", "Ratio")]
    with table("Frames a CPU-second, from pixels", "No piece", *columns) as row:
        for substrate in substrates:

            def rate(options, substrate=substrate):
                return measure(ours(observations="rgb", **options), substrate, 30 * BATCH)[0]

            cells = [f"{rate({}):,.0f}"]
            for pair in zip(pieces(True), pieces(False), strict=True):
                drawn, undrawn = map(rate, pair)
                cells += [f"{drawn:,.0f}", f"{undrawn:,.0f}", undrawn / drawn]
            row(substrate, *cells)


def compare_returns(substrates, frames, seeds):
    def score(policy, substrate):
        options = {"episodes": 100, "seed": 1000, "num_workers": 0, "progress": False}
        return evaluate(policy, substrate, **options).episodes["focal_per_capita_return"].mean()

    with table("Substrate", "Trainer", "Mean return (95%, over the seeds)", "Median") as row:
        for substrate in substrates:
            row(substrate, "`random`", f"{score('random', substrate):.1f}", "")
            for name, trainer in TRAINERS.items():
                policies = (measure(trainer, substrate, frames, seed)[1] for seed in range(seeds))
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
    add("--processes", type=int, metavar="N", help="compare so many with one, in wall time")
    add("--pieces", action="store_true", help="compare a user's, with and without `reads_pixels`")
    args = parser.parse_args()
    if args.returns:
        compare_returns(args.substrates, args.returns, args.seeds)
    elif args.processes:
        compare_processes(args.substrates, args.processes)
    elif args.pieces:
        compare_pieces(args.substrates)
    else:
        compare_speeds(args.substrates)


if __name__ == "__main__":
    main()
