"""`torchrl-envs evaluate`."""

from __future__ import annotations

import argparse
import fnmatch
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext import _checks
from torchrl_envs_ext.cli._arguments import add_engine_argument, at_least
from torchrl_envs_ext.cli._table import print_table
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import Cast

_READY = ("random", catalogue.NOOP_BOT)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "checkpoints",
        nargs="+",
        metavar="CHECKPOINT",
        help="a file from save_policy, or `random`; each focal player is drawn from these",
    )
    add(
        "--scenarios",
        nargs="+",
        metavar="NAME",
        help="scenarios, substrates or patterns such as 'coins_*' (default: the checkpoint's "
        "substrate, and those of its scenarios whose bots are installed)",
    )
    add("--episodes", type=at_least(1), default=100, help="for each scenario (default: 100)")
    add("--seed", type=at_least(0), default=0, help="(default: 0)")
    add(
        "--role",
        nargs="+",
        action="append",
        metavar=("ROLE", "CHECKPOINT"),
        help="a role, and the checkpoints that may play it (default: all); may be repeated",
    )
    add("--background", nargs="+", metavar="CHECKPOINT", help="replace the scenarios' bots")
    add("--deterministic", action="store_true", help="take the most likely action")
    add("--max-steps", type=at_least(1), metavar="N", help="cut episodes short, for a trial")
    add_engine_argument(parser)
    add("--num-workers", type=at_least(0), metavar="N", help="(default: the usable cores)")
    add("--baselines", type=Path, metavar="FILE", help="DeepMind's results, to normalise by")
    add("--csv", type=Path, metavar="FILE", help="write one row for each episode")
    add("--json", type=Path, metavar="FILE", help="write the settings, summary and episodes")
    add("--plot", type=Path, metavar="FILE", help="draw the results: .png, .svg or .pdf")


def run(args: argparse.Namespace) -> None:
    _check_outputs(args)
    population = _population(args.checkpoints)
    names = _matching(args.scenarios) if args.scenarios else _usual(population, args.background)
    result = torchrl_envs_ext.evaluate(
        population,
        names,
        episodes=args.episodes,
        seed=args.seed,
        names_by_role=args.role and _names_by_role(args.role, population, names),
        background=args.background and _population(args.background),
        baselines=args.baselines,
        deterministic=args.deterministic,
        max_steps=args.max_steps,
        engine=args.engine or "auto",
        num_workers=args.num_workers,
    )
    failures = []
    for path, write in (
        (args.csv, result.to_csv),
        (args.json, result.to_json),
        (args.plot, result.plot),
    ):
        try:
            if path:
                write(path)
        except Exception as error:  # The other outputs may still be written.
            failures.append(f"Could not write {path}: {error}.")
    _print(result.summary())
    if args.baselines:
        print()
        _print(result.scores())
    if failures:
        raise OSError(" ".join(failures))


def _check_outputs(args: argparse.Namespace) -> None:
    """Fails before the episodes are played, and not after."""
    if args.plot:
        _checks.one_of("--plot file type", args.plot.suffix.lower(), (".png", ".svg", ".pdf"))
        _checks.require("matplotlib", "evaluate")
    policies = [
        name for name in (*args.checkpoints, *(args.background or ())) if name not in _READY
    ]
    taken = {Path(name).resolve() for name in filter(None, (*policies, args.baselines))}
    for path in filter(None, (args.csv, args.json, args.plot)):
        if path.resolve() in taken and not path.is_char_device() and not path.is_fifo():
            raise ValueError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OSError(f"Cannot write the file {path}. Choose another.")


def _population(given: Sequence[str]) -> dict[str, Any]:
    return {name: name if name in _READY else torchrl_envs_ext.load_policy(name) for name in given}


def _names_by_role(
    given: Sequence[Sequence[str]], names: Mapping[str, Any], scenarios: Sequence[str]
) -> dict[str, list[str]]:
    from torchrl_envs_ext.evaluation.run import focal_roles  # It imports torch.

    roles = {role: list(names) for role in focal_roles(scenarios)}
    return roles | {role: members for role, *members in given}


def _matching(patterns: Sequence[str]) -> list[str]:
    known = [*substrates.substrates(), *catalogue.scenarios()]
    # A pattern that matches nothing goes on, to be refused with the nearest names.
    return [name for pattern in patterns for name in fnmatch.filter(known, pattern) or [pattern]]


def _usual(population: Mapping[str, Any], own_bots: object) -> list[str]:
    trained = {p.network.config["substrate"] for p in population.values() if not isinstance(p, str)}
    if len(trained) != 1 or None in trained:
        raise ValueError("The checkpoints do not name one stock substrate. Pass --scenarios.")
    names, skipped, reason = [*trained], [], None
    for name in catalogue.scenarios(*trained):
        try:
            if not own_bots:
                Cast.of(catalogue.get_config(name)).background()
            names.append(name)
        except (FileNotFoundError, ImportError) as error:
            skipped.append(name)
            reason = reason or error
    if skipped:
        print(f"Not evaluated: {', '.join(skipped)}. {reason}", file=sys.stderr)
    return names


def _print(table: Any) -> None:
    rows = (
        [("-" if v != v else f"{v:.3f}") if isinstance(v, float) else v for v in row]
        for row in table.itertuples()
    )
    print_table([table.index.name, *table.columns], rows)
