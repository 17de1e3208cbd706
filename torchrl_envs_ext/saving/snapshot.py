"""Episodes in progress, held in memory so that an env can go back to them."""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext.protocol import Key


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `env.snapshot()` returns. Index it as a list to get a snapshot of some of its rows."""

    game: Mapping[str, Any]
    """What must be equal in the env that restores it."""
    copy_format: str | None
    """An env with another one replays the actions, and does not read the copied worlds."""
    columns: Mapping[str, np.ndarray]
    """Each has an entry for each row."""
    actions: Mapping[Key, np.ndarray]
    """By step, then by row. Those beyond a row's own steps mean nothing."""
    transforms: tuple[tuple[str, Any], ...] | None = None
    """If it was taken through transforms: the name of each that remembers, and what it keeps for
    all rows together. What they keep for each row is in `columns`."""

    def __reduce__(self) -> tuple[Any, ...]:
        content = pickle.dumps(vars(self))  # The engine trusts a world's bytes.
        return _unpickled, (content, hashlib.sha256(content).digest())

    def __len__(self) -> int:
        return len(self.columns["steps"])

    def __getitem__(self, rows: Any) -> Snapshot:
        chosen = np.arange(len(self))[rows] if isinstance(rows, slice) else listed(rows, len(self))
        columns = {name: column[chosen] for name, column in self.columns.items()}
        actions = {key: track.take(chosen, 1) for key, track in self.actions.items()}
        return dataclasses.replace(self, columns=columns, actions=actions)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Snapshot(rows={len(self)}, frames={self.columns['frames']})"

    def with_columns(self, **columns: np.ndarray) -> Snapshot:
        """Returns one that also holds what a wrapper of the env keeps for each row."""
        return dataclasses.replace(self, columns={**self.columns, **columns})


def _unpickled(content: bytes, checksum: bytes) -> Snapshot:
    if hashlib.sha256(content).digest() != checksum:
        raise ValueError("The snapshot is damaged: its checksum does not match.")
    return Snapshot(**pickle.loads(content))


def listed(rows: Any, size: int) -> np.ndarray:
    """Returns the numbers of the rows in an index, a list of them, or a mask."""
    given = np.asarray(rows.cpu() if isinstance(rows, torch.Tensor) else rows).reshape(-1)
    if given.dtype == np.bool_ and len(given) == size:
        return np.flatnonzero(given)
    if len(given) and (given.dtype.kind not in "iu" or given.min() < -size or given.max() >= size):
        raise ValueError(
            f"Rows are named by indices below {size}, or by a mask of {size} bools; got {rows!r}."
        )
    return given.astype(np.int64) % size


def placement(snapshot: Any, rows: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the env's rows that a restore fills, and the snapshot's row for each."""
    if not isinstance(snapshot, Snapshot):
        raise TypeError(
            f"restore() takes what snapshot() returned, got {type(snapshot).__name__}. For a "
            "state_dict(), call load_state_dict()."
        )
    targets = np.arange(size) if rows is None else listed(rows, size)
    if rows is not None and len(np.unique(targets)) < len(targets):
        raise ValueError(f"`rows` names a row twice: {rows!r}.")
    if len(snapshot) == 1:
        return targets, np.zeros_like(targets)
    if len(snapshot) == len(targets):
        return targets, np.arange(len(targets))
    if len(snapshot) == size:
        return targets, targets
    raise ValueError(
        f"A snapshot of {len(snapshot)} rows cannot fill {len(targets)}. Pick one with "
        "snapshot[i], or name as many `rows` as it has."
    )
