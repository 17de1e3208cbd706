"""Measures `evaluate` against a release, whose package must be in the folder --release.

Each plays whole episodes on one core, timed in CPU seconds. The release plays one episode after
another, so its first few give its speed. Their results must equal ours.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from bench_engine import in_new_process
from timing import table

from torchrl_envs_ext import MeltingpotEnv, PlayerPolicy, save_policy
from torchrl_envs_ext.meltingpot.scenarios import catalogue

# Each policy's pictures, and whether it is wrapped, which makes it a policy like any other.
POLICIES = {"tiles": ("tiles", False), "pixels": ("rgb", False), "wrapped": ("tiles", True)}


def compare(args, checkpoint, wrapped):
    """Returns the episodes a second of the release, and ours."""
    options = {"checkpoint": str(checkpoint), "wrapped": wrapped, "scenarios": args.scenario}
    options |= {"max_steps": args.max_steps, "num_workers": None if args.all_cores else 0}
    few = args.episodes if args.all_cores else min(args.release_episodes, args.episodes)
    theirs, their_steps, their_returns = in_new_process(
        "evaluation", json.dumps(options | {"episodes": few}), args.release
    )
    ours, steps, returns = in_new_process(
        "evaluation", json.dumps(options | {"episodes": args.episodes})
    )
    assert (steps[:few], returns[:few]) == (their_steps, their_returns), "The results differ."
    theirs *= sum(steps) / sum(their_steps)  # Episodes differ in length.
    return args.episodes / theirs, args.episodes / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--release", type=Path, required=True, help="from: git worktree add FOLDER f3adb16")
    add("--policies", nargs="+", choices=POLICIES, default=["tiles", "pixels"])
    add("--scenario", default="territory__open_2")
    add("--episodes", type=int, default=100)
    add("--release-episodes", type=int, default=3)
    add("--max-steps", type=int)
    add("--all-cores", action="store_true", help="by the clock; the release plays every episode")
    args = parser.parse_args()
    if not (args.release / "torchrl_envs_ext").is_dir():
        parser.error("--release must name a checkout of a release")
    substrate = catalogue.get_config(args.scenario).substrate
    header = "`PlayerPolicy`", "Release (episodes/s)", "Now (episodes/s)", "Ratio"
    with tempfile.TemporaryDirectory() as folder, table(*header) as row:
        for name in args.policies:
            (observations, wrapped), checkpoint = POLICIES[name], Path(folder, f"{name}.pt")
            torch.manual_seed(0)
            with MeltingpotEnv(substrate, observations=observations, permitted_only=True) as env:
                save_policy(checkpoint, PlayerPolicy(env))
            theirs, ours = compare(args, checkpoint, wrapped)
            row(name, f"{theirs:.2f}", f"{ours:.2f}", ours / theirs)


if __name__ == "__main__":
    main()
