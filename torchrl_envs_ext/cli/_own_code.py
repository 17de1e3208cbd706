"""FILE.py:NAME on the command line, and checkpoints that need it."""

from __future__ import annotations

import functools
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks, _pieces

FORM = "FILE.py:NAME"
_MEANINGS = {
    "transform": "a function of no arguments that makes a TorchRL transform",
    "network": "a function of the env that makes a module from observations to features",
}


def add_arguments(parser: Any, *kinds: str) -> None:
    for kind in kinds:
        parser.add_argument(f"--{kind}", metavar=FORM, help=_MEANINGS[kind])


def is_named_by(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def load(kind: str, text: str | None) -> Any:
    """Runs the file, but not what it keeps for `__main__`, and returns what it names."""
    if text is None:
        return None
    if not is_named_by(text):
        raise ValueError(f"Write --{kind} as {FORM}, such as method.py:my_{kind}; got {text!r}.")
    file, _, name = text.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}, which --{kind} names.")
    with _pieces.blaming(kind, text, "cannot be loaded"):
        names = _run(path, path.read_bytes())
    own = [each for each in names if each == name or not each.startswith("_")]
    return names[_checks.one_of(f"name in {file}:", name, own)]


@functools.cache
def _run(path: Path, content: bytes) -> dict[str, Any]:
    """Pieces of one file share its globals. It can import the files beside it, as a script can."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    return runpy.run_path(str(path))


def policies(paths: Sequence[str], network: str | None, group: str | None = None) -> list[Any]:
    """Loads checkpoints, of which any may have the user's network."""
    from torchrl_envs_ext.policies.checkpoint import load_any_policy  # It imports torch.

    make = load("network", network)
    return [load_any_policy(path, group, make) for path in paths]


def check_network_used(network: str | None, loaded: Sequence[Any]) -> None:
    members = [p for each in loaded for p in (each.values() if hasattr(each, "places") else [each])]
    if network and not any(getattr(p, "batched", False) for p in members):
        raise ValueError("No checkpoint has a network of your own. Leave out --network.")
