"""One episode's world, on `dmlab2d.Lab2d`. lua/boot.lua is the other side."""

from __future__ import annotations

import ctypes
import functools
import logging
import re
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.meltingpot.lab2d.scene import Sprites, View, Views
from torchrl_envs_ext.meltingpot.observing import extras
from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.settings import Settings
from torchrl_envs_ext.meltingpot.wiring import Control, Specs

LUA = Path(__file__).resolve().with_name("lua")
_logger = logging.getLogger("torchrl_envs_ext.meltingpot")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def plain(text: object) -> str:
    """Returns the engine's text without its terminal colours."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return _COLOURS.sub("", str(text)).replace("ERROR: ", "").strip()


def _address(function: Any) -> str:
    return str(ctypes.cast(function, ctypes.c_void_p).value)


class World:
    """A built world. Each episode needs a new one: maps are random at build time.

    Args:
        settings: What to build.
        seed: The stock builder's `env_seed`.
        census: Builds every option of the map's random choices, and does not start.
        release_gil: Lets other Python threads run while the Lua builds.
    """

    def __init__(
        self, settings: Settings, seed: int, *, census: bool = False, release_gil: bool = False
    ) -> None:
        dmlab2d = source.require_engine()
        root, runfiles = source.root(), Path(str(dmlab2d.__file__)).parents[1]
        script = settings.script()
        folders = [script.parent, settings.levels_folder(), root, runfiles]
        self.settings, self.seed = settings, seed
        arguments = {
            # The colon ends the name, in case the path has one of its own.
            "levelName": f"{LUA / 'boot.lua'}:",
            "script": str(script),
            "subLevel": settings.level.partition(":")[2],
            "searchPath": ";".join(f"{f}/?.lua;{f}/?/init.lua" for f in folders),
            "census": str(census).lower(),
            "settings": settings.text,
            "seed": str(seed),
        }
        if settings.mixer_seed is not None:
            arguments["mixerSeed"] = settings.mixer_seed
        if release_gil:
            arguments["releaseGil"] = _address(ctypes.pythonapi.PyEval_SaveThread)
            arguments["acquireGil"] = _address(ctypes.pythonapi.PyEval_RestoreThread)
        self._running = dmlab2d.RUNNING
        try:
            self.lab = dmlab2d.Lab2d(str(runfiles), arguments)
            # dmlab2d.Environment derives its start seed in this way.
            start = -1 if census else np.random.RandomState(seed).randint(0, 2**31)
            self.lab.start(-1 if census else 0, seed=start)
        except ValueError as error:
            raise LuaError(plain(error)) from None
        self.read = self.lab.observation
        self._log()

    def specs(self, tried: Collection[str]) -> Specs:
        """Those in `tried` are read: stock returns an array as it is, whatever was declared."""
        specs = {}
        for name in self.lab.observation_names():
            spec = self.lab.observation_spec(name)
            specs[name] = tuple(spec["shape"]), spec["dtype"]
            value = self.read(name) if name in tried else None
            if isinstance(value, np.ndarray) and not self.read("EXT.FAULT"):
                specs[name] = value.shape, value.dtype
        return specs

    def controls(self) -> list[Control]:
        controls = []
        for name in self.lab.action_discrete_names():
            (player, control), spec = name.split(".", 1), self.lab.action_discrete_spec(name)
            controls.append(Control(int(player) - 1, control, spec["min"], spec["max"]))
        return controls

    def advance(self, controls: np.ndarray) -> bool:
        """Plays one frame, and tells whether the episode goes on."""
        self.lab.act_discrete(controls)
        try:
            status, messages = self.lab.advance()
        except RuntimeError as error:
            self._log()
            raise LuaError(plain(self.read("EXT.FAULT") or error)) from None
        if messages:
            self._log()
        return bool(status == self._running)

    @functools.cached_property
    def views(self) -> Views:
        return Views(self.read("EXT.VIEWS"))

    def player_view(self, player: int) -> View:
        """Raises if the level draws it in its own way."""
        view = self.views.by_name.get(f"{player + 1}.RGB")
        if view is None or not view.follows:
            raise ValueError(
                f"The level draws the view of player {player} in its own way, so nothing tells "
                "where that player is. Leave out extra_observations, and do not call describe()."
            )
        return view

    def extra_observations(self, players: int) -> dict[str, np.ndarray]:
        views, own = self.views, map(self.player_view, range(players))
        sights = np.array([(view.left, view.right, view.forward, view.backward) for view in own])
        rows = [list(views.by_name).index(f"{player + 1}.RGB") for player in range(players)]
        wraps = (views.width, views.height) if views.torus else None
        return extras.from_places(self.read("EXT.PLACES")[rows], sights, wraps)

    def sprite_size(self) -> int:
        return Sprites(self.read("EXT.SPRITES"), self.read("EXT.PIXELS").tobytes()).size[0]

    def ask(self, request: str) -> str:
        """Returns the answer of lua/ext/objects.lua."""
        answer = self.lab.read_property(request)
        self._log()
        self.check()
        return answer

    def check(self) -> None:
        """Raises if an observation failed since the world was built."""
        if fault := self.read("EXT.FAULT"):
            raise LuaError(plain(fault))

    def _log(self) -> None:
        for line in plain(self.read("EXT.MESSAGES")).splitlines():
            _logger.info("%s", line)


def list_sprites(settings: Settings) -> SpriteList:
    world = World(settings, 0, census=True)
    sprites = Sprites(world.read("EXT.SPRITES"), world.read("EXT.PIXELS").tobytes())
    world.check()
    return sprites.listed()


class Prefetch:
    """Builds a world in a thread, while this one's episode plays."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self._wanted = settings, seed
        self._world: World | None = None
        self._thread = threading.Thread(target=self._build, name="meltingpot-prefetch")
        self._thread.start()

    def _build(self) -> None:
        try:
            self._world = World(*self._wanted, release_gil=True)
        except Exception:  # The reset builds it again, and reports the error.
            _logger.debug("Could not prepare the next episode.", exc_info=True)

    def take(self, settings: Settings, seed: int) -> World | None:
        """Returns the world, if it is the one asked for."""
        if (settings, seed) != self._wanted:
            return None
        self._thread.join()
        return self._world
