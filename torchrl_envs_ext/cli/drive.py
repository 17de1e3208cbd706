"""`torchrl-envs drive`."""

from __future__ import annotations

import argparse
import contextlib

from torchrl_envs_ext.cli import _arguments
from torchrl_envs_ext.driving.benchmark.catalogue import GROUPS
from torchrl_envs_ext.driving.benchmark.suite import BenchmarkSuite, expand


def configure(parser: argparse.ArgumentParser) -> None:
    count = _arguments.at_least(1)
    parser.add_argument(
        "suites",
        nargs="+",
        metavar="SUITE",
        help=f"{', '.join(GROUPS['MetaDrive'])}, or MetaDrive for them all",
    )
    parser.add_argument(
        "--episodes", type=count, metavar="N", help="drive only the first N of each suite"
    )
    parser.add_argument(
        "--time-limit", type=count, default=1000, metavar="STEPS", help="(default: 1000)"
    )
    parser.add_argument(
        "--num-envs", type=count, default=1, metavar="N", help="drive N at once (default: 1)"
    )
    parser.add_argument("--replay-dir", metavar="DIR", help="save a GIF of each episode here")


def run(args: argparse.Namespace) -> None:
    names = [name for given in args.suites for name in expand(given)]
    for name in names:
        if name not in GROUPS["MetaDrive"]:
            raise ValueError(
                f"{name} is a CARLA suite, and this command drives only MetaDrive's: "
                f"{', '.join(GROUPS['MetaDrive'])}. Give your CARLA env to BenchmarkEnvWrapper."
            )
    suite = BenchmarkSuite.load(BenchmarkSuite.load(name)[: args.episodes] for name in names)

    from torchrl_envs_ext import BenchmarkEnvWrapper, MetaDriveEnv

    base = MetaDriveEnv(
        seed=0,
        num_envs=min(args.num_envs, len(suite)),
        time_limit=args.time_limit,
        replay_dir=args.replay_dir,
    )
    with contextlib.closing(BenchmarkEnvWrapper(base, suite)) as env:
        try:
            report = env.evaluate(env.rule_based_policy, progress=True)
        except BaseException:
            if env.report().episodes:  # A failure, or Ctrl-C, must not lose those that finished.
                print(env.report())
            raise
        print(report)
