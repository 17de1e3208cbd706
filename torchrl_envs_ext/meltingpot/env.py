"""`MeltingpotEnv`: a substrate, on the native engine or on the Lua one."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torchrl.envs.utils import MarlGroupMapType

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.core.brancher import Brancher
from torchrl_envs_ext.core.callers import through_transforms
from torchrl_envs_ext.core.env import one_at_a_time
from torchrl_envs_ext.core.outputs import Drawing
from torchrl_envs_ext.core.resumable import ResumableEnv
from torchrl_envs_ext.core.transform_memory import TransformMemory
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.editor import Editor
from torchrl_envs_ext.meltingpot.engine import choose_engine, make_substrate
from torchrl_envs_ext.meltingpot.keys import PLAYERS, ObservationOptions
from torchrl_envs_ext.meltingpot.lab2d.substrate import LuaSubstrate
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch
from torchrl_envs_ext.meltingpot.native.games import build_id
from torchrl_envs_ext.meltingpot.observing import extras
from torchrl_envs_ext.meltingpot.observing.describer import Describer
from torchrl_envs_ext.meltingpot.observing.objects import FIELDS, StatesByKind, checked_kinds
from torchrl_envs_ext.meltingpot.players import GroupMap, PlayersEnv
from torchrl_envs_ext.meltingpot.stock import checked, source
from torchrl_envs_ext.meltingpot.variants import (
    VariantWeights,
    build_blueprint,
    checked_variant,
    count_variants,
    padded_worlds,
)
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS
from torchrl_envs_ext.pool.cores import usable_cores
from torchrl_envs_ext.pool.shard import Factory
from torchrl_envs_ext.rollouts.loop import checked_transforms
from torchrl_envs_ext.saving import state_format
from torchrl_envs_ext.saving.snapshot import Snapshot, placement
from torchrl_envs_ext.tiles.atlas import Atlas
from torchrl_envs_ext.tiles.checks import note_origin
from torchrl_envs_ext.tiles.renderer import TileRenderer


class MeltingpotEnv(PlayersEnv, ResumableEnv):
    """A Melting Pot substrate, single or batched. A drop-in for TorchRL's own.

    Args:
        substrate: A name from `available_envs`, a substrate's `ConfigDict`, or the path of a
            game's folder, such as "./mine".
        max_steps: Ends an episode after this many frames.
        categorical_actions: Whether actions are indices, or one-hot.
        group_map: A `MarlGroupMapType`, "roles", or `{group: [player names]}`.
        roles: One role per player; the substrate's default roles if None.
        num_players: In place of `roles`, where all players have the same one.
        ascii_map: A map in place of the substrate's, in the characters of `map_legend`.
        component_overrides: `{component: {argument: value}}`, wherever the component occurs.
        prefab_overrides: `{prefab: {component: {argument: value}}}`. It has the last word.
        add_components: `{kind: {component: {argument: value}}}`, for more of them. The players'
            kind is "avatar".
        rules: The path of a C++ file with components of your own.
        variants: Dicts of the arguments above, from `roles` to `add_components`.
            Each episode plays one, and shows its index
            under "variant". `reset(variant=i)` picks one.
        variant_weights: How likely each variant is; equally by default.
        group_done: Repeats "done" and the other flags for each player, under its group.
        truncate: Adds a `truncated` key. `max_steps` and the substrate's frame
            limit then truncate, and do not terminate.
        world_rgb: Whether the world's picture is among the observations.
        observations: "rgb", or "tiles" for "TILES" keys in place of the "RGB" ones.
        tile_depth: Pads the tiles' last dimension to this, in place of the least that is enough.
        permitted_only: Gives only the observations that evaluation will show.
        extra_observations: Any of "POSITION", "ORIENTATION", "ON_MAP" and "VISIBLE_PLAYERS".
        watch: Kinds whose `objects()` are in every step, under `("objects", kind)`.
        downsample: Makes each side of the players' "RGB" this many times smaller.
        events: Adds each player's counts of the step's events, under `(group, "events")`, and
            whether it is in the game, under `(group, "on_map")`.
        engine: "native", "lua", or "auto": native unless the game has Lua of its own, or
            settings that only the Lua knows.
        num_threads: The native engine's threads in each process. By default the usable
            cores, or 1 with workers. If "auto" falls back on the Lua, it gives the workers.
        prefetch: On the Lua engine, whether a thread builds the next episode while this one
            plays. By default it does if the machine has more than one core.
        **kwargs: The arguments that all envs share: `seed`, `device`, `frame_skip`,
            `float_dtype`, `num_envs`, `num_workers`, `worker_timeout` and
            `on_worker_failure`.

    Attributes:
        action_names: What each action does.
        engine: "native" or "lua".
        permitted_observations: Those that evaluation shows: the protocol's, and any of `rules`.
        substrate_name: The stock substrate's name; None for a config or a folder.
    """

    def __init__(
        self,
        substrate: Any,
        *,
        max_steps: int | None = None,
        categorical_actions: bool = True,
        group_map: GroupMap = MarlGroupMapType.ALL_IN_ONE_GROUP,
        roles: Sequence[str] | None = None,
        num_players: int | None = None,
        ascii_map: str | None = None,
        component_overrides: Mapping[str, Any] | None = None,
        prefab_overrides: Mapping[str, Any] | None = None,
        add_components: Mapping[str, Any] | None = None,
        rules: str | os.PathLike[str] | None = None,
        variants: Sequence[Mapping[str, Any]] | None = None,
        variant_weights: Sequence[float] | None = None,
        group_done: bool = False,
        truncate: bool = False,
        world_rgb: bool = True,
        observations: str = "rgb",
        tile_depth: int | None = None,
        permitted_only: bool = False,
        extra_observations: Sequence[str] = (),
        watch: Sequence[str] = (),
        downsample: int = 1,
        events: bool = False,
        engine: str = "auto",
        num_threads: int | None = None,
        prefetch: bool | None = None,
        **kwargs: Any,
    ) -> None:
        tiles = _checks.one_of("observations", observations, ("rgb", "tiles")) == "tiles"
        game = {
            "roles": roles,
            "num_players": num_players,
            "ascii_map": ascii_map,
            "component_overrides": component_overrides,
            "prefab_overrides": prefab_overrides,
            "add_components": add_components,
            "rules": rules,
        }
        self._blueprint = blueprint = build_blueprint(substrate, game, variants)
        self._weights: VariantWeights | None = None
        if variants is not None or variant_weights is not None:
            self.variant_weights = variant_weights
        if group_map == "roles" and len({each.roles for each in blueprint.games}) > 1:
            raise ValueError('group_map="roles" needs the same roles in all variants.')
        self._group_done = _checks.flag("group_done", group_done)
        self.group_map, self.roles = group_map, blueprint.roles
        self.action_names, self.substrate_name = blueprint.action_names, blueprint.name
        choice = choose_engine(engine, blueprint)
        self.engine = choice.name
        if num_threads is not None:
            num_threads = _checks.integer("num_threads", num_threads, minimum=1)
            if engine == "lua":
                raise ValueError("The Lua engine has no threads. Pass num_workers instead.")
        self._atlas = self._take_census() if tiles else None
        if tile_depth is not None:
            if self._atlas is None:
                raise ValueError('tile_depth needs observations="tiles".')
            least = self._atlas.depth
            depth = _checks.integer(
                "tile_depth", tile_depth, minimum=least, maximum=max(least, 128)
            )
            self._atlas = dataclasses.replace(self._atlas, depth=depth)
        self.permitted_observations = PERMITTED_OBSERVATIONS.union(blueprint.added_observations)
        only = (
            self.permitted_observations if _checks.flag("permitted_only", permitted_only) else None
        )
        self._gathers_events = events = _checks.flag("events", events)
        options = ObservationOptions(
            self._atlas,
            _checks.flag("world_rgb", world_rgb),
            only,
            events,
            on_map=events,
            extras=extras.checked_names(() if extra_observations is None else extra_observations),
            downsample=_checks.integer("downsample", downsample, minimum=1),
            watched=() if watch is None else checked_kinds(watch, blueprint.kinds),
        )
        if tiles and options.downsample > 1:
            raise ValueError('Tiles have no pixels to downsample. Pass observations="rgb".')
        self.downsample = options.downsample
        if blueprint.variants and self.engine == "lua":  # Here once, and not in every row.
            LuaSubstrate(blueprint, options).check_variants()
        prefetch = usable_cores() > 1 if prefetch is None else _checks.flag("prefetch", prefetch)
        if (workers := kwargs.pop("num_workers", None)) is None:
            workers = self._default_workers(num_threads, kwargs)
        threads = num_threads or (usable_cores() if workers == 0 else 1)
        super().__init__(
            self._plan_simulators(options, prefetch, threads),
            num_workers=workers,
            max_steps=max_steps,
            categorical_actions=categorical_actions,
            truncate=truncate,
            **kwargs,
        )
        choice.warn()  # Only now: settings that the Lua cannot play either have raised.
        if missing := self._layout.info["missing"]:
            warnings.warn(
                f"The config lists {', '.join(missing)}, which {blueprint.label} does not observe. "
                "Add the component that does to its settings, or drop the name.",
                RuntimeWarning,
                stacklevel=3,
            )

    def _default_workers(self, threads: int | None, shared: Mapping[str, Any]) -> int | None:
        """Returns `num_workers` if the caller gave none. None is one for each core."""
        restart = shared.get("on_worker_failure") == "restart"
        if self.engine == "native":
            return None if restart else 0
        if threads and shared.get("num_envs"):  # The Lua has none, so workers take their place.
            return threads if threads > 1 or restart else 0
        return None

    def _plan_simulators(
        self, options: ObservationOptions, prefetch: bool, threads: int
    ) -> Factory:
        if self.engine == "lua":
            return functools.partial(make_substrate, "lua", self._blueprint, options, prefetch)
        return functools.partial(NativeBatch, self._blueprint, options, threads)

    @property
    def variant_weights(self) -> Any:
        """How likely each variant is; None without variants. Set it for the episodes to come."""
        return self._weights and self._weights.values

    @variant_weights.setter
    def variant_weights(self, weights: Any) -> None:
        self._weights = VariantWeights(weights, count_variants(self._blueprint, "variant_weights"))
        if "variants" in self._origin.kwargs:  # A subclass may take other arguments.
            self._origin.kwargs["variant_weights"] = self._weights.values

    def _variant_in(self, row: int) -> int:
        return self._saver.log.options[row].get("variant", 0)

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        if unknown := [name for name in options if name != "variant"]:
            raise TypeError(f"reset() takes only `seed` and `variant`, got {', '.join(unknown)}.")
        if (variant := options.get("variant")) is not None:
            super()._reset_rows(rows, {"variant": checked_variant(self._blueprint, variant)})
        elif self._weights is None:
            super()._reset_rows(rows, {})
        else:
            for variant, alike in self._weights.deal(rows, self._rows.upcoming).items():
                super()._reset_rows(alike, {"variant": variant})

    @one_at_a_time
    def _pictures(self, method: str, *args: Any) -> torch.Tensor:
        if not self._blueprint.variants or args[0] is not None:
            return super()._pictures(method, *args)
        self._require_episode("render")
        stream, first = self._rows.upcoming[0].stream, self._variant_in(0)
        padded = padded_worlds(self._call(method, *args), self._blueprint, stream, first)
        return torch.from_numpy(padded if self.batch_size else padded[0])

    def _emit(self, stepped: bool, drawing: Drawing | None = None) -> TensorDict:
        data = super()._emit(stepped, drawing)
        if not stepped and self._atlas:
            for route in self._placed[0]:
                if route.key[-1] == "TILES":
                    note_origin(data.get(route.key), self._atlas.sprites)
        return data

    @one_at_a_time
    def events(self) -> list[Any]:
        """Returns the last step's raw events, as stock gives them; a list of those for a batch."""
        self._require_episode("read events")
        if self.frame_skip > 1 and not self._gathers_events:
            raise RuntimeError(
                "The events of skipped frames were not kept. Build the env with events=True."
            )
        return self._per_row(self._call("events"))

    @one_at_a_time
    def describe(self, player: int | str, places: int | None = 5) -> Any:
        """Returns what a player sees and holds, as text; a list of those for a batch.

        Args:
            player: An index, or a name.
            places: How many of each thing's places are given, the nearest first. None gives all.
        """
        self._require_episode("describe a view")
        index = self._index_of(player)
        if places is not None:
            places = _checks.integer("places", places, minimum=1)
        name = self.agent_names[index]
        group = next(group for group, names in self.group_map.items() if name in names)
        seen = self.observe().get((group, PLAYERS)).reshape(self._rows.size, -1)
        own = seen[:, self.group_map[group].index(name)]
        return self._per_row(self._describer.describe(index, own, places))

    @functools.cached_property
    def _describer(self) -> Describer:
        return Describer(self._tile_atlas(), self._rows)

    @functools.cached_property
    def _brancher(self) -> Brancher:
        game = self._identity() | {"num_envs": None}
        return Brancher(self._rows, self._saver, game, self._copy_format())

    def _memory_of(self, through: Any) -> TransformMemory:
        transforms = checked_transforms(through, self)
        return TransformMemory(transforms, self._rows.size, bool(self.batch_size))

    @through_transforms
    @one_at_a_time
    def snapshot(self, *, through: Any = None) -> Snapshot:
        """Returns the present moment of every row, for `restore`.

        Args:
            through: A `TransformedEnv` around this env, whose transforms' memory is included. By
                default the one that this is called on.
        """
        self._require_episode("take a snapshot")
        snapshot = self._brancher.snapshot()
        return snapshot if through is None else self._memory_of(through).added_to(snapshot)

    @through_transforms
    @one_at_a_time
    def restore(
        self, snapshot: Snapshot, rows: Any = None, reseed: bool = False, *, through: Any = None
    ) -> TensorDict:
        """Goes back to a snapshot, and returns the game's own observations, as `reset` does.

        Args:
            snapshot: From any env of the same game. If it has one row, that fills all `rows`.
                Else it has as many as `rows`, or as the env.
            rows: Indices, or a mask. By default all.
            reseed: Gives each row new chance events from here on, which follow from the env's seed.
            through: As for `snapshot`.
        """
        self._ready("restore")
        targets, sources = placement(snapshot, rows, self._rows.size)
        memory = self._memory_of(through)
        memory.check(snapshot, targets)
        self._brancher.restore(snapshot, targets, sources, _checks.flag("reseed", reseed))
        memory.restore(snapshot, targets, sources)
        self._note_jump(targets.tolist(), through)
        return self._emit(stepped=False)

    @functools.cached_property
    def _editor(self) -> Editor:
        copies = self._copy_format() is not None
        return Editor(self._rows, self._saver, self._blueprint, self.batch_size, copies)

    @property
    def object_states(self) -> dict[str, tuple[str, ...]]:
        """The kinds of object, and the names of each one's states."""
        return StatesByKind({name: kind.states for name, kind in self._blueprint.kinds.items()})

    @one_at_a_time
    def objects(self, kind: str) -> TensorDict:
        """Returns the "position" (x, y), "orientation" and "state" of each object of a kind.

        Their order holds for an episode. "mask" is False, and the rest -1, beyond a row's objects.
        """
        self._require_episode("read objects")
        arrays = [each if self.batch_size else each[0] for each in self._editor.read(kind)]
        remote = transfer.is_remote(self.device)
        tensors = transfer.upload(arrays, self.device) if remote else map(torch.from_numpy, arrays)
        return TensorDict(dict(zip(FIELDS, tensors, strict=True)), self.batch_size, self.device)

    @one_at_a_time
    def set_states(self, kind: str, state: Any, where: Any = None) -> TensorDict:
        """Sets objects' states between two steps, and returns the new observations.

        Args:
            state: A name from `object_states[kind]`, or an index into them for each object.
            where: A mask of the objects, as `objects(kind)` lists them. By default all.
        """
        self._require_episode("edit the world")
        return self._after_edit(self._editor.set_states(kind, state, where))

    @one_at_a_time
    def move(self, kind: str, position: Any, where: Any = None) -> TensorDict:
        """As `set_states`, for an (x, y) or one for each object. They move in their order."""
        self._require_episode("edit the world")
        return self._after_edit(self._editor.move(kind, position, where))

    def _after_edit(self, rows: Sequence[int]) -> TensorDict:
        if rows:
            self._note_jump([])  # A collector's observations are stale, but its trajectories go on.
        return self._emit(stepped=False)

    @property
    def ascii_map(self) -> str:
        """The map in use, a line for each row. Where a batch's maps differ, the first env's."""
        episode = self._rows.episodes[0] or self._rows.upcoming[0]
        return self._blueprint.games[self._variant_in(0)].settings(episode.stream).ascii_map

    @property
    def map_legend(self) -> dict[str, str]:
        """What each character of a map is."""
        return dict(self._blueprint.map_legend)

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
        return take_census(self._blueprint, self.engine)

    def _copy_format(self) -> str | None:
        return f"{build_id()} {self._gathers_events}" if self.engine == "native" else None

    def _state_identity(self) -> dict[str, Any]:
        blueprint = self._blueprint
        texts = "".join(game.settings(0).stock_text for game in blueprint.games)
        game = f"{texts}{[sorted(action.items()) for action in blueprint.action_set]}"
        return {
            "substrate": blueprint.name,
            "roles": list(blueprint.roles),
            "settings": hashlib.sha256(game.encode()).hexdigest(),
            "dm-meltingpot": source.version(),
            "dmlab2d": checked.dmlab2d_version(),
            **({"rules": blueprint.rules.digest} if blueprint.rules else {}),
            **({"variants": len(blueprint.variants)} if blueprint.variants else {}),
        }

    def _state_recipe(self) -> dict[str, Any]:
        blueprint = self._blueprint
        # No path is kept, so nothing that loads this compiles or runs a file that it names.
        named = {"substrate": blueprint.name}
        named |= {"rules_digest": blueprint.rules.digest} if blueprint.rules else {}
        named |= {"folder": blueprint.folder.resolve().name} if blueprint.folder else {}
        if not blueprint.variants:
            return named | blueprint.arguments()
        return {
            **named,
            "variants": [game.arguments() for game in blueprint.variants],
            "variant_weights": json.dumps(self.variant_weights),  # A collector rounds floats.
        }

    @one_at_a_time
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """As `ResumableEnv`'s. It also takes the weights of the state's variants."""
        if self._weights is None or state_format.is_blank(state_dict):
            return super().load_state_dict(state_dict, strict)
        state_format.unseal(state_dict, "actions", self._identity())
        try:
            saved = json.loads(state_dict["recipe"]["variant_weights"])
            weights = VariantWeights(saved, len(self._blueprint.variants))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError("The state is damaged: it lacks the variants' weights.") from error
        super().load_state_dict(state_dict, strict)
        self.variant_weights = weights.values
