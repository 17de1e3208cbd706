"""`torchrl-envs compare`."""

from __future__ import annotations

import argparse
from pathlib import Path

import torchrl_envs_ext
from torchrl_envs_ext.cli import _evaluating


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a run's folder, or a folder of runs")
    add(
        "--metrics",
        nargs="+",
        default=["reward_per_1000"],
        metavar="NAME",
        help="columns of curve.csv or measures.csv (default: reward_per_1000)",
    )
    add("--csv", type=Path, metavar="FILE", help="write the table")
    add(
        "--plot",
        type=Path,
        default=Path("comparison.png"),
        metavar="FILE",
        help="the curves: .png, .svg or .pdf (default: comparison.png)",
    )


def run(args: argparse.Namespace) -> None:
    _evaluating.check_outputs(args, [])
    result = torchrl_envs_ext.compare(args.folders, args.metrics)
    with _evaluating.writing(args, result):
        _evaluating.show(result.summary())
    print(f"The curves are in {args.plot}.")
