"""Chooses between the native engine and the Lua one."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.keys import ObservationOptions
from torchrl_envs_ext.meltingpot.lab2d.substrate import LuaSubstrate
from torchrl_envs_ext.meltingpot.native import games
from torchrl_envs_ext.meltingpot.native.substrate import NativeSubstrates
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.substrate import Substrate

ENGINES = ("auto", "native", "lua")


@dataclasses.dataclass(frozen=True)
class EngineChoice:
    name: str
    warning: str | None = None
    """Why "auto" fell back on the Lua, if the user should hear of it."""

    def warn(self) -> None:
        if self.warning:
            warnings.warn(self.warning, RuntimeWarning, stacklevel=4)


def choose_engine(asked: str, blueprint: Blueprint) -> EngineChoice:
    """Returns the engine that plays a substrate. A fork's rules are never replaced by ours."""
    _checks.one_of("engine", asked, ENGINES)
    if asked == "lua" and blueprint.rules:
        raise ValueError(
            f'The Lua engine cannot run {blueprint.rules.source}. Leave out engine="lua".'
        )
    if asked == "lua":
        source.require_engine()
        return EngineChoice("lua")
    obstacles = ((game, games.obstacle(game)) for game in blueprint.games)
    game, obstacle = next((pair for pair in obstacles if pair[1]), (blueprint, None))
    if obstacle is None:
        return EngineChoice("native")
    problem = f"The native engine cannot play {game.label}: {obstacle}."
    if asked == "native":
        raise ValueError(f'{problem} Pass engine="lua" to play it on the Lua engine.')
    try:
        source.require_engine()
    except ImportError as error:
        raise ImportError(f"{problem} {error}") from error
    advice = 'It runs on the Lua engine, which is much slower. engine="lua" silences this.'
    return EngineChoice("lua", f"{problem} {advice}")


def describe(name: str) -> dict[str, Any]:
    """Returns `catalogue.describe(name)`, with the engine that "auto" gives."""
    on_lua = games.obstacle(Blueprint(name))
    return {**catalogue.describe(name), "engine": "lua" if on_lua else "native"}


def make_substrate(
    engine: str,
    blueprint: Blueprint,
    options: ObservationOptions,
    prefetch: bool = False,
    threads: int = 1,
) -> Substrate | NativeSubstrates:
    """Returns what bots can read: one game on the Lua engine, or a whole native batch."""
    if engine == "native":
        return NativeSubstrates(blueprint, options, threads)
    return LuaSubstrate(blueprint, options, prefetch)
