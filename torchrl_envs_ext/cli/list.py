"""`torchrl-envs list`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext._cache import FetchError
from torchrl_envs_ext.cli import simulators

_UNLISTED = ("name", "simulator", "default_roles")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help=f"only this environment, or this simulator ({', '.join(simulators.SIMULATORS)})",
    )
    parser.add_argument("--json", action="store_true", help="print every detail, as a JSON list")


def run(args: argparse.Namespace) -> int:
    if args.name is None:
        games = _usable_games()
    elif args.name in simulators.SIMULATORS:
        games = simulators.games(args.name)
    else:
        games = [simulators.find(args.name)]
    entries = [game.describe() for game in games]
    if args.json:
        print(json.dumps(entries, indent=2))
    else:
        for facts in entries:
            _print_entry(facts)
    return 0 if entries else 2


def _usable_games() -> list[simulators.Choice]:
    games = []
    for simulator in simulators.SIMULATORS:
        try:
            games += simulators.games(simulator)
        except (ImportError, FetchError) as error:
            print(f"Not listed: {simulator}. {error}", file=sys.stderr)
    return games


def _print_entry(facts: dict[str, Any]) -> None:
    print(facts["name"])
    for key, value in facts.items():
        if key not in _UNLISTED:
            many = isinstance(value, Mapping | list | tuple)
            print(f"  {key}: {', '.join(map(str, value)) if many else value}")
