"""`torchrl-envs cross-play`."""

from __future__ import annotations

import argparse

import torchrl_envs_ext
from torchrl_envs_ext.cli import _evaluating


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("substrate", metavar="SUBSTRATE", help="from `torchrl-envs list meltingpot`")
    add("policies", nargs="+", metavar="POLICY", help=_evaluating.PLAYERS)
    add("--partners", nargs="+", metavar="POLICY", help="(default: the policies)")
    _evaluating.add_arguments(parser, "pairing")


def run(args: argparse.Namespace) -> None:
    _evaluating.check_outputs(args, [*args.policies, *(args.partners or ())])
    game, playing = _evaluating.options(args)
    policies, partners = _evaluating.populations(args, args.policies, args.partners)
    result = torchrl_envs_ext.cross_play(
        policies, args.substrate, partners=partners, **playing, **game
    )
    _evaluating.say_inherited(args.substrate, result.settings, game)
    with _evaluating.writing(args, result):
        _evaluating.show(result.summary())
