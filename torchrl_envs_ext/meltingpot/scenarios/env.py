"""`MeltingpotScenarioEnv`: the focal players' side of a scenario."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext import __version__, _checks
from torchrl_envs_ext._compat import classproperty
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.blueprints import config_of
from torchrl_envs_ext.meltingpot.bots.tile_ids import scenario_atlas
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.folders.reading import is_path
from torchrl_envs_ext.meltingpot.keys import ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import (
    NamesByRole,
    ScenarioSpec,
    check_roles_used,
    checked_flags,
    make_bots,
)
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.meltingpot.stock.arguments import checked_roles
from torchrl_envs_ext.pool.shard import Factory
from torchrl_envs_ext.saving.state_format import SavedRow
from torchrl_envs_ext.tiles.atlas import Atlas

__all__ = ["MeltingpotScenarioEnv"]


class MeltingpotScenarioEnv(MeltingpotEnv):
    """A Melting Pot scenario, single or batched. Only its focal players appear.

    They are "player_0", "player_1", and so on. The other players are bots, drawn
    for each episode from the env's seed.

    Args:
        name: A name from `available_envs`, or a stock `ScenarioConfig`. With
            `is_focal`, a substrate's name or config.
        background: The bots, in place of the scenario's own: a TensorDict policy, or a
            list or dict of them. A stock bot's name or "random" may stand for one.
            Policies are copied now, so later training does not change them.
        names_by_role: Which of `background` may fill each role; by default all. A role that
            no background player has warns.
        is_focal: One flag for each of a substrate's players, to make a new scenario.
        roles: With `is_focal`, the roles of all the substrate's players.
        permitted_only: Gives only the observations that the protocol permits.
        background_rewards: Adds each bot's reward in the step, under "background_reward".
        **kwargs: The other arguments of `MeltingpotEnv`.

    Attributes:
        scenario_name: The stock scenario's name; None for a custom one.
        is_focal: For each of the substrate's players, whether it is focal.
        roles: The focal players' roles.
    """

    def __init__(
        self,
        name: Any,
        *,
        background: Any = None,
        names_by_role: NamesByRole | None = None,
        is_focal: Sequence[bool] | None = None,
        roles: Sequence[str] | None = None,
        permitted_only: bool = True,
        background_rewards: bool = False,
        **kwargs: Any,
    ) -> None:
        self._scenario = scenario = _scenario_spec(name, is_focal, roles, kwargs.get("num_players"))
        self.is_focal = tuple(scenario.is_focal)
        self.scenario_name = name if isinstance(name, str) and is_focal is None else None
        if permitted_only and kwargs.get("world_rgb"):
            raise ValueError(
                "The protocol hides the world's picture. Call render(), or pass "
                "permitted_only=False."
            )
        bots = None
        if background is not None:
            if all(scenario.is_focal):
                raise ValueError("Every player is focal, so `background` would play no part.")
            options = {key: kwargs[key] for key in ("observations", "float_dtype") if key in kwargs}
            bots = make_bots(background, **options)
            self._origin.kwargs["background"] = bots  # Copies of the env get them too.
        elif names_by_role is not None or (is_focal is not None and not all(is_focal)):
            raise ValueError("names_by_role and is_focal need `background`, the bots to draw from.")
        self._stock_bots = bots is None
        self._pays_bots = _checks.flag("background_rewards", background_rewards)
        if self._pays_bots and all(scenario.is_focal):
            raise ValueError("Every player is focal, so there are no background_rewards.")
        self._background = scenario.background(bots, names_by_role)
        check_roles_used(names_by_role, "background", scenario.side(False).values())
        super().__init__(
            scenario.substrate, roles=scenario.roles, permitted_only=permitted_only, **kwargs
        )

    @classproperty
    def available_envs(cls) -> list[str]:
        return catalogue.scenarios()

    def _default_workers(self, threads: int | None, shared: Mapping[str, Any]) -> int | None:
        slow_bots = self._background.needs_workers and not threads
        if self.engine == "native" and (slow_bots or "worker_timeout" in shared):
            return None
        return super()._default_workers(threads, shared)

    def _plan_simulators(
        self, options: ObservationOptions, prefetch: bool, threads: int
    ) -> Factory:
        if any(game.roles != tuple(self._scenario.roles) for game in self._blueprint.variants):
            raise ValueError("A scenario fixes its roles, so its variants cannot change them.")
        self._background.check_game(self._blueprint, self.engine)
        focal = self._scenario.side(True)
        self.roles = tuple(focal.values())  # Before the groups are made from them.
        options = dataclasses.replace(
            options, players=tuple(focal), background_rewards=self._pays_bots
        )
        return functools.partial(
            ScenarioSimulator,
            self.engine,
            self._blueprint,
            options,
            [self._background],
            prefetch,
            threads,
        )

    def _copy_format(self) -> str | None:
        worlds, bots = super()._copy_format(), self._background.memory_format
        return worlds and bots and f"{worlds} {__version__} {bots}" + " paid" * self._pays_bots

    def _saved_copy_format(self) -> str | None:
        has_networks = any(bot.runs_on != "python" for bot in self._background.bots.values())
        return self._copy_format() if has_networks else None

    def _actions_checksums(self, rows: Sequence[SavedRow]) -> dict[int, int]:
        playing = [index for index, row in enumerate(rows) if row.episode]
        return dict(zip(playing, self._rows.call("actions_checksum", playing), strict=True))

    def _save_rows(self) -> list[SavedRow]:
        rows = super()._save_rows()
        for index, checksum in self._actions_checksums(rows).items():
            notes = {**rows[index].notes, "actions": checksum}
            rows[index] = dataclasses.replace(rows[index], notes=notes)
        return rows

    def _load_rows(self, rows: Sequence[SavedRow]) -> None:
        super()._load_rows(rows)
        for index, checksum in self._actions_checksums(rows).items():
            if rows[index].notes.get("actions", checksum) != checksum:
                raise ValueError(
                    "Played again, the bots chose other actions than when the state was saved. "
                    "Load it with the same models and policies, and on the engine that saved it."
                )

    def _take_census(self) -> Atlas:
        return scenario_atlas(self._blueprint, self.engine)

    def background_names(self) -> list[Any]:
        """Returns the bots that were drawn for this episode; a list of those for a batch."""
        self._require_episode("name the bots")
        return self._per_row(self._call("bot_names", "background"))

    def background_returns(self) -> list[Any]:
        """Returns each bot's return so far in this episode; a list of those for a batch."""
        self._require_episode("read the bots' returns")
        return self._per_row(self._call("bot_returns", "background"))

    def _state_identity(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario_name,
            **super()._state_identity(),
            "is_focal": list(self.is_focal),
            "background": self._background.identity(),
        }

    def _state_recipe(self) -> dict[str, Any]:
        return {
            **super()._state_recipe(),
            "scenario": self.scenario_name,
            "is_focal": list(self.is_focal),
            "stock_bots": self._stock_bots,
        }


