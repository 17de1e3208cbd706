"""`torchrl-envs list`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext._cache import FetchError
from torchrl_envs_ext.cli import simulators
from torchrl_envs_ext.cli._table import print_table

_JSON_ONLY = ("simulator", "default_roles")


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
        families = _usable_families()
    elif args.name in simulators.SIMULATORS:
        families = [simulators.games(args.name)]
    else:
        families = [[simulators.find(args.name)]]
    tables = [[game.describe() for game in games] for games in families]
    if args.json:
        print(json.dumps([facts for table in tables for facts in table], indent=2))
    else:
        for table in tables:
            header = [key for key in {"name": None, **table[0]} if key not in _JSON_ONLY]
            print_table(header, ([_cell(key, row.get(key)) for key in header] for row in table))
            print()
    return 0 if tables else 2


def _usable_families() -> list[list[simulators.Game]]:
    families = []
    for simulator in simulators.SIMULATORS:
        try:
            families.append(simulators.games(simulator))
        except (ImportError, FetchError) as error:
            print(f"Not listed: {simulator}. {error}", file=sys.stderr)
    return families


def _cell(key: str, value: Any) -> str:
    if not isinstance(value, Mapping | list | tuple):
        return str(value)
    return str(len(value)) if key == "actions" else ", ".join(map(str, value))
