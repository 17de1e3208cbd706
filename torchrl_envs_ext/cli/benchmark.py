"""`torchrl-envs benchmark`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import torchrl_envs_ext
from torchrl_envs_ext.benchmarking import recipe
from torchrl_envs_ext.cli import _arguments, _training
from torchrl_envs_ext.meltingpot import catalogue


def configure(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, _arguments.at_least(1)
    add("--out", type=Path, required=True, metavar="DIR", help="for the runs and the report")
    add(
        "--substrates",
        nargs="+",
        metavar="NAME",
        help="names, or patterns such as 'territory*' (default: all)",
    )
    budget = parser.add_mutually_exclusive_group().add_argument
    meaning = f"of training for each substrate and seed (default: {recipe.MINUTES:g})"
    budget("--minutes", type=float, metavar="N", help=meaning)
    budget("--frames", type=count, metavar="N", help="in place of --minutes, to repeat exactly")
    seed = _arguments.at_least(0)
    add("--seeds", type=seed, nargs="+", default=[0], metavar="SEED", help="(default: 0)")
    add("--episodes", type=count, default=100, help="for each scenario and seed (default: 100)")
    add("--baselines", type=Path, metavar="FILE", help="DeepMind's results, to normalise by")
    _training.add_machine_arguments(parser)
    _training.add_settings(
        parser.add_argument_group("settings of train, in place of the recipe's"),
        {
            **recipe.RECIPE.settings,
            "seed": None,
            "num_envs": f"as many as hold {recipe.RECIPE.players} players",
            "curiosity_frames": "a quarter of the run",
        },
    )


def run(args: argparse.Namespace) -> int:
    from torchrl_envs_ext.benchmarking.report import REPORT, as_markdown  # It imports torch.

    names = args.substrates and _arguments.matching(args.substrates, catalogue.substrates())
    given = {name: getattr(args, name) for name in ("seeds", "episodes", "baselines")}
    try:
        results = torchrl_envs_ext.benchmark(args.out, names, **given, **_training.options(args))
    except KeyboardInterrupt:
        print(f"Stopped. The same command goes on from what {args.out} holds.", file=sys.stderr)
        return 130
    print(as_markdown(results.substrates()))
    if results.has_scores:
        print(f"\n{as_markdown(results.summary())}")
    if results.left_out:
        print(f"\n{len(results.left_out)} scenarios were left out. {results.why_left_out}")
    print(f"\nThe report is {args.out / REPORT}.")
    return 0
