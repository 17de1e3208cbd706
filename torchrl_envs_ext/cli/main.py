"""Parses the command line, and turns the user's mistakes into one line."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from torchrl_envs_ext import __version__, _checks
from torchrl_envs_ext._cache import FetchError
from torchrl_envs_ext.meltingpot.rules.library import CompileError

__all__ = ["main"]

# Each names a module of this folder with `configure(parser)` and `run(args)`, which may return
# an exit status. Such a module imports torch only inside `run`, so that --help answers at once.
_COMMANDS = {
    "list": "list the environments, with their players, actions and observations",
    "describe": "show a Melting Pot game's map, its legend, and all that can be overridden",
    "new": "write a small game of your own into a folder, to start from",
    "play": "play a Melting Pot game in a window, with the keyboard",
    "rollout": "play random actions through a Collector; print steps/s and returns",
    "replay": "play a saved Melting Pot episode again, and film it",
    "check": "run the conformance suite on an environment",
    "bench": "measure an environment on this machine, beside TorchRL's own wrapper",
    "drive": "run a MetaDrive benchmark suite with the rule-based driver; print its report",
    "train": "train a Melting Pot game's players with PPO",
    "compare": "plot and tabulate runs of train, as means over their seeds",
    "evaluate": "play checkpoints in Melting Pot's scenarios, and summarise their returns",
    "benchmark": "train on every substrate, score against DeepMind's bots, and write a report",
    "cross-play": "play each policy beside each other one, and tabulate their returns",
    "schelling": "test whether a game is a social dilemma, from cooperators and defectors",
    "doctor": "show what is installed, what is missing, and the command that mends it",
    "fetch": "download Melting Pot's files ahead of time",
}

_USER_ERRORS = (ValueError, ImportError, MemoryError, OSError, FetchError)


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchrl-envs", description="Research simulators for TorchRL."
    )
    parser.add_argument("--version", action="version", version=f"torchrl_envs_ext {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        if name == chosen:
            module = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
            module.configure(command)
            command.add_argument(
                "--traceback", action="store_true", help="show an error's whole traceback"
            )
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    args = argparse.Namespace(traceback=False)
    try:
        chosen = None
        if argv and not argv[0].startswith("-"):
            chosen = _checks.one_of("command", argv[0], _COMMANDS)
        parser = _parser(chosen)
        parser.parse_args(argv, args)
        if chosen is None:
            parser.print_help()
            return 0
        status = args.run(args) or 0
        sys.stdout.flush()  # A closed pipe shows here, and not while Python exits.
        return status
    except BrokenPipeError:  # As in `torchrl-envs list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("torchrl-envs: interrupted.", file=sys.stderr)
        return 130
    except _USER_ERRORS as error:
        if args.traceback:
            raise
        words = [error] if isinstance(error, CompileError) else str(error).split()
        print("torchrl-envs: error:", *words, file=sys.stderr)
        return 2
