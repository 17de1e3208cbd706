"""`torchrl-envs schelling`."""

from __future__ import annotations

import argparse

import torchrl_envs_ext
from torchrl_envs_ext.cli import _judging


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("substrate", metavar="SUBSTRATE", help="from `torchrl-envs list meltingpot`")
    add("--cooperators", nargs="+", required=True, metavar="POLICY", help=_judging.PLAYERS)
    add("--defectors", nargs="+", required=True, metavar="POLICY", help="likewise")
    _judging.add_arguments(parser, "number of cooperators")


def run(args: argparse.Namespace) -> None:
    _judging.check_outputs(args, [*args.cooperators, *args.defectors])
    result = torchrl_envs_ext.schelling(
        _judging.population(args.cooperators),
        _judging.population(args.defectors),
        args.substrate,
        **_judging.play_options(args),
        **_judging.game_options(args),
    )
    with _judging.writing(args, result):
        _judging.show(result.summary())
        print()
        _judging.show(result.conditions())
        print(f"\nThese episodes show {'a' if result.is_dilemma() else 'no'} social dilemma.")
