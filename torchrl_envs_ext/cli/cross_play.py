"""`torchrl-envs cross-play`."""

from __future__ import annotations

import argparse

import torchrl_envs_ext
from torchrl_envs_ext.cli import _judging


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("substrate", metavar="SUBSTRATE", help="from `torchrl-envs list meltingpot`")
    add("policies", nargs="+", metavar="POLICY", help=_judging.PLAYERS)
    add("--partners", nargs="+", metavar="POLICY", help="(default: the policies)")
    _judging.add_arguments(parser, "pairing")


def run(args: argparse.Namespace) -> None:
    _judging.check_outputs(args, [*args.policies, *(args.partners or ())])
    result = torchrl_envs_ext.cross_play(
        _judging.population(args.policies),
        args.substrate,
        partners=args.partners and _judging.population(args.partners),
        **_judging.play_options(args),
        **_judging.game_options(args),
    )
    with _judging.writing(args, result):
        _judging.show(result.summary())
