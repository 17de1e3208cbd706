"""A batch of games as NumPy arrays with one row for each player, for the vector envs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext._compat import trusted_tensordict
from torchrl_envs_ext.adapters import _games, _numpy_env
from torchrl_envs_ext.adapters._numpy_env import Observation
from torchrl_envs_ext.core.env import SimulatorEnv, one_at_a_time
from torchrl_envs_ext.meltingpot.keys import EVENTS, PLAYERS, RAW_REWARD, WORLD
from torchrl_envs_ext.saving.snapshot import Snapshot


class Shown(NamedTuple):
    """What all rows show at one time. No later call writes to these arrays."""

    observations: Observation
    infos: dict[str, Any]
    terminated: np.ndarray
    truncated: np.ndarray


class PlayerRows:
    """Row `game * players + player` is that player of that game.

    Masks have one flag for each row, which is the same for all players of a game.

    Attributes:
        env: The batched TorchRL env.
        ended: The rows that wait for a reset; None before the first.
    """

    def __init__(self, name: Any, games: int, options: Mapping[str, Any]) -> None:
        _games.refuse(options, ["group_map"], "every player is a row, whatever its group")
        self.games = games = _checks.integer("num_envs", games, minimum=1)
        env, self.rewards = _numpy_env.build(name, {**options, "num_envs": games})
        self.env = env
        (self._group,) = env.group_map
        self.players = len(env.agent_names)
        self.size = games * self.players
        self.observation_space = _numpy_env.observation_space(env, self._group)
        self.action_space: spaces.Discrete = spaces.Discrete(len(env.action_names))
        self._world = _numpy_env.world_names(env)
        self.ended: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "ended": None}  # The env's copy has no episode.

    def reset(
        self, seed: Any = None, rows: np.ndarray | None = None, variant: int | None = None
    ) -> Shown:
        """Starts the next episodes, or the first of `seed`. The other rows show what they did."""
        mask = None if rows is None else TensorDict(_reset=self._by_game(rows))
        # The public methods merge and check TensorDicts, which costs more than a small batch.
        data = self.env._reset(mask, seed=seed, variant=variant)
        self.rewards.restart(slice(None) if rows is None else rows[:: self.players])
        return self._shown(data)

    def restore(self, snapshot: Snapshot, games: Any, reseed: bool) -> Shown:
        if self.ended is None and games is not None:
            raise RuntimeError("Some games have no episode yet. Call reset(), or restore them all.")
        return self._shown(self.rewards.restore(snapshot, games, reseed))

    def step(self, actions: Any) -> tuple[Shown, np.ndarray]:
        """Returns the next frame and the rewards. Rows that had ended restart, unpaid."""
        if self.ended is None:
            raise RuntimeError("The env has not been reset. Call reset() before step().")
        shape = torch.Size((self.games, self.players))
        chosen = torch.from_numpy(self._checked(actions, self.ended).reshape(shape))
        entries: dict[str, Any] = {self._group: trusted_tensordict({"action": chosen}, shape, None)}
        if self.ended.any():
            _restart_undrawn(self.env, np.flatnonzero(self.ended[:: self.players]).tolist())
            self.rewards.restart(self.ended[:: self.players])
            entries["_step"] = self._by_game(~self.ended)
        data = self.env._step(trusted_tensordict(entries, shape[:1], None))
        self.rewards.shape(data)
        rewards = data.get(self._group).get("reward").numpy().reshape(-1)
        rewards[self.ended] = 0  # A shaping may charge players who are paid nothing.
        return self._shown(data), rewards

    def _checked(self, actions: Any, ended: np.ndarray) -> np.ndarray:
        given, count = np.asarray(actions), self.action_space.n
        if given.shape != (self.size,) or given.dtype.kind not in "iu":
            raise ValueError(
                f"Expected integer actions of shape ({self.size},), for {self.games} games of "
                f"{self.players} players; got {given.dtype} of shape {given.shape}."
            )
        if (bad := ((given < 0) | (given >= count)) & ~ended).any():
            row = int(bad.argmax())
            raise ValueError(
                f"The action in {self.describe(row)} is {given[row]}; expected an integer from 0 "
                f"to {count - 1}."
            )
        return given.astype(np.int64)

    def describe(self, row: int) -> str:
        game, player = divmod(row, self.players)
        return f"row {row} (player_{player} of game {game})"

    def _by_game(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(rows[:: self.players].copy())

    def _shown(self, data: TensorDictBase) -> Shown:
        players = data.get(self._group)
        infos: dict[str, Any] = {}
        observations = {
            name: value.numpy().reshape(self.size, *value.shape[2:])
            for name, value in players.get(PLAYERS).items()
        }
        if (events := players.get(EVENTS, None)) is not None:
            infos[EVENTS] = {name: counts.numpy().reshape(-1) for name, counts in events.items()}
        if (raw := players.get(RAW_REWARD, None)) is not None:
            infos[RAW_REWARD] = raw.numpy().reshape(-1)
        if self._world:
            infos[WORLD] = {
                name: _repeated(data[name].numpy(), self.players) for name in self._world
            }
        terminated, truncated = (flags.repeat(self.players) for flags in _numpy_env.endings(data))
        self.ended = terminated | truncated
        return Shown(observations, infos, terminated, truncated)

    def worlds(self) -> np.ndarray:
        """Returns each game's picture of the world."""
        return self.env.render().numpy()

    def by_row(self, by_game: Iterable[Any]) -> list[Any]:
        """Returns each game's value once for each of its rows, which share it."""
        return [value for value in by_game for _ in range(self.players)]


@one_at_a_time
def _restart_undrawn(env: SimulatorEnv, games: list[int]) -> None:
    """A reset would draw every game, and among thousands one restarts in nearly every step."""
    env._ready("step")
    env._reset_rows(games, {})


def split(arrays: Mapping[str, Any], rows: np.ndarray) -> np.ndarray:
    """Returns an array of dicts, nested as `arrays` is, with one for each row of the mask.

    Both libraries ask for these, and built-in iterators make them with no Python loop. They hold
    copies, so they keep no batch alive.
    """
    count = np.count_nonzero(rows)
    columns = [zip(itertools.repeat(name), _column(value, rows)) for name, value in arrays.items()]
    items = zip(*columns, strict=True) if columns else itertools.repeat(())
    return np.fromiter(map(dict, items), object, count)


def _column(value: Any, rows: np.ndarray) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return split(value, rows)
    return value[rows] if value.ndim > 1 else value[rows].tolist()


def _repeated(values: Any, times: int) -> Any:
    """Watched objects come as dicts of arrays."""
    if isinstance(values, dict):
        return {name: _repeated(each, times) for name, each in values.items()}
    return values.repeat(times, 0)
