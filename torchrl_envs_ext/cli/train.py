"""`torchrl-envs train`."""

from __future__ import annotations

import argparse
import dataclasses
import shlex
import sys
from pathlib import Path
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext import _checks
from torchrl_envs_ext.cli import _arguments, _own_code
from torchrl_envs_ext.meltingpot.folders.reading import is_path
from torchrl_envs_ext.training.logger import LOGGERS, FolderLogger
from torchrl_envs_ext.training.settings import NAMES, TrainingSettings

_SHAPINGS = {
    "inequity": "InequityAversion",
    "svo": "SocialValueOrientation",
    "shared": "SharedReward",
}
_NOT_STORED = ("device", "threads", "compile", "save_every", "video_steps", "engine")


def configure(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, _arguments.at_least(1)
    add(
        "substrate",
        nargs="?",
        metavar="SUBSTRATE",
        help="from `torchrl-envs list meltingpot`, or ./FOLDER",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    goal = parser.add_mutually_exclusive_group().add_argument
    goal("--minutes", type=float, metavar="N", help="stop after this long in all (default: 10)")
    goal("--frames", type=count, metavar="N", help="stop after this many, summed over the worlds")
    add("--resume", action="store_true", help="go on from the folder's checkpoint")
    add("--device", help="such as cuda (default: cpu)")
    add("--threads", type=count, metavar="N", help="of torch and of the engine (default: 1)")
    add("--compile", action="store_true", help="pass the loss through torch.compile")
    add("--logger", choices=LOGGERS, help="also log to this TorchRL logger")
    add("--save-every", type=float, metavar="SECONDS", help="(default: 60)")
    add("--video-steps", type=_arguments.at_least(0), metavar="N", help="0 for none (default: 300)")
    _arguments.add_engine_argument(parser)
    kept = parser.add_argument_group("settings that a resumed run keeps")
    _arguments.add_game_arguments(kept)
    kept.add_argument(
        "--shaping",
        nargs="+",
        metavar=("{" + ",".join(_SHAPINGS) + "}", "KEY=VALUE"),
        help="shape the rewards, such as: shared share=0.5",
    )
    _own_code.add_arguments(kept, "transform", "network")
    kept.add_argument("--init", type=Path, metavar="CHECKPOINT", help="start from its weights")
    kept.add_argument(
        "--background",
        nargs="+",
        metavar="PLAYER",
        help=f"fixed partners: checkpoints, bots' names or {_own_code.FORM}; or `past`",
    )
    kept.add_argument(
        "--is-focal", nargs="+", choices=("1", "0"), help="for each place: 1 if it learns"
    )
    for field in dataclasses.fields(TrainingSettings):
        kind, meaning = type(field.default), field.metadata["help"]
        form: dict[str, Any] = {"type": kind, "help": f"{meaning} (default: {field.default})"}
        if kind is bool:
            action = argparse.BooleanOptionalAction if field.default else "store_true"
            form = {"action": action, "default": None, "help": meaning}
        elif field.name == "algorithm":
            form |= {"metavar": f"{{ippo,mappo,{_own_code.FORM}}}"}
        else:
            form |= {"choices": field.metadata["valid"]} if kind is str else {"metavar": "N"}
        kept.add_argument(f"--{field.name.replace('_', '-')}", **form)


def run(args: argparse.Namespace) -> int:
    options = _arguments.game_options(args)
    for name in options.keys() & {*vars(args), "progress"} - (
        set() if args.is_focal else {"is_focal"}
    ):
        raise ValueError(f"-o is for the game, and {name} is not. See `torchrl-envs train --help`.")
    given = {
        name: getattr(args, name) for name in ("minutes", "frames", "resume", *_NOT_STORED, *NAMES)
    }
    options |= {name: value for name, value in given.items() if value is not None}
    options |= _pieces(args)
    shaping = args.shaping and _shaping(*args.shaping)
    logger = args.logger and FolderLogger(args.logger, args.out)
    try:
        result = torchrl_envs_ext.train(
            args.substrate, args.out, shaping=shaping, logger=logger, **options
        )
    except KeyboardInterrupt as stop:
        if not stop.args:  # Before the first batch, or a second Ctrl-C.
            raise
        print(f"{stop} To go on: {_resume_command(args)}", file=sys.stderr)
        return 130
    finally:
        if logger:
            logger.close()
    last, out = result.curve.iloc[-1], shlex.quote(str(args.out))
    print(f"{last['frames']:,.0f} frames in {last['cpu_seconds']:,.0f} CPU-seconds, in {out}.")
    if len(result.measures):
        recent = result.measures.drop(columns="frames").tail(32)
        print(
            f"The last {len(recent)} episodes:",
            ", ".join(f"{k} {v:.4g}" for k, v in recent.mean().items()),
        )
    words = ["torchrl-envs", "evaluate", _as_argument(result.checkpoint)]
    words += ["--scenarios", args.substrate] if is_path(args.substrate) else []
    words += ["-o", f"rules={options['rules']!r}"] if "rules" in options else []
    words += ["--network", _as_argument(args.network)] if args.network else []
    words += ["--transform", _as_argument(args.transform)] if result.policy.game.transform else []
    print(f"Next: {shlex.join(words)}")
    return 0


def _pieces(args: argparse.Namespace) -> dict[str, Any]:
    given = {kind: _own_code.load(kind, getattr(args, kind)) for kind in ("transform", "network")}
    if args.algorithm and (":" in args.algorithm or args.algorithm.endswith(".py")):
        given["algorithm"] = _own_code.load("algorithm", args.algorithm)
    if args.is_focal:
        given["is_focal"] = [flag == "1" for flag in args.is_focal]
    if args.background:
        given["background"] = [_partner(name, args.network) for name in args.background]
    return given | {"init": args.init}


def _partner(name: str, network: str | None) -> Any:
    if _own_code.is_named_by(name):
        return _own_code.load("background", name)
    is_file = name.endswith(".pt") or Path(name).is_file()
    return _own_code.policies([name], network)[0] if is_file else name


def _as_argument(path: Path | str) -> str:
    """Returns a path that no command takes for a flag, or for a scripted player."""
    text = str(path)
    is_player = ":" in text.partition("/")[0] and not _own_code.is_named_by(text)
    return f"./{text}" if text.startswith("-") or is_player else text


def _resume_command(args: argparse.Namespace) -> str:
    """Returns the command that goes on as this one would have."""
    from torchrl_envs_ext.training.arguments import MACHINE  # It imports torch.

    words = ["torchrl-envs", "train", "--out", _as_argument(args.out), "--resume"]
    words += [args.substrate] if is_path(args.substrate) else []
    for name in (*_NOT_STORED, "logger"):
        flag, value = f"--{name.replace('_', '-')}", getattr(args, name)
        if value is not None and value is not False:
            words += [flag] if value is True else [flag, str(value)]
    for kind in "transform", "network", "algorithm":
        if _own_code.is_named_by(text := getattr(args, kind) or ""):
            words += [f"--{kind}", _as_argument(text)]
    words += ["--background", *args.background] if args.background else []
    for name, value in args.option:
        words += ["-o", f"{name}={value!r}"] if name in (*MACHINE, "rules") else []
    return shlex.join(words)


def _shaping(name: str, *texts: str) -> Any:
    kind = getattr(torchrl_envs_ext, _SHAPINGS[_checks.one_of("--shaping", name, _SHAPINGS)])
    try:
        arguments = dict(map(_arguments.key_and_value, texts))
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"After --shaping {name}, {error}.") from error
    for key in arguments:
        _checks.one_of(f"argument of {kind.__name__}", key, kind().arguments())
    return kind(**arguments)
