"""A game's settings, flattened as both engines read them, and the Lua level that they name."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext.meltingpot.rules.library import Rules
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.values import as_python


@dataclasses.dataclass(frozen=True)
class Settings:
    """Everything that the engine needs to build a world, but the episode's seed."""

    level: str
    """The level's name, or its path below the folder that holds `meltingpot`."""
    in_stock_root: bool
    text: str
    """The flattened settings, sorted by key, in the form that both engines read."""
    frame_limit: int | None
    mixer_seed: str | None
    stock_text: str
    """`text` before any mending, as saved states know the game."""
    rules: Rules | None = None

    @property
    def ascii_map(self) -> str:
        return (
            f"\x1e{self.text}".partition("\x1esimulation.map\x1f")[2].split("\x1e")[0].strip("\n")
        )

    def levels_folder(self) -> Path:
        """Returns the folder to which `level` is relative."""
        return _levels_folder(self.in_stock_root)

    def script(self) -> Path:
        """Returns the level's Lua file, as stock finds it."""
        return find_script(self.level, self.in_stock_root)


def _levels_folder(in_stock_root: bool) -> Path:
    if in_stock_root:
        return source.root()
    return Path(str(source.require_engine().__file__)).parent / "lib/game_scripts/levels"


def find_script(name: str, in_stock_root: bool) -> Path:
    level = _levels_folder(in_stock_root) / name.partition(":")[0]
    tried = [level] if level.suffix == ".lua" else [Path(f"{level}.lua"), level / "init.lua"]
    for script in tried:
        if script.is_file():
            return script
    raise ValueError(
        f"No Lua level at {' or '.join(map(str, tried))}. Check the settings' levelName "
        "and levelDirectory; a folder of your own needs an absolute path."
    )


def joined(flat: Mapping[str, str]) -> str:
    return "".join(f"{key}\x1f{flat[key]}\x1e" for key in sorted(flat))


def leaves(path: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yields dotted keys and text, as dmlab2d takes them. Lists count from 1."""
    if value is None or isinstance(value, bool):
        yield path, str(value).lower()
    elif isinstance(value, str | numbers.Number):
        yield path, str(value)
    elif hasattr(value, "items") or isinstance(value, Sequence):
        listed = isinstance(value, Sequence)
        for key, entry in enumerate(value, 1) if listed else value.items():
            if not (listed or isinstance(key, str)):
                raise ValueError(
                    f"The keys of the setting {path} must be text, but one is {key!r}."
                )
            # A ConfigDict's keys cannot hold a dot, so "$" stands for one.
            step = str(key).replace("$", ".")
            yield from leaves(f"{path}.{step}" if path else step, entry)
    elif hasattr(value, "__array__"):
        yield from leaves(path, as_python(value))
    else:
        raise ValueError(
            f"The setting {path} is a {type(value).__name__}. Use numbers, text, lists and dicts."
        )
