"""The agents in the package. `benchmarks/pack_agents.py` writes them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks

PREFIX = "pretrained:"
FOLDER = Path(__file__).with_name("agents")
# Of the record that each has as its `training_state`.
FORMAT, VERSION = "torchrl_envs_ext.pretrained", 1


def names() -> list[str]:
    return sorted(PREFIX + path.stem for path in FOLDER.glob("*.pt"))


def is_meant_by(given: Any) -> bool:
    return isinstance(given, str) and given.startswith(PREFIX)


def located(given: Any) -> Path:
    """Returns the file that an agent's name or a path means."""
    if not is_meant_by(given):
        return Path(given)
    return FOLDER / f"{_checks.one_of('agent', given, names()).removeprefix(PREFIX)}.pt"
