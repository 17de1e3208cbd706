"""Decides whether our replacement Lua may be used for a level.

A replacement is exact only for the source that it was checked against, so it
is used only if every Lua file that the level can load has the recorded hash.
`python -m torchrl_envs_ext.meltingpot.tuning` prints the installed files' hashes.
"""

from __future__ import annotations

import functools
import hashlib
import json
import logging
import os
from importlib import metadata
from pathlib import Path

from torchrl_envs_ext.meltingpot import source

LUA = Path(__file__).resolve().with_name("lua")
_SHARED_LEVELS = ("paintball", "stamina")  # Other levels load their components.
_logger = logging.getLogger(__name__)


def _digest(*folders: Path) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(folder.rglob("*.lua")):
            if not file.name.endswith("_test.lua"):
                digest.update(f"{file.relative_to(folder)}\0".encode() + file.read_bytes())
    return digest.hexdigest()


def _shared_digest(root: Path) -> str:
    lua = root / "meltingpot/lua"
    engine = Path(str(source.require_engine().__file__)).parent / "lib/game_scripts/common"
    return _digest(engine, lua / "modules", *(lua / "levels" / name for name in _SHARED_LEVELS))


@functools.cache
def _is_checked(root: Path, script: Path) -> bool:
    checked = json.loads((LUA / "checked.json").read_text())
    level = script.parent
    matches = (
        script == root / "meltingpot/lua/levels" / level.name / "init.lua"
        and metadata.version("dmlab2d") == checked["dmlab2d"]
        and _digest(level) == checked["levels"].get(level.name)
        and _shared_digest(root) == checked["shared"]
    )
    if not matches:
        _logger.info("%s is not the Lua that was tuned, so it runs on stock code.", script)
    return matches


def tuning_for(root: Path, script: Path) -> str:
    """Returns the name of the level's tuning, or "" if it must run on stock code."""
    if os.environ.get("TORCHRL_ENVS_STOCK_LUA", "") not in ("", "0"):
        return ""
    return script.parent.name if _is_checked(root, script) else ""


def installed_hashes() -> dict[str, object]:
    """Returns what checked.json would hold for the installed files."""
    root = source.root()
    scripts = sorted((root / "meltingpot/lua/levels").glob("*/init.lua"))
    return {
        "dmlab2d": metadata.version("dmlab2d"),
        "shared": _shared_digest(root),
        "levels": {script.parent.name: _digest(script.parent) for script in scripts},
    }


if __name__ == "__main__":
    print(json.dumps(installed_hashes(), indent=2))
