"""Turns a substrate's config into the engine's settings, once per seed."""

from __future__ import annotations

import bisect
import contextlib
import copy
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.rules.library import Rules
from torchrl_envs_ext.meltingpot.stock import maps
from torchrl_envs_ext.meltingpot.stock.arguments import check_config, checked_roles
from torchrl_envs_ext.meltingpot.stock.draft import Draft, Edits, check_size
from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind, joined
from torchrl_envs_ext.meltingpot.stock.overrides import Overrides
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals
from torchrl_envs_ext.meltingpot.stock.settings import Settings
from torchrl_envs_ext.meltingpot.stock.typed_map import TypedMap
from torchrl_envs_ext.meltingpot.stock.values import as_python

# What configs raise when they run out of colours, or assert their number of players.
_SETUP_ERRORS = (AssertionError, IndexError, KeyError, ValueError)
QUIET_SEEDS, MOST_SEEDS = 24, 200
"""Settings that depend on the seed are sampled until so many seeds in a row add nothing."""


class Blueprint:
    """A substrate with its roles, map and overrides. Pickles without TensorFlow's help.

    Attributes:
        variants: If there are any, the games that episodes play; this one is then the first.
        variant_index: This game's place among another's variants.
        depends_on_seed: Whether the config draws its settings at random, as that of coins does.
        map_legend: What each character of a map is.
        folder: Where a game of the user's own was read from.
    """

    variants: tuple[Blueprint, ...] = ()
    variant_index: int | None = None
    folder: Path | None = None
    added_actions: Sequence[str] = ()
    added_observations: Sequence[str] = ()
    added_events: Sequence[tuple[str, str]] = ()

    def __init__(
        self,
        substrate: Any,
        roles: Sequence[str] | None = None,
        prefab_overrides: Overrides | None = None,
        *,
        num_players: int | None = None,
        ascii_map: str | None = None,
        component_overrides: Overrides | None = None,
        add_components: Overrides | None = None,
        rules: Rules | None = None,
    ) -> None:
        self.name = str(substrate) if isinstance(substrate, str) else None
        config = catalogue.get_config(self.name) if self.name is not None else substrate
        check_config(config)
        self.roles = checked_roles(config, roles, num_players)
        self.typed_map = None if ascii_map is None else TypedMap.read(as_python(ascii_map))
        changes = map(as_python, (component_overrides, prefab_overrides, add_components))
        given: list[Overrides] = [{} if each is None else each for each in changes]
        self._edits = Edits(self.typed_map, given[0], given[1], given[2], rules)
        self.rules, self._sizes = rules, dict[int, tuple[int, int]]()
        self.action_names = catalogue.action_names(config)
        self.action_set = [dict(action) for action in config.action_set]
        self.individual_observations = tuple(config.individual_observation_names)
        self.global_observations = tuple(config.global_observation_names)
        # Later edits to the user's config must not reach the running env.
        self._config, self._pickled_config = config if self.name else copy.deepcopy(config), b""
        self._layout_map = maps.tidy_layout(self._config)
        self._last = 0, self._first_settings()
        if not self.depends_on_seed:
            self._config = None

    @property
    def label(self) -> str:
        name = self.name or str(self.folder or "")
        name = name or f"the custom substrate on level {Path(self._last[1].level).name!r}"
        return name if self.variant_index is None else f"variant {self.variant_index} of {name}"

    @property
    def games(self) -> tuple[Blueprint, ...]:
        """The variants, or else this game alone."""
        return self.variants or (self,)

    @functools.cached_property
    def kinds(self) -> dict[str, ObjectKind]:
        """Its objects, by name. coins names their states after colours that the seed draws."""
        if self.variants:
            return joined((kind for game in self.variants for kind in game.kinds.values()), max)
        kinds, last_news = self._first_kinds, 0
        for seed in range(1, MOST_SEEDS if self.depends_on_seed else 0):
            own = self._seeded_draft(seed).object_kinds(not self.typed_map)
            if (more := joined([*kinds.values(), *own.values()], max)) != kinds:
                kinds, last_news = more, seed
            elif seed == last_news + QUIET_SEEDS:
                break
        return kinds

    def arguments(self) -> dict[str, Any]:
        """Returns plain values that build this game again from its substrate."""
        given = {
            "ascii_map": self.typed_map and self.typed_map.text,
            "component_overrides": self._edits.by_component,
            "add_components": self._edits.added,
        }
        usual = {"roles": list(self.roles), "prefab_overrides": self._edits.by_prefab}
        return usual | {name: value for name, value in given.items() if value}

    def extend(
        self, actions: Sequence[str], observations: Sequence[str], events: Sequence[tuple[str, str]]
    ) -> None:
        """Takes what the rules add. The game's own actions keep their indices."""
        self.added_actions, self.added_observations, self.added_events = (
            actions,
            observations,
            events,
        )
        idle = dict.fromkeys([*self.action_set[0], *actions], 0) if self.action_set else {}
        self.action_set = [idle | own for own in self.action_set] + [idle | {a: 1} for a in actions]
        self.action_names = [*self.action_names, *(name.upper() for name in actions)]
        for name in observations:
            if name.startswith("WORLD."):
                self.global_observations += (name,)
            else:
                self.individual_observations += (name,)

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
        if self.depends_on_seed and last[0] != seed:
            self._last = last = seed, self._seeded_draft(seed).flattened(warn=False)
        return last[1]

    def map_size(self, seed: int) -> tuple[int, int]:
        """Returns the width and the height in the stream `seed`."""
        seed = seed if self.depends_on_seed else 0
        if seed not in self._sizes:
            rows = self.settings(seed).ascii_map.split("\n")
            self._sizes[seed] = max(map(len, rows)), len(rows)
        return self._sizes[seed]

    def explain(self, error: Exception) -> ValueError:
        """Says in the user's terms why the level could not be built."""
        text, players = str(error), len(self.roles)
        if "Insufficient spawn points" in text or "[Grid.groupShuffledWithCount]" in text:
            return self._too_few_spawn_points(self.label)
        if "avatar objects instead" in text:
            return ValueError(f"{self.label} cannot have {players} players: check `roles`.")
        return ValueError(
            f"{self.label} could not be built. Check its config, map, `roles` and "
            f"overrides. The level said:\n{text}"
        )

    def _nested(self, roles: Sequence[str], seed: int = 0) -> tuple[Any, bool]:
        """Returns what the config builds, and whether it drew any random number."""
        if self.name == "hidden_agenda" and (len(roles) != 5 or "impostor" not in roles):
            raise ValueError("its vote is among five, of whom at least one is an impostor")
        with seeded_globals(seed) as used:
            nested = self._config.lab2d_settings_builder(roles=roles, config=self._config)
        return nested, used[0]

    def _draft(self, nested: Any) -> Draft:
        return Draft(nested, self._edits, self._layout_map)

    def _seeded_draft(self, seed: int) -> Draft:
        if self._config is None:
            self._config = catalogue.stock().unpickle(self._pickled_config)
        return self._draft(self._nested(self.roles, seed)[0])

    def _first_settings(self) -> Settings:
        name = self.name or "the custom substrate"
        usual = tuple(getattr(self._config, "default_player_roles", self.roles))
        if self.typed_map and self._layout_map:  # The kitchens build objects from theirs.
            check_size(self._nested(usual)[0], self.typed_map)
            self._config.layout.ascii_map = self.typed_map.text
        try:
            nested, self.depends_on_seed = self._nested(self.roles)
        except _SETUP_ERRORS as error:
            raise ValueError(
                f"The config of {name} cannot be set up with these {len(self.roles)} players "
                f"({type(error).__name__}: {error}). It is made for {len(usual)}."
                f"{self._most_that_fit()} Check `roles` or `num_players`."
            ) from error
        draft = self._draft(nested)
        draft.check_characters()
        self.map_legend, self._spawn_shortage = draft.map_legend, draft.spawn_shortage()
        if draft.has_stock_rules:  # Lua of the user's own may make objects that no map holds.
            if self._spawn_shortage:
                raise self._too_few_spawn_points(name, self._most_that_fit())
            draft.check_playable()
        self._first_kinds = {}
        with contextlib.suppress(AttributeError, LookupError, TypeError):  # The engine says why.
            self._first_kinds = draft.object_kinds(self.depends_on_seed and not self.typed_map)
        return draft.flattened(warn=True)

    def _too_few_spawn_points(self, name: str, most: str = "") -> ValueError:
        return ValueError(
            f"The map of {name} has too few spawn points for {len(self.roles)} players with "
            f"these roles.{self._spawn_shortage}{most} Add spawn points to the map, or pass fewer "
            "`roles` or `num_players`."
        )

    def _most_that_fit(self) -> str:
        """Says how many of the first players can play, if any can."""

        def fits(count: int) -> bool:
            try:
                return not self._draft(self._nested(self.roles[:count])[0]).spawn_shortage()
            except _SETUP_ERRORS:
                return False

        def is_too_many(count: int) -> bool:  # Two teams need an even number.
            return not (fits(count) or (count + 1 < len(self.roles) and fits(count + 1)))

        # Some games have one number of players, so the search starts from the usual one.
        usual = len(getattr(self._config, "default_player_roles", ()))
        low = usual if 0 < usual < len(self.roles) and fits(usual) else 0
        step = 1
        while low + step < len(self.roles) and not is_too_many(low + step):
            low, step = low + step, 2 * step
        untried = range(low + 1, min(low + step, len(self.roles)))
        most = low + bisect.bisect_left(untried, True, key=is_too_many)
        if not most:
            return ""
        which = f"{most}" if len(set(self.roles)) == 1 else f"the first {most}"
        return f" The most of them that fit is {which}."
