"""Turns a substrate's config into the engine's settings, once per seed."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import random
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.stock import checked, components, daycare, maps, source, typed_map
from torchrl_envs_ext.meltingpot.stock.arguments import (
    check_config,
    check_overrides,
    check_placed,
    checked_roles,
)
from torchrl_envs_ext.meltingpot.stock.settings import Settings, find_script, joined, leaves
from torchrl_envs_ext.meltingpot.stock.spawns import SpawnPoints

_GLOBAL_GENERATORS = threading.RLock()


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[list[bool]]:
    """Lends seeded global generators; the list then says whether any was drawn from."""
    with _GLOBAL_GENERATORS:
        saved: Any = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        start = _positions()
        used: list[bool] = []
        try:
            yield used
            used.append(_positions() != start)
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])


def _positions() -> tuple[Any, ...]:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2]


class Blueprint:
    """A substrate with its roles, map and overrides. Pickles without TensorFlow's help.

    Attributes:
        variants: If there are any, the games that episodes play; this one is then the first.
        variant_index: This game's place among another's variants.
    """

    variants: tuple[Blueprint, ...] = ()
    variant_index: int | None = None
    _spawn_shortage = ""

    def __init__(
        self,
        substrate: Any,
        roles: Sequence[str] | None = None,
        prefab_overrides: Mapping[str, Any] | None = None,
        *,
        num_players: int | None = None,
        ascii_map: str | None = None,
        component_overrides: components.Overrides | None = None,
    ) -> None:
        self.name = substrate if isinstance(substrate, str) else None
        config = catalogue.get_config(substrate) if self.name is not None else substrate
        check_config(config)
        self.roles = checked_roles(config, roles, num_players)
        self.typed_map = None if ascii_map is None else typed_map.TypedMap.read(ascii_map)
        changes = {} if component_overrides is None else component_overrides
        self.component_overrides = copy.deepcopy(_plain(changes))
        self.overrides = copy.deepcopy(_plain(prefab_overrides or {}))
        self.action_names = catalogue.action_names(config)
        self.action_set = [dict(action) for action in config.action_set]
        self.individual_observations = tuple(config.individual_observation_names)
        self.global_observations = tuple(config.global_observation_names)
        self._default_players = len(getattr(config, "default_player_roles", self.roles))
        # Later edits to the user's config must not reach the running env.
        self._config, self._pickled_config = config if self.name else copy.deepcopy(config), b""
        self._layout_map = maps.tidy_layout(self._config)
        if self.typed_map and self._layout_map:  # The kitchens build objects from theirs.
            self._config.layout.ascii_map = self.typed_map.text
        self._last: tuple[int, Settings] | None = None
        self.depends_on_seed = True
        self.settings(0)
        if not self.depends_on_seed:
            self._config = None

    @property
    def label(self) -> str:
        assert self._last is not None
        name = self.name or f"the custom substrate on level {Path(self._last[1].level).name!r}"
        return name if self.variant_index is None else f"variant {self.variant_index} of {name}"

    @property
    def games(self) -> tuple[Blueprint, ...]:
        """The variants, or else this game alone."""
        return self.variants or (self,)

    def arguments(self) -> dict[str, Any]:
        """Returns plain values that build this game again from its substrate."""
        given = {
            "ascii_map": self.typed_map and self.typed_map.text,
            "component_overrides": self.component_overrides,
        }
        usual = {"roles": list(self.roles), "prefab_overrides": self.overrides}
        return usual | {name: value for name, value in given.items() if value}

    def observation_names(self) -> list[str]:
        """Returns the engine's names of all that the config lists, such as "1.RGB"."""
        players = range(1, len(self.roles) + 1)
        own = [f"{player}.{name}" for name in self.individual_observations for player in players]
        return [*own, *self.global_observations]

    def __getstate__(self) -> dict[str, Any]:
        pickled = self._pickled_config or cloudpickle.dumps(self._config)
        return {**vars(self), "_config": None, "_pickled_config": pickled}

    def settings(self, seed: int) -> Settings:
        """Returns the settings of the stream `seed` (coins draws its map from it)."""
        last = self._last
        if last is None or (self.depends_on_seed and last[0] != seed):
            if self._config is None:
                self._config = catalogue.stock().unpickle(self._pickled_config)
            builder = catalogue.stock().load("utils.substrates.builder")
            with seeded_globals(seed) as used:
                nested = self._nested_settings()
            if last is None:
                self.depends_on_seed = used[0]
            self._last = last = seed, self._flatten(builder, nested)
        return last[1]

    def explain(self, error: Exception) -> ValueError:
        """Says in the user's terms why the level could not be built."""
        text, players = str(error), len(self.roles)
        if "Insufficient spawn points" in text or "[Grid.groupShuffledWithCount]" in text:
            return ValueError(
                f"The map of {self.label} has too few spawn points for {players} players with "
                f"these roles.{self._spawn_shortage} Add spawn points to the map, or pass fewer "
                "`roles` or `num_players`."
            )
        if "avatar objects instead" in text:
            return ValueError(f"{self.label} cannot have {players} players: check `roles`.")
        return ValueError(
            f"{self.label} could not be built. Check its config, map, `roles` and "
            f"overrides. The level said:\n{text}"
        )

    def _nested_settings(self) -> Any:
        try:
            return self._config.lab2d_settings_builder(roles=self.roles, config=self._config)
        except (AssertionError, IndexError, KeyError, ValueError) as error:
            raise ValueError(
                f"{self.name or 'The substrate'} cannot be set up with these {len(self.roles)} "
                f"players ({type(error).__name__}: {error}). It is made for "
                f"{self._default_players}: check `roles`."
            ) from error

    def _flatten(self, builder: Any, nested: Any) -> Settings:
        # The stock builder's own steps, so that their quirks are kept.
        settings = builder.config_dict.ConfigDict(copy.deepcopy(nested)).unlock()
        check_overrides(self.overrides, settings.simulation.get("prefabs", {}))
        reached = self._edit(settings)
        builder.apply_prefab_overrides(settings, self.overrides)
        builder.maybe_build_and_add_avatar_objects(settings)
        flat = dict(leaves("", settings))
        if "simulation.map" in flat:
            flat["simulation.map"] = maps.checked(flat["simulation.map"], self._layout_map)
        name, directory = flat.pop("levelName"), flat.pop("levelDirectory", "")
        flat.pop("env_seed", None)
        mixer_seed = flat.pop("mixerSeed", None)
        limit = flat.get("maxEpisodeLengthFrames")
        text = joined(flat)
        built = Settings(
            level=str(Path(directory, name)),
            in_stock_root=bool(directory),
            text=text,
            frame_limit=None if limit is None else int(float(limit)),
            mixer_seed=mixer_seed,
            stock_text=text,
        )
        # Lua of the user's own may make objects that are not on the map, or need no parent.
        if (self.overrides or reached) and not self._last and _has_stock_rules(built):
            check_placed(self.overrides, reached, maps.placed_prefabs(flat))
        mended = daycare.without_returns(flat) if name == "daycare" else {}
        if mended and _has_stock_rules(built):
            if not self._last:
                warnings.warn(daycare.PARENTLESS, stacklevel=2)
            return dataclasses.replace(built, text=joined(flat | mended))
        return built

    def _edit(self, settings: Any) -> dict[str, set[str | None]]:
        """Applies `ascii_map` and `component_overrides`, and returns what the latter reached."""
        simulation, reached, is_first = settings.simulation, {}, self._last is None
        entries = typed_map.legend_entries(simulation)
        if is_first:
            stock_map = maps.as_on_unix(self._layout_map or str(simulation.get("map", "")))
            self.map_legend = typed_map.legend(entries, stock_map)
        if self.component_overrides != {}:
            directory = settings.get("levelDirectory", "")
            script = find_script(str(Path(directory, settings.levelName)), bool(directory))
            reached = components.apply(self.component_overrides, simulation, script)
        if self.typed_map:
            simulation["map"] = self.typed_map.text
        if self.typed_map and is_first:
            self.typed_map.check_characters(self.map_legend)
            self.typed_map.warn_of_trailing_spaces(stock_map)
            spawn_points = SpawnPoints(simulation, entries)
            spawn_points.warn_if_nobody_can_return()
            self._spawn_shortage = spawn_points.shortage()
        return reached


def _has_stock_rules(settings: Settings) -> bool:
    return not checked.difference(source.root(), settings.script())


def _plain(value: Any) -> Any:
    return value.to_dict() if hasattr(value, "to_dict") else value
