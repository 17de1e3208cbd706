"""The saved form of an env: each row's episode, and the actions played in it."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext.protocol import Episode, Field, Key
from torchrl_envs_ext.saving.versions import check_version

VERSION = 3
_PLAIN = ("version", "identity", "recipe", "seeded", "rows")


@dataclasses.dataclass(frozen=True)
class SavedRow:
    """One row. Without an `episode`, it is waiting for a reset."""

    upcoming: Episode
    episode: Episode | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    actions: Mapping[Key, np.ndarray] = dataclasses.field(default_factory=dict)
    """The first axis is time."""
    outcome: tuple[int, int] = (0, 0)
    """The frame count and `Ending` that the actions lead to."""
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Plain values that the env keeps beside the simulator."""
    copy: bytes = b""
    """The simulator's `copy_out`, if it was saved: a way to the same moment without playing."""
    copy_format: str | None = None
    """Only a simulator with this format may be given the copy."""

    @property
    def steps(self) -> int:
        return min(map(len, self.actions.values()), default=0)


def plain(value: Any) -> Any:
    """Returns a copy in JSON's types, so that tuples and lists compare equal."""

    def convert(item: Any) -> Any:
        if isinstance(item, Mapping):
            return dict(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(f"Cannot save a {type(item).__name__}: a state holds only plain values.")

    return json.loads(json.dumps(value, default=convert))


def check_versioned(state: Any, what: str, newest: int = VERSION) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError(f"This is not {what}: it has no 'version' entry.")
    check_version("The state", plain(state["version"]), newest)


def _checksum(rows: str, actions: torch.Tensor) -> torch.Tensor:
    digest = hashlib.sha256(rows.encode() + actions.numpy(force=True).tobytes()).digest()
    return torch.tensor(list(digest), dtype=torch.uint8)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pack(
    rows: Sequence[SavedRow], identity: Mapping[str, Any], recipe: Mapping[str, Any], seeded: bool
) -> collections.OrderedDict[str, Any]:
    entries = [
        {
            "upcoming": dataclasses.astuple(row.upcoming),
            "episode": row.episode and dataclasses.astuple(row.episode),
            "options": plain(row.options),
            "steps": row.steps,
            "outcome": row.outcome,
            **({"notes": plain(row.notes)} if row.notes else {}),
            **({"copy": [row.copy_format, len(row.copy), _digest(row.copy)]} if row.copy else {}),
        }
        for row in rows
    ]
    block = b"".join(row.actions[key].tobytes() for row in rows for key in sorted(row.actions))
    state = seal(VERSION, entries, "actions", block, identity, recipe, seeded)
    if copies := bytearray().join(row.copy for row in rows):
        state["copies"] = torch.frombuffer(copies, dtype=torch.uint8).clone()
    return state


def seal(
    version: int,
    rows: Any,
    block_name: str,
    block: bytes,
    identity: Mapping[str, Any],
    recipe: Mapping[str, Any],
    seeded: bool,
) -> collections.OrderedDict[str, Any]:
    """Returns a state that holds plain `rows` and a block of bytes, under one checksum."""
    # Text, since TorchRL's collectors turn what they can into tensors, and seeds have no limit.
    text = json.dumps(rows)
    tensor = torch.from_numpy(np.frombuffer(block, np.uint8).copy())
    return collections.OrderedDict(
        version=version,
        identity=plain(identity),
        recipe=plain(recipe),
        seeded=seeded,
        rows=text,
        **{block_name: tensor},
        checksum=_checksum(text, tensor),
    )


def is_blank(state: Any) -> bool:
    """Tells whether a state is empty, or is what `EnvCreator` leaves: no tensors."""
    return isinstance(state, Mapping) and set(state) in (set(), set(_PLAIN))


def batch_size(state: Any) -> int | None:
    """Returns the `num_envs` of the env that saved a state. `unpack` reports a damaged one."""
    identity = state.get("identity") if isinstance(state, Mapping) else None
    return identity.get("num_envs") if isinstance(identity, Mapping) else None


def check_identity(saved: Mapping[str, Any], own: Mapping[str, Any], what: str = "state") -> None:
    differences = [
        f"{name} is {saved.get(name)!r} in the {what}, but {own.get(name)!r} here"
        for name in {**own, **saved}
        if saved.get(name) != own.get(name)
    ]
    if differences:
        raise ValueError(
            f"The {what} comes from another kind of env: {'; '.join(differences)}. "
            f"Build the env as it was when the {what} was saved."
        )


def unseal(
    state: Any, block_name: str, identity: Mapping[str, Any], newest: int = VERSION
) -> tuple[Any, bytes]:
    """Returns a state's rows and block, if it is whole and comes from an env like this one."""
    check_versioned(state, "the state_dict() of an env", newest)
    if isinstance(state.get("identity"), Mapping):  # Another kind of env has another block.
        check_identity(plain(state["identity"]), plain(identity))
    kinds = {"identity": Mapping, "rows": str, block_name: torch.Tensor, "checksum": torch.Tensor}
    for name, kind in {**kinds, "seeded": object}.items():
        if name not in state or not isinstance(state[name], kind):
            raise ValueError(f"The state is damaged: {name!r} is missing or has the wrong type.")
    if state[block_name].dtype != torch.uint8:
        raise ValueError(f"The state is damaged: {block_name!r} has the wrong dtype.")
    if state["checksum"].tolist() != _checksum(state["rows"], state[block_name]).tolist():
        raise ValueError("The state is damaged: its checksum does not match.")
    return json.loads(state["rows"]), state[block_name].numpy(force=True).tobytes()


def unpack(state: Any, identity: Mapping[str, Any], fields: Mapping[Key, Field]) -> list[SavedRow]:
    """Returns the rows that `pack` was given, after the checks of `unseal`."""
    entries, block = unseal(state, "actions", identity)
    stored = state.get("copies")
    copies = io.BytesIO(stored.numpy(force=True).tobytes() if torch.is_tensor(stored) else b"")
    offset, rows = 0, []
    for entry in entries:
        actions = {}
        for key in sorted(fields):
            shape = (entry["steps"], *fields[key].shape)
            array = actions[key] = np.empty(shape, fields[key].dtype)
            piece = block[offset : offset + array.nbytes]
            offset += array.nbytes
            if len(piece) == array.nbytes:
                array[...] = np.frombuffer(piece, array.dtype).reshape(shape)
        episode = entry["episode"] and Episode(*entry["episode"])
        upcoming, outcome = Episode(*entry["upcoming"]), tuple(entry["outcome"])
        notes = entry.get("notes", {})
        row = SavedRow(upcoming, episode, entry["options"], actions, outcome, notes)
        if "copy" in entry:
            copy_format, size, digest = entry["copy"]
            row = dataclasses.replace(row, copy=copies.read(size), copy_format=copy_format)
            if _digest(row.copy) != digest:
                raise ValueError("The state is damaged: 'copies' is missing, or has been changed.")
        rows.append(row)
    if offset != len(block):
        raise ValueError("The state's actions have another shape or dtype than this env's.")
    return rows
