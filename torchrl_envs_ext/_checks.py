"""Argument checks and import errors that name the cause and the fix."""

from __future__ import annotations

import difflib
import importlib
import json
import math
import numbers
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname


def integer(name: str, value: object, *, minimum: int, maximum: float = math.inf) -> int:
    """Returns `value` as an int, if it is an integer within the bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be an integer, got {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {value}.")
    return int(value)


def seconds(name: str, value: object) -> float:
    if not (isinstance(value, numbers.Real) and float(value) > 0):
        raise ValueError(f"{name} must be positive seconds, got {value!r}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    """Returns `value` as a bool. Text is refused, since even "false" would count as true."""
    if value not in (True, False, None):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def one_of(what: str, value: object, valid: Iterable[str]) -> str:
    """Returns `value` if it is valid; otherwise the error lists the nearest names."""
    names = sorted(valid)
    if isinstance(value, str) and value in names:
        return value
    text = str(value)
    near = [name for name in names if text and name.startswith(text)][:8]
    near = near or difflib.get_close_matches(text, names, n=3, cutoff=0.5)
    message = f"Unknown {what} {value!r}."
    if near:
        message += f" Did you mean {' or '.join(map(repr, near))}?"
    if len(names) <= 12 or not near:
        more = f", and {len(names) - 50} more" if len(names) > 50 else ""
        message += f" Valid: {', '.join(names[:50])}{more}."
    raise ValueError(message)


def device(given: Any) -> Any:
    """Returns the `torch.device`, if tensors can be made there and read."""
    import torch

    try:
        (probe := torch.zeros(1, device=given)).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # By the backend that is missing.
        reason = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"Cannot use the device {given!r}: {reason}") from error
    return probe.device


def install_command(extra: str = "") -> str:
    """Returns the pip command for an extra, from where this package came from."""
    suffix = f"[{extra}]" if extra else ""
    try:
        record = metadata.distribution("torchrl_envs_ext").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        record = None
    origin = json.loads(record or "{}")
    if "vcs_info" in origin:
        return f'pip install "torchrl_envs_ext{suffix} @ git+{origin["url"]}"'
    url = urlparse(origin.get("url", ""))
    path = Path(url2pathname(url.path))
    if url.scheme == "file" and path.exists():
        return f'pip install "{path}{suffix}"'
    return f'pip install ".{suffix}" (in a clone of torchrl_envs_ext)'


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency that the given extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{error.name or module} is not installed. Run: {install_command(extra)}"
        ) from error
