"""Runs a model that is not recognised in TensorFlow, compiled, one player at a time."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.bots.base import Memory
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.bots.saved_models.conversion import SavedModel
from torchrl_envs_ext.meltingpot.bots.saved_models.graph import KEY, OBSERVATION, STATE, TIMESTEP
from torchrl_envs_ext.meltingpot.bots.saved_models.players import ModelPlayers
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals


@functools.lru_cache(maxsize=8)
def _compiled(model: SavedModel) -> tuple[Any, Any]:
    """Returns `initial_state` and `step`, on flat lists. Their state is all in their arguments."""
    model.check_harmless()
    with seeded_globals(0):  # Importing and loading draw names at random.
        first = "tensorflow" not in sys.modules
        tf = _checks.require("tensorflow", "bots")
        if first:  # It would reserve every GPU's memory, and start threads for every core.
            tf.config.set_visible_devices([], "GPU")
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)

        def flattened(function: Any, kept: Any) -> Any:
            structure = function.concrete_functions[0].structured_input_signature
            leaves = tf.nest.flatten(structure)

            def call(*tensors: Any) -> Any:
                given = iter(tensors)
                filled = [next(given) if isinstance(x, tf.TensorSpec) else x for x in leaves]
                args, kwargs = tf.nest.pack_sequence_as(structure, filled)
                results = tf.nest.flatten(kept(*function(*args, **kwargs)))
                return [result for result in results if result is not None]

            specs = [
                tf.TensorSpec(x.shape, x.dtype) for x in leaves if isinstance(x, tf.TensorSpec)
            ]
            return tf.function(call, autograph=False, jit_compile=True).get_concrete_function(
                *specs
            )

        try:
            with tf.device("CPU"):
                loaded = tf.saved_model.load(str(model.folder))
                start = flattened(loaded.initial_state, lambda key, state: (key, state))
                return start, flattened(loaded.step, lambda key, out: (out[0][0], key, out[1]))
        except Exception as error:
            raise model.damaged(f"TensorFlow says {type(error).__name__}: {error}") from error


class TensorFlowPlayers(ModelPlayers):
    def __init__(self, model: SavedModel, observations: BotObservations) -> None:
        self._model, self._seen, self._arguments = model, observations, model.graph().step.arguments
        self.shapes = {
            str(path[-1]): shape for path, shape, _ in self._arguments if path[:-1] == OBSERVATION
        }
        self.memory = {
            repr(path): np.zeros((*observations.rewards.shape, *shape), dtype)
            for path, shape, dtype in self._arguments
            if path[:2] in (KEY, STATE)
        }

    def start(self, row: int, players: Sequence[int], seeds: Sequence[int]) -> None:
        for player, seed in zip(players, seeds, strict=True):
            self._remember(row, player, _compiled(self._model)[0](np.array([0, seed], np.uint32)))

    def step(self, rows: np.ndarray, players: np.ndarray, vectors: Memory) -> np.ndarray:
        seen, step = self._seen, _compiled(self._model)[1]
        begun = seen.frames[rows] > 0
        timestep = {"step_type": begun, "reward": seen.rewards[rows, players], "discount": begun}
        given: dict[Any, np.ndarray] = {(*TIMESTEP, name): x for name, x in timestep.items()}
        for name in self.shapes:
            x = vectors[name] if name in vectors else seen.read_each(name, rows, players)
            given[*OBSERVATION, name] = x
        columns = [
            given[path].astype(dtype) if path in given else self.memory[repr(path)][rows, players]
            for path, _, dtype in self._arguments
        ]
        actions = np.empty(len(rows), np.int64)
        for entry, (row, player) in enumerate(zip(rows, players, strict=True)):
            action, *state = step(*(column[entry, ...] for column in columns))
            actions[entry] = action.numpy()
            self._remember(row, player, state)
        return actions

    def _remember(self, row: int, player: int, tensors: Sequence[Any]) -> None:
        for array, tensor in zip(self.memory.values(), tensors, strict=True):
            array[row, player] = tensor.numpy()
