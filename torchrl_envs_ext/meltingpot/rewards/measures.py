"""Social measures of each episode. docs/watching.md defines them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.keys import ON_MAP, RAW_REWARD
from torchrl_envs_ext.meltingpot.observing.events import EVENTS
from torchrl_envs_ext.meltingpot.rewards.definitions import ATTACKS, MEASURES, equality

__all__ = ["SocialMeasures", "social_measures"]

_Episode = tuple[int, bool, np.ndarray]
"""Its row, whether it has ended, and (steps, players, 2): the rewards, and breaches of peace."""


class SocialMeasures:
    """Measures episodes that span several batches, such as a `Collector`'s.

    Args:
        groups: The groups whose players count; all if None.
        timeout: If given, `peace` goes by attacks, each of which counts for so many steps, and
            not by the time that players spend removed.
    """

    def __init__(
        self, *, groups: str | Sequence[str] | None = None, timeout: int | None = None
    ) -> None:
        self._groups = [groups] if isinstance(groups, str) else groups
        self._timeout = None if timeout is None else _checks.integer("timeout", timeout, minimum=1)
        self._pending: list[list[np.ndarray]] = []
        """By row: the stretches of its unfinished episode."""

    def update(self, batch: TensorDictBase) -> TensorDict:
        """Takes the next steps of every row, and returns the episodes that ended in them.

        See `social_measures` for the forms of the batch and of the result.
        """
        return self._table(list(self._split(batch)))

    def forget(self, rows: Sequence[int]) -> None:
        """Drops the unfinished episodes of rows that were reset by hand."""
        for row in rows if self._pending else ():
            self._pending[row] = [self._pending[row][0][:0]]

    def state_dict(self) -> dict[str, Any]:
        """Returns the steps of the unfinished episodes."""
        pending = [torch.from_numpy(np.concatenate(own)) for own in self._pending]
        return {"pending": pending, "by_removal": self._timeout is None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._pending = [[steps.numpy(force=True).copy()] for steps in state["pending"]]
        if state.get("by_removal", False) != (self._timeout is None):
            for (steps,) in self._pending:  # Their peace is unknown.
                steps[..., 1] = np.nan

    def _split(self, batch: TensorDictBase) -> Iterator[_Episode]:
        """Yields the episodes that end."""
        steps = self._steps(batch)
        rows, length, players, _ = steps.shape
        pending = self._pending or [[own[:0]] for own in steps]
        if (len(pending), pending[0][0].shape[1]) != (rows, players):
            raise ValueError(
                f"Earlier batches had {len(pending)} rows of {pending[0][0].shape[1]} players, and "
                f"this one has {rows} of {players}. Use one SocialMeasures for each env."
            )
        self._pending = pending
        done = batch["next", "done"].reshape(rows, length).numpy(force=True)
        real = _real_steps(batch, done)
        for row, is_plain in enumerate((real & ~done).all(1).tolist()):
            rest = steps[row]
            if not is_plain:
                *ended, rest = np.split(rest[real[row]], np.flatnonzero(done[row, real[row]]) + 1)
                for last in ended:
                    yield row, True, np.concatenate([*pending[row], last])
                    pending[row] = []
            pending[row].append(rest)

    def _unfinished(self) -> list[_Episode]:
        joined = enumerate(map(np.concatenate, self._pending))
        return [(row, False, steps) for row, steps in joined if len(steps)]

    def _steps(self, batch: TensorDictBase) -> np.ndarray:
        """Returns (rows, time, players, 2)."""
        after = batch.get("next", None) if isinstance(batch, TensorDictBase) else None
        found = {
            name: group
            for name, group in ({} if after is None else after).items()
            if isinstance(group, TensorDictBase) and group.get("reward", None) is not None
        }
        if not found or not batch.ndim or not batch.numel():
            raise ValueError(
                'Expected a rollout or a Collector\'s batch, with ("next", group, "reward") and '
                "with time as its last dimension."
            )
        if self._groups is not None and not self._groups:
            raise ValueError(f"groups is empty. Name some of {list(found)}, or pass None.")
        parts = []
        for name in dict.fromkeys(self._groups or found):
            group = found[_checks.one_of("group", name, found)]
            reward = group.get(RAW_REWARD, group["reward"])
            parts.append(torch.cat([reward, self._breaches(group, reward)], -1))
        steps = torch.cat(parts, -2).detach().cpu().double().numpy()
        return steps.reshape(-1, batch.shape[-1], *steps.shape[-2:])

    def _breaches(self, group: TensorDictBase, like: torch.Tensor) -> torch.Tensor:
        """Returns whether each player is removed, or with a timeout its hits; NaN if unknown."""
        known = group.get(EVENTS if self._timeout else ON_MAP, None)
        if known is None:
            return torch.full_like(like, torch.nan)
        if not self._timeout:
            return known.logical_not().to(like.dtype)
        return sum((known.get(f"{attack}_target", 0) for attack in ATTACKS), torch.zeros_like(like))

    def _table(self, episodes: Sequence[_Episode]) -> TensorDict:
        values = [self._measure(steps[..., 0], steps[..., 1]) for _, _, steps in episodes]
        columns = torch.tensor(values, dtype=torch.float64).reshape(-1, len(MEASURES)).T
        entries = {
            "row": torch.tensor([row for row, _, _ in episodes], dtype=torch.int64),
            "done": torch.tensor([done for _, done, _ in episodes], dtype=torch.bool),
            "steps": torch.tensor([len(steps) for _, _, steps in episodes], dtype=torch.int64),
            **dict(zip(MEASURES, columns.contiguous(), strict=True)),
        }
        return TensorDict(entries, batch_size=[len(episodes)])

    def _measure(self, rewards: np.ndarray, breaches: np.ndarray) -> list[float]:
        returns, paid = rewards.sum(0), rewards > 0
        time, counts = np.arange(1, len(rewards) + 1)[:, None], paid.sum(0)
        times = (time * paid).sum(0)[counts > 0] / counts[counts > 0]
        last = np.maximum.accumulate(np.where(breaches > 0, time, -np.inf))
        peace = np.nan if np.isnan(breaches).any() else (time - last >= (self._timeout or 1)).mean()
        measures = returns.sum(), equality(returns), times.mean() if len(times) else np.nan, peace
        return [float(value) for value in measures]


def _real_steps(batch: TensorDictBase, done: np.ndarray) -> np.ndarray:
    """Leaves out a `Collector`'s padding, and that of `rollout(break_when_all_done=True)`."""
    real, mask = np.ones_like(done), batch.get(("collector", "mask"), None)
    if mask is not None:
        real &= mask.reshape(done.shape).numpy(force=True)
    # The latter has no mask: a finished row repeats its last step.
    for row, time in np.argwhere(done[:, 1:] & done[:, :-1]).tolist():
        steps = batch[np.unravel_index(row, batch.shape[:-1])] if batch.ndim > 1 else batch
        if (steps[time] == steps[time + 1]).all():
            real[row, time + 1] = False
    return real


def social_measures(
    rollout: TensorDictBase,
    *,
    groups: str | Sequence[str] | None = None,
    timeout: int | None = None,
) -> TensorDict:
    """Measures every episode of a rollout that begins with a reset.

    Args:
        rollout: Steps of a Melting Pot env, single or batched, with time last.
        groups: The groups whose players count; all if None.
        timeout: As for `SocialMeasures`.

    Returns:
        One entry per episode, by row and then by time, on the CPU: "row", "steps",
        "done" (False for an episode that the rollout cut short), "collective_return",
        "equality", "sustainability" and "peace", which is NaN without `events=True`.
    """
    measures = SocialMeasures(groups=groups, timeout=timeout)
    episodes = [*measures._split(rollout), *measures._unfinished()]
    return measures._table(sorted(episodes, key=lambda episode: episode[0]))
