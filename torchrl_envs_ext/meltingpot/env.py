"""`MeltingpotEnv`: a substrate on the direct engine path."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from typing import Any

from torchrl.envs.utils import MarlGroupMapType

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.state import ResumableEnv
from torchrl_envs_ext.meltingpot import source
from torchrl_envs_ext.meltingpot.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.engine import LuaError
from torchrl_envs_ext.meltingpot.game import Game
from torchrl_envs_ext.meltingpot.players import GroupMap, PlayersEnv
from torchrl_envs_ext.meltingpot.wiring import Wanted
from torchrl_envs_ext.pool.cores import usable_cores
from torchrl_envs_ext.protocol import Simulator
from torchrl_envs_ext.tiles.atlas import Atlas
from torchrl_envs_ext.tiles.renderer import TileRenderer

PERMITTED_OBSERVATIONS = frozenset(
    "COLLECTIVE_REWARD HUNGER INVENTORY MY_OFFER OFFERS READY_TO_SHOOT RGB STAMINA VOTING".split()  # noqa: SIM905
)
"""What the evaluation protocol lets a focal player see."""


class MeltingpotEnv(PlayersEnv, ResumableEnv):
    """A Melting Pot substrate, single or batched. A drop-in for TorchRL's own.

    Args:
        substrate: A name from `available_envs`, or a substrate's `ConfigDict`.
        max_steps: Ends an episode after this many frames.
        categorical_actions: Whether actions are indices, or one-hot.
        group_map: A `MarlGroupMapType`, "roles", or `{group: [player names]}`.
        roles: One role per player; the substrate's default roles if None.
        prefab_overrides: `{prefab: {component: {argument: value}}}`.
        truncate: Adds a `truncated` key. `max_steps` and the substrate's frame
            limit then truncate, and do not terminate.
        world_rgb: Whether the world's picture is among the observations.
        observations: "rgb", or "tiles" for "TILES" keys in place of the "RGB" ones.
        permitted_only: Gives only the observations that evaluation will show.
        events: Adds each player's counts of the step's events, under `(group, "events")`.
        prefetch: Whether a thread builds the next episode while this one plays.
            By default it does if the machine has more than one core.
        **kwargs: The arguments that all envs share: `seed`, `device`, `frame_skip`,
            `float_dtype`, `num_envs`, `num_workers`, `worker_timeout` and
            `on_worker_failure`.

    Attributes:
        action_names: What each action does.
        substrate_name: The stock substrate's name; None for a config.
    """

    def __init__(
        self,
        substrate: Any,
        *,
        max_steps: int | None = None,
        categorical_actions: bool = True,
        group_map: GroupMap = MarlGroupMapType.ALL_IN_ONE_GROUP,
        roles: Sequence[str] | None = None,
        prefab_overrides: Mapping[str, Any] | None = None,
        truncate: bool = False,
        world_rgb: bool = True,
        observations: str = "rgb",
        permitted_only: bool = False,
        events: bool = False,
        prefetch: bool | None = None,
        **kwargs: Any,
    ) -> None:
        tiles = _checks.one_of("observations", observations, ("rgb", "tiles")) == "tiles"
        self._blueprint = blueprint = Blueprint(substrate, roles, prefab_overrides)
        self.group_map, self.roles = group_map, blueprint.roles
        self.action_names, self.substrate_name = blueprint.action_names, blueprint.name
        try:
            self._atlas = self._take_census() if tiles else None
        except LuaError as error:
            raise blueprint.explain(error) from None
        only = PERMITTED_OBSERVATIONS if permitted_only else None
        wanted = Wanted(self._atlas, world_rgb, only, events)
        self._gathers_events = events
        prefetch = usable_cores() > 1 if prefetch is None else prefetch
        super().__init__(
            self._simulator_factory(functools.partial(Game, blueprint, wanted, prefetch)),
            max_steps=max_steps,
            categorical_actions=categorical_actions,
            truncate=truncate,
            **kwargs,
        )

    def _simulator_factory(self, make_game: Callable[[], Game]) -> Callable[[], Simulator]:
        """Lets a subclass put a simulator of its own around the game."""
        return make_game

    def events(self) -> list[Any]:
        """Returns the last step's raw events, as stock gives them; a list of those for a batch."""
        self._require_episode("read events")
        if self.frame_skip > 1 and not self._gathers_events:
            raise RuntimeError(
                "The events of skipped frames were not kept. Build the env with events=True."
            )
        return self._per_row(self._call("events"))

    @property
    def tuned(self) -> bool:
        """Whether the level runs with this package's faster Lua, or on stock code."""
        return bool(self._layout.info["tuned"])

    @property
    def tile_names(self) -> tuple[str, ...]:
        """What each tile id is, by id."""
        return self._tile_atlas().names

    def tile_renderer(self) -> TileRenderer:
        """Returns a module, on the env's device, that draws this env's tiles."""
        return TileRenderer(self._tile_atlas()).to(self.device)

    def _tile_atlas(self) -> Atlas:
        if self._atlas is None:
            self._atlas = self._take_census()
        return self._atlas

    def _take_census(self) -> Atlas:
        return take_census(self._blueprint)

    def _state_identity(self) -> dict[str, Any]:
        blueprint = self._blueprint
        settings = blueprint.settings(0)
        game = f"{settings.text}{[sorted(action.items()) for action in blueprint.action_set]}"
        return {
            "substrate": blueprint.name,
            "roles": list(blueprint.roles),
            "settings": hashlib.sha256(game.encode()).hexdigest(),
            "dm-meltingpot": source.version(),
            "dmlab2d": metadata.version("dmlab2d"),
        }

    def _state_recipe(self) -> dict[str, Any]:
        blueprint = self._blueprint
        return {
            "substrate": blueprint.name,
            "roles": list(blueprint.roles),
            "prefab_overrides": blueprint.overrides,
        }
