"""Social measures of each episode. docs/watching.md defines them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.keys import RAW_REWARD
from torchrl_envs_ext.meltingpot.observing.events import EVENTS
from torchrl_envs_ext.meltingpot.rewards.definitions import ATTACKS, MEASURES, equality

__all__ = ["SocialMeasures", "social_measures"]

_Episode = tuple[int, bool, torch.Tensor]
"""Its row, whether it has ended, and (steps, players, 2): the rewards, and the hits taken."""


class SocialMeasures:
    """Measures episodes that span several batches, such as a `Collector`'s.

    Args:
        groups: The groups whose players count; all if None.
        timeout: For `peace`: the steps for which a hit counts, its own included.
    """

    def __init__(self, *, groups: str | Sequence[str] | None = None, timeout: int = 1) -> None:
        self._groups = [groups] if isinstance(groups, str) else groups
        self._timeout = _checks.integer("timeout", timeout, minimum=1)
        self._pending: list[torch.Tensor] = []

    def update(self, batch: TensorDictBase) -> TensorDict:
        """Takes the next steps of every row, and returns the episodes that ended in them.

        See `social_measures` for the forms of the batch and of the result.
        """
        return self._table([episode for episode in self._split(batch) if episode[1]])

    def forget(self, rows: Sequence[int]) -> None:
        """Drops the unfinished episodes of rows that were reset by hand."""
        for row in rows if self._pending else ():
            self._pending[row] = self._pending[row][:0]

    def state_dict(self) -> dict[str, Any]:
        """Returns the steps of the unfinished episodes."""
        return {"pending": [steps.clone() for steps in self._pending]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._pending = list(state["pending"])

    def _split(self, batch: TensorDictBase) -> Iterator[_Episode]:
        steps = self._steps(batch)
        rows, length, players, _ = steps.shape
        pending = self._pending or list(steps[:, :0])
        if (len(pending), pending[0].shape[1]) != (rows, players):
            raise ValueError(
                f"Earlier batches had {len(pending)} rows of {pending[0].shape[1]} players, and "
                f"this one has {rows} of {players}. Use one SocialMeasures for each env."
            )
        self._pending = pending
        done = batch["next", "done"].reshape(rows, length).cpu()
        real = _real_steps(batch, done)
        for row in range(rows):
            ends = done[row, real[row]].nonzero().flatten() + 1 + len(pending[row])
            played = torch.cat([pending[row], steps[row, real[row]]])
            *ended, pending[row] = played.tensor_split(ends.tolist())
            yield from ((row, True, episode) for episode in ended)
            if len(pending[row]):
                yield row, False, pending[row]

    def _steps(self, batch: TensorDictBase) -> torch.Tensor:
        """Returns (rows, time, players, 2). The hits are NaN if no events were counted."""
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
            reward, events = group.get(RAW_REWARD, group["reward"]), group.get(EVENTS, None)
            hits = torch.full_like(reward, torch.nan if events is None else 0)
            for attack in ATTACKS if events is not None else ():
                hits += events.get(f"{attack}_target", 0)
            parts.append(torch.cat([reward, hits], -1))
        steps = torch.cat(parts, -2).detach().cpu().double()
        return steps.reshape(-1, batch.shape[-1], *steps.shape[-2:])

    def _table(self, episodes: Sequence[_Episode]) -> TensorDict:
        values = [self._measure(*steps.unbind(-1)) for _, _, steps in episodes]
        columns = torch.tensor(values, dtype=torch.float64).reshape(-1, len(MEASURES)).T
        entries = {
            "row": torch.tensor([row for row, _, _ in episodes], dtype=torch.int64),
            "done": torch.tensor([done for _, done, _ in episodes], dtype=torch.bool),
            "steps": torch.tensor([len(steps) for _, _, steps in episodes], dtype=torch.int64),
            **dict(zip(MEASURES, columns.contiguous(), strict=True)),
        }
        return TensorDict(entries, batch_size=[len(episodes)])

    def _measure(self, rewards: torch.Tensor, hits: torch.Tensor) -> list[float]:
        returns = rewards.sum(0)
        time = torch.arange(1, len(rewards) + 1, dtype=torch.float64)[:, None]
        paid = rewards > 0
        sustainability = ((time * paid).sum(0) / paid.sum(0)).nanmean()
        last_hit = torch.where(hits > 0, time, -torch.inf).cummax(0).values
        unharmed = (time - last_hit >= self._timeout).double().mean()
        peace = torch.nan if hits.isnan().any() else unharmed
        measures = returns.sum(), equality(returns.numpy()), sustainability, peace
        return [float(value) for value in measures]


def _real_steps(batch: TensorDictBase, done: torch.Tensor) -> torch.Tensor:
    """Leaves out a `Collector`'s padding, and that of `rollout(break_when_all_done=True)`."""
    mask = batch.get(("collector", "mask"), torch.ones_like(done))
    real = mask.reshape(done.shape).cpu().clone()
    # The latter has no mask: a finished row repeats its last step.
    for row, time in (done[:, 1:] & done[:, :-1]).nonzero().tolist():
        steps = batch[np.unravel_index(row, batch.shape[:-1])] if batch.ndim > 1 else batch
        if (steps[time] == steps[time + 1]).all():
            real[row, time + 1] = False
    return real


def social_measures(
    rollout: TensorDictBase, *, groups: str | Sequence[str] | None = None, timeout: int = 1
) -> TensorDict:
    """Measures every episode of a rollout that begins with a reset.

    Args:
        rollout: Steps of a Melting Pot env, single or batched, with time last.
        groups: The groups whose players count; all if None.
        timeout: For `peace`: the steps for which a hit counts, its own included.

    Returns:
        One entry per episode, by row and then by time, on the CPU: "row", "steps",
        "done" (False for an episode that the rollout cut short), "collective_return",
        "equality", "sustainability" and "peace", which is NaN without `events=True`.
    """
    measures = SocialMeasures(groups=groups, timeout=timeout)
    return measures._table(list(measures._split(rollout)))
