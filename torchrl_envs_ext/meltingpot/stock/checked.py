"""Tells whether a level's Lua is the one that our rules were checked against.

Ours stand in for it only if every Lua file that the level can load has a recorded hash.

Earlier releases have the same levels. Their shared modules differ in comments, and in that they
do not check a state's name before dmlab2d does.
"""

from __future__ import annotations

import functools
import hashlib
import json
from importlib import metadata
from pathlib import Path
from typing import Any

from torchrl_envs_ext.meltingpot.stock import source

_SHARED_LEVELS = ("paintball", "stamina")  # Other levels load their components.


@functools.cache
def _recorded() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("checked.json").read_text())


def _digest(*folders: Path) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(folder.rglob("*.lua")):
            if not file.name.endswith("_test.lua"):
                digest.update(f"{file.relative_to(folder)}\0".encode() + file.read_bytes())
    return digest.hexdigest()


def shared_folders(lua: Path) -> list[Path]:
    """Returns the folders whose components any level may use."""
    return [lua / "modules", *(lua / "levels" / name for name in _SHARED_LEVELS)]


def _dmlab2d_digest(package: Path) -> str:
    return _digest(package / "lib/game_scripts/common")


def dmlab2d_version() -> str:
    """Returns the installed version, or else the one whose episodes the native engine plays."""
    return metadata.version("dmlab2d") if source.dmlab2d_folder() else _recorded()["dmlab2d"]


@functools.cache
def difference(root: Path, script: Path) -> str | None:
    """Says how the Lua that `script` can load differs from the checked one, if it does."""
    lua, level, package = root / "meltingpot/lua", script.parent, source.dmlab2d_folder()
    if (
        script != lua / "levels" / level.name / "init.lua"
        or level.name not in _recorded()["levels"]
    ):
        return f"{script} is a level of your own"
    if _digest(level) != _recorded()["levels"][level.name]:
        return f"the Lua in {level} is not Melting Pot {source.PINNED_VERSION}'s"
    if _digest(*shared_folders(lua)) not in _recorded()["shared"].values():
        return f"the shared Lua modules in {lua} are not those of a Melting Pot release"
    if package and _dmlab2d_digest(package) != _recorded()["dmlab2d_lua"]:
        return f"the Lua in {package} is not that of dmlab2d {_recorded()['dmlab2d']}"
    return None


def installed_hashes() -> dict[str, object]:
    """Returns what checked.json would hold for the installed files."""
    lua = source.root() / "meltingpot/lua"
    scripts = sorted(lua.glob("levels/*/init.lua"))
    return {
        "dmlab2d": dmlab2d_version(),
        "dmlab2d_lua": _dmlab2d_digest(Path(str(source.require_engine().__file__)).parent),
        "shared": {source.version(): _digest(*shared_folders(lua))},
        "levels": {script.parent.name: _digest(script.parent) for script in scripts},
    }


if __name__ == "__main__":
    print(json.dumps(installed_hashes(), indent=2))
