"""`torchrl-envs schelling`."""

from __future__ import annotations

import argparse

import torchrl_envs_ext
from torchrl_envs_ext.cli import _evaluating


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("substrate", metavar="SUBSTRATE", help="from `torchrl-envs list meltingpot`")
    add("--cooperators", nargs="+", required=True, metavar="POLICY", help=_evaluating.PLAYERS)
    add("--defectors", nargs="+", required=True, metavar="POLICY", help="likewise")
    _evaluating.add_arguments(parser, "number of cooperators")


def run(args: argparse.Namespace) -> None:
    _evaluating.check_outputs(args, [*args.cooperators, *args.defectors])
    game, playing = _evaluating.options(args)
    cooperators, defectors = _evaluating.populations(args, args.cooperators, args.defectors)
    result = torchrl_envs_ext.schelling(cooperators, defectors, args.substrate, **playing, **game)
    _evaluating.say_inherited(args.substrate, result.settings, game)
    with _evaluating.writing(args, result):
        _evaluating.show(result.summary())
        print()
        _evaluating.show(result.conditions())
        print(f"\nThese episodes show {'a' if result.is_dilemma() else 'no'} social dilemma.")
