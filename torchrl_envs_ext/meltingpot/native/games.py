"""Compiles settings into a game, and says why some cannot be."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

import numpy as np

from torchrl_envs_ext import _engine
from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList
from torchrl_envs_ext.meltingpot.stock import checked, source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.settings import Settings


@functools.lru_cache(maxsize=32)
def _compile(level: str, text: str, rules: int) -> _engine.Game:
    return _engine.compile(level, text, rules)


@functools.cache
def build_id() -> str:
    """Differs between two builds of the engine, which may lay out their worlds differently."""
    return hashlib.sha256(Path(_engine.__file__).read_bytes()).hexdigest()


def _checked_game(settings: Settings) -> _engine.Game:
    script = settings.script()
    if difference := checked.difference(source.root(), script):
        raise _engine.Refusal(difference)
    if settings.mixer_seed is not None or settings.level.partition(":")[2]:
        raise _engine.Refusal("the settings have a mixerSeed, or an argument in their levelName")
    return _compile(
        script.parent.name, settings.text, settings.rules.address if settings.rules else 0
    )


def compile_game(settings: Settings) -> _engine.Game:
    """For settings that depend on the seed, of which `obstacle` has seen only the first."""
    try:
        return _checked_game(settings)
    except _engine.Refusal as refusal:
        raise ValueError(
            f"The native engine cannot play the game that the config builds for one of the "
            f"seeds: {refusal}." + ("" if settings.rules else ' Pass engine="lua".')
        ) from None


def obstacle(blueprint: Blueprint) -> str | None:
    """Says why the native engine cannot play a substrate, if it cannot."""
    try:
        specs = _checked_game(blueprint.settings(0)).observations()
    except _engine.Refusal as refusal:
        return str(refusal)
    for name in blueprint.observation_names():
        if specs.get(name, ()) is None:
            return f"the observation {name!r} is one that only the Lua has"
    return None


def list_sprites(settings: Settings) -> SpriteList:
    size, names, painted, layers, maps = compile_game(settings).sprites()
    return SpriteList(
        {
            (names[pose // 4], pose % 4): [
                np.frombuffer(image, np.uint8).reshape(size, size, 4) for image in images
            ]
            for pose, images in enumerate(painted)
        },
        [[names[sprite] for sprite in layer] for layer in layers],
        [{names[old]: names[new] for old, new in enumerate(shown)} for shown in maps],
    )