def _scenario_spec(name: Any, is_focal: Any, roles: Any, num_players: int | None) -> ScenarioSpec:
    if is_focal is not None:
        if roles is None:
            config = config_of(name)
            has_defaults = hasattr(config, "default_player_roles")
            roles = checked_roles(config, None, num_players) if has_defaults else ()
        scenario = ScenarioSpec(name, roles, checked_flags(is_focal, len(roles)), {})
    else:
        scenario = ScenarioSpec.of(_scenario_config(name))
        if roles is not None and tuple(roles) != scenario.roles:
            raise ValueError(
                "A scenario fixes its roles. For others, pass its substrate with `roles`, "
                "`is_focal` and `background`."
            )
    if len(scenario.is_focal) != len(scenario.roles) or not any(scenario.is_focal):
        raise ValueError("is_focal needs one flag for each role, and at least one focal player.")
    return scenario


def _scenario_config(name: Any) -> Any:
    if is_path(name):
        raise ValueError(f"{name} is a game's folder. Pass `is_focal` and `background` with it.")
    if isinstance(name, str):
        if name in substrates.substrates():
            raise ValueError(
                f"{name} is a substrate. Use MeltingpotEnv, or one of its scenarios such as "
                f"{name}_0, or pass `is_focal` and `background`."
            )
        return catalogue.get_config(name)
    if not hasattr(name, "bots_by_role"):
        raise TypeError(
            f"Expected a scenario's name or ScenarioConfig, got {type(name).__name__}. For a "
            "scenario that is already built, use MeltingpotWrapper."
        )
    return name
