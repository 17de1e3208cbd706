"""`torchrl-envs evaluate`."""

from __future__ import annotations

import argparse
import fnmatch
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext.cli import _judging
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import ScenarioSpec

_Members = Mapping[str, Mapping[str, Any]]
"""For each checkpoint, its policies, by the names that `evaluate` gives them."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "checkpoints",
        nargs="+",
        metavar="CHECKPOINT",
        help=f"{_judging.PLAYERS}; each focal player is drawn from these",
    )
    add(
        "--scenarios",
        nargs="+",
        metavar="NAME",
        help="scenarios, substrates or patterns such as 'coins_*' (default: the checkpoint's "
        "substrate, and those of its scenarios whose bots are installed)",
    )
    add(
        "--role",
        nargs="+",
        action="append",
        metavar=("ROLE", "CHECKPOINT"),
        help="a role, and the checkpoints that may play it (default: all); may be repeated",
    )
    add("--background", nargs="+", metavar="CHECKPOINT", help="fill the places that are not focal")
    _judging.add_arguments(parser, "scenario")
    add("--baselines", type=Path, metavar="FILE", help="DeepMind's results, to normalise by")
    add("--json", type=Path, metavar="FILE", help="write the settings, summary and episodes")


def run(args: argparse.Namespace) -> None:
    _judging.check_outputs(args, [*args.checkpoints, *(args.background or ())])
    population, game = _judging.population(args.checkpoints), _judging.game_options(args)
    members = {
        name: {f"{name}/{n}": p for n, p in each.items()}
        if isinstance(each, Mapping)
        else {name: each}
        for name, each in population.items()
    }
    names = _matching(args.scenarios) if args.scenarios else _usual(members, args.background, game)
    result = torchrl_envs_ext.evaluate(
        population,
        names,
        names_by_role=args.role and _names_by_role(args.role, members, names, game),
        background=args.background and _judging.population(args.background),
        baselines=args.baselines,
        **_judging.play_options(args),
        **game,
    )
    with _judging.writing(args, result):
        _judging.show(result.summary())
        if args.baselines:
            print()
            _judging.show(result.scores())


def _names_by_role(
    given: Sequence[Sequence[str]],
    members: _Members,
    scenarios: Sequence[str],
    game: Mapping[str, Any],
) -> dict[str, list[str]]:
    from torchrl_envs_ext.evaluation.games import read_games  # It imports torch.

    listed = {role: names for role, *names in given}
    focal = {
        r for each in read_games(scenarios, game).values() for r in each.cast.side(True).values()
    }

    def playing(role: str, name: str) -> list[str]:
        """A checkpoint stands for its members that know the role, or if the user insists, all."""
        own = members.get(name, {name: None})
        fitting = [
            n for n, policy in own.items() if role in (getattr(policy, "roles", None) or [role])
        ]
        return fitting or list(own) * (role in listed)

    roles = {role: list(members) for role in sorted(focal)} | listed
    return {
        role: [n for name in names for n in playing(role, name)] for role, names in roles.items()
    }


def _matching(patterns: Sequence[str]) -> list[str]:
    known = [*substrates.substrates(), *catalogue.scenarios()]
    # A pattern that matches nothing goes on, to be refused with the nearest names.
    return [name for pattern in patterns for name in fnmatch.filter(known, pattern) or [pattern]]


def _usual(members: _Members, own_bots: object, game: Mapping[str, Any]) -> list[str]:
    policies = [policy for each in members.values() for policy in each.values()]
    trained = {p.network.config["substrate"] for p in policies if not isinstance(p, str)}
    if len(trained) != 1 or None in trained:
        raise ValueError("The checkpoints do not name one stock substrate. Pass --scenarios.")
    names, skipped, reason = [*trained], [], None
    for name in () if game else catalogue.scenarios(*trained):
        try:
            if not own_bots:
                ScenarioSpec.of(catalogue.get_config(name)).background()
            names.append(name)
        except (FileNotFoundError, ImportError) as error:
            skipped.append(name)
            reason = reason or error
    if skipped:
        print(f"Not evaluated: {', '.join(skipped)}. {reason}", file=sys.stderr)
    return names
