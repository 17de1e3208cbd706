"""What `train` and `benchmark` share."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext import _checks
from torchrl_envs_ext.cli import _arguments, _own_code
from torchrl_envs_ext.training.settings import NAMES, TrainingSettings

_SHAPINGS = {
    "inequity": "InequityAversion",
    "svo": "SocialValueOrientation",
    "shared": "SharedReward",
}
NOT_STORED = ("device", "threads", "compile", "save_every", "video_steps", "engine")


def add_machine_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, _arguments.at_least(1)
    add("--device", help="such as cuda (default: cpu)")
    add("--threads", type=count, metavar="N", help="of torch and of the engine (default: 1)")
    add("--compile", action="store_true", help="pass the loss through torch.compile")
    add("--save-every", type=float, metavar="SECONDS", help="(default: 60)")
    add("--video-steps", type=_arguments.at_least(0), metavar="N", help="0 for none (default: 300)")
    _arguments.add_engine_argument(parser)


def add_settings(kept: Any, defaults: Mapping[str, Any]) -> None:
    """`defaults` are shown in place of `train`'s. A setting whose default is None gets no flag."""
    kept.add_argument(
        "--shaping",
        nargs="+",
        metavar=("{" + ",".join(_SHAPINGS) + "}", "KEY=VALUE"),
        help="shape the rewards, such as: shared share=0.5",
    )
    _own_code.add_arguments(kept, "transform", "network")
    kept.add_argument("--init", metavar="CHECKPOINT", help="start from its weights")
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
        if (default := defaults.get(field.name, field.default)) is None:
            continue
        kind, meaning = type(field.default), field.metadata["help"]
        form: dict[str, Any] = {"type": kind, "help": f"{meaning} (default: {default})"}
        if kind is bool:
            action = argparse.BooleanOptionalAction if default else "store_true"
            form = {"action": action, "default": None, "help": meaning}
        elif field.name == "algorithm":
            form |= {"metavar": f"{{ippo,mappo,{_own_code.FORM}}}"}
        else:
            form |= {"choices": field.metadata["valid"]} if kind is str else {"metavar": "N"}
        kept.add_argument(f"--{field.name.replace('_', '-')}", **form)


def options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the arguments of `train` that were given, but for the game's."""
    given = {name: vars(args).get(name) for name in ("minutes", "frames", *NOT_STORED, *NAMES)}
    given |= _pieces(args) | {"shaping": args.shaping and _shaping(*args.shaping)}
    return {name: value for name, value in given.items() if value is not None}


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


def _shaping(name: str, *texts: str) -> Any:
    kind = getattr(torchrl_envs_ext, _SHAPINGS[_checks.one_of("--shaping", name, _SHAPINGS)])
    try:
        arguments = dict(map(_arguments.key_and_value, texts))
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"After --shaping {name}, {error}.") from error
    for key in arguments:
        _checks.one_of(f"argument of {kind.__name__}", key, kind().arguments())
    return kind(**arguments)
