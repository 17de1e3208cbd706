"""How a NAME on the command line, such as `coins` or `brax:ant`, becomes an env."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import pkgutil
from collections.abc import Mapping
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.folders.reading import hint_at_folder, is_path

__all__ = ["SIMULATORS", "Choice", "Family", "find"]


@dataclasses.dataclass(frozen=True)
class Family:
    """One simulator. Functions are named "module:function" within this package, to load late.

    Attributes:
        env: The public class. It takes the game's name first, if `games` is set.
        module: The simulator's own top-level module, which `extra` installs.
        extra: The extra that the simulator needs, if any.
        games: Returns the games' names, each played as `family:game`. Without it,
            the family's name is the one NAME.
        describe: Given a game's name, returns a dict for `list`, building no game.
        defaults: The arguments that the commands build it with, unless told otherwise.
        short: Arguments that end an episode within 10 steps, for `check`.
        incumbent: The class of `torchrl.envs` that `bench` measures too, if `module` is there.
        unprefixed: Whether its games' names need no prefix.
    """

    env: str
    module: str
    extra: str = ""
    games: str = ""
    describe: str = ""
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    short: Mapping[str, Any] = dataclasses.field(default_factory=lambda: {"max_steps": 10})
    incumbent: str = ""
    unprefixed: bool = False

    def module_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None

    def usable(self) -> bool:
        return not self.extra or self.module_installed()


SIMULATORS = {
    "brax": Family("BraxEnv", "brax", extra="brax", games="brax.library:names"),
    "crafter": Family("CrafterEnv", "crafter", extra="crafter"),
    "meltingpot": Family(
        "MeltingpotEnv",
        "meltingpot",
        games="meltingpot.catalogue:substrates",
        describe="meltingpot.engine:describe",
        incumbent="MeltingpotEnv",
        unprefixed=True,
    ),
    "metadrive": Family("MetaDriveEnv", "metadrive", extra="metadrive"),
    "scenario": Family(
        "MeltingpotScenarioEnv",
        "meltingpot",
        games="meltingpot.scenarios.catalogue:scenarios",
        describe="meltingpot.scenarios.catalogue:describe",
        unprefixed=True,
    ),
}


def _load(function: str) -> Any:
    return pkgutil.resolve_name(f"torchrl_envs_ext.{function}")


@dataclasses.dataclass(frozen=True)
class Choice:
    """What a NAME stands for."""

    simulator: str
    game: str | None = None

    @property
    def family(self) -> Family:
        return SIMULATORS[self.simulator]

    @property
    def name(self) -> str:
        if self.game is None:
            return self.simulator
        return self.game if self.family.unprefixed else f"{self.simulator}:{self.game}"

    @property
    def _arguments(self) -> tuple[str, ...]:
        return () if self.game is None else (self.game,)

    def make(self, **options: Any) -> Any:
        """Builds the env."""
        family = self.family
        if "ascii_map" in options and family.module != "meltingpot":
            raise ValueError(f"{self.name} has no map. --map is for Melting Pot's games.")
        env = getattr(torchrl_envs_ext, family.env)
        try:
            return env(*self._arguments, **{**family.defaults, **options})
        except TypeError as error:
            if any(repr(key) in str(error) for key in options):
                raise ValueError(f"{family.env} does not take this argument: {error}") from error
            raise

    def make_incumbent(self, **options: Any) -> Any:
        """Builds TorchRL's own wrapper of the same game."""
        env = pkgutil.resolve_name(f"torchrl.envs:{self.family.incumbent}")
        return env(*self._arguments, **options)

    def describe(self) -> dict[str, Any]:
        """Returns what `list` shows."""
        facts = _load(self.family.describe)(*self._arguments) if self.family.describe else {}
        return {**facts, "name": self.name, "simulator": self.simulator}


def games(simulator: str) -> list[Choice]:
    """Returns a family's games."""
    family = SIMULATORS[simulator]
    if not family.usable():
        _checks.require(family.module, family.extra)
    if not family.games:
        return [Choice(simulator)]
    return [Choice(simulator, game) for game in _load(family.games)()]


def find(name: str) -> Choice:
    """Returns the game that `name` stands for; otherwise the error lists the nearest names."""
    if is_path(name):
        return Choice("meltingpot", name)
    prefix, colon, rest = name.partition(":")
    if not colon and name not in SIMULATORS:
        return _find_unprefixed(name)
    simulator = _checks.one_of("simulator", prefix, SIMULATORS)
    known = {game.game: game for game in games(simulator)}
    if None in known:
        if colon:
            raise ValueError(f"{simulator} is one game: write {simulator!r}, not {name!r}.")
        return known[None]
    if not rest:
        raise ValueError(
            f"Name one of {simulator}'s games, such as {next(iter(known.values())).name!r}. "
            f"`torchrl-envs list {simulator}` shows them."
        )
    return known[_checks.one_of(f"{simulator} game", rest, map(str, known))]


def find_meltingpot(name: str) -> Choice:
    """Like `find`, for a command that knows only substrates and scenarios."""
    game = find(name)
    if game.family.module != "meltingpot":
        raise ValueError(
            f"{name} is no Melting Pot game. `torchrl-envs list meltingpot` has those."
        )
    return game


def _find_unprefixed(name: str) -> Choice:
    others = [simulator for simulator, family in SIMULATORS.items() if not family.unprefixed]
    known: dict[str, Choice] = {}
    for simulator in [simulator for simulator in SIMULATORS if simulator not in others]:
        known |= {game.name: game for game in games(simulator)}
        if name in known:
            return known[name]
    hint_at_folder(name)
    names = {*known, *others}
    for simulator in others:
        with contextlib.suppress(ImportError):  # Only to suggest `brax:ant` for `ant`.
            found = games(simulator)
            names.update(game.name for game in found)
            for game in found:
                if game.game == name:
                    raise ValueError(f"Unknown environment {name!r}. Did you mean {game.name!r}?")
    return find(_checks.one_of("environment", name, names))
