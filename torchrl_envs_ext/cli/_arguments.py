"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import ast
import fnmatch
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks

_VIDEO_DEFAULTS = {"fps": 10, "scale": 1, "player": None}


def at_least(minimum: int) -> Callable[[str], int]:
    """Returns an argparse type for integers from `minimum` up."""

    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, got {text}")
        return int(text)

    return integer


def matching(patterns: Sequence[str], known: Sequence[str]) -> list[str]:
    """A pattern that matches nothing goes on, to be refused with the nearest names."""
    return [name for pattern in patterns for name in fnmatch.filter(known, pattern) or [pattern]]


def key_and_value(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (equals and key.isidentifier()):
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, such as frame_skip=2; got {text!r}")
    if value in ("true", "false"):  # As text, "false" would count as true.
        return key, value == "true"
    try:
        return key, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key, value


def add_engine_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine", choices=("auto", "native", "lua"), help="Melting Pot's engine (default: auto)"
    )


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds NAME, --device, --engine, --map and --option."""
    parser.add_argument("name", metavar="NAME", help="an environment from `torchrl-envs list`")
    parser.add_argument("--device", help="where the tensors go, such as cuda:0")
    add_engine_argument(parser)
    add_game_arguments(parser, "an argument of the env's class, such as frame_skip=2")


def add_game_arguments(
    parser: Any, meaning: str = "a change to the game, such as num_players=4"
) -> None:
    """Adds --map and --option."""
    parser.add_argument(
        "--map", type=Path, metavar="FILE", help="a Melting Pot map, as text in UTF-8"
    )
    parser.add_argument(
        "-o",
        "--option",
        type=key_and_value,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"{meaning}; may be repeated",
    )


def game_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns what --map and --option gave."""
    pairs = list(args.option)
    if args.map is not None:
        try:
            pairs.append(("ascii_map", args.map.read_text("utf-8-sig")))
        except UnicodeError as error:
            raise ValueError(f"{args.map} is not text in UTF-8. Save it so. ({error})") from error
    options = dict(pairs)
    for key, value in pairs:
        if value != options[key]:
            raise ValueError(f"{key} is given twice. Leave one out.")
    return options


def add_batch_arguments(parser: argparse.ArgumentParser, num_envs_help: str) -> None:
    """Adds --num-envs, --num-workers and --num-threads."""
    parser.add_argument("--num-envs", type=at_least(1), metavar="N", help=num_envs_help)
    parser.add_argument(
        "--num-workers",
        type=at_least(0),
        metavar="N",
        help="worker processes (default: none on the native engine, else the usable cores)",
    )
    parser.add_argument(
        "--num-threads",
        type=at_least(1),
        metavar="N",
        help="threads of the native engine (default: the usable cores)",
    )


def add_video_arguments(parser: argparse.ArgumentParser, video_help: str) -> None:
    """Adds --video, --fps and --scale."""
    count = at_least(1)
    parser.add_argument("--video", metavar="FILE", help=f"{video_help}, as .gif or .mp4")
    parser.add_argument("--fps", type=count, help="of the video (default: %(default)s)")
    parser.add_argument("--scale", type=count, help="enlarge the video (default: %(default)s)")
    parser.set_defaults(**_VIDEO_DEFAULTS)


def _ignored(what: str, why: str) -> None:
    print(f"torchrl-envs: {what} has no effect {why}.", file=sys.stderr)


def video_path(args: argparse.Namespace) -> Path | None:
    """Returns the file to film to, if there is one, and it can be written."""
    from torchrl_envs_ext.video import check_video_path

    if args.video is not None:
        return check_video_path(args.video)
    for name, default in _VIDEO_DEFAULTS.items():
        if getattr(args, name) != default:
            _ignored(f"--{name}", "without --video")
    return None


def env_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the env's arguments that the command line gave."""
    names = ("device", "engine", "num_envs", "num_threads", "num_workers", "seed")
    flags = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    given = game_options(args)
    options = given | flags
    for key, value in given.items():
        if value != options[key]:
            _ignored(f"-o {key}={value}", f"since {key} is also given as {options[key]}")
    if "device" in options:
        _checks.device(options["device"])
    return options
