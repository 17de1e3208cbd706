"""`objects()` and `watch=`: the arrays that tell of one kind of object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind
from torchrl_envs_ext.meltingpot.stock.values import as_python
from torchrl_envs_ext.protocol import Field

FIELDS = ("position", "orientation", "state", "mask")
"""In the order of the engine's `ObjectField`."""


class StatesByKind(dict[str, tuple[str, ...]]):
    """Refuses an unknown kind with the nearest names."""

    def __missing__(self, name: str) -> tuple[str, ...]:
        try:
            return self[_checks.one_of("kind of object", name, self)]
        except ValueError as error:
            raise KeyError(str(error)) from None


def fields(kind: ObjectKind) -> dict[str, Field]:
    own = Field((kind.most,), np.int32)
    forms = Field((kind.most, 2), np.int32), own, own, Field((kind.most,), np.bool_, choices=2)
    return dict(zip(FIELDS, forms, strict=True))


def checked_kind(name: Any, kinds: Mapping[str, ObjectKind]) -> ObjectKind:
    return kinds[_checks.one_of("kind of object", name, kinds)]


def checked_kinds(given: Any, kinds: Mapping[str, ObjectKind]) -> tuple[ObjectKind, ...]:
    given = as_python(given)
    if isinstance(given, str) or not isinstance(given, Sequence | set | frozenset):
        raise ValueError(f'watch must be a list of kinds, such as ["avatar"]; got {given!r}.')
    return tuple(sorted({checked_kind(name, kinds) for name in given}))


def from_lines(text: str, kind: ObjectKind) -> list[np.ndarray]:
    """Returns the `FIELDS`, given a line for each object: x, y, orientation and state."""
    lines = [line.split(" ", 3) for line in text.splitlines()]
    if len(lines) > kind.most or not {line[3] for line in lines} <= {*kind.states}:
        raise ValueError(
            f"The level's Lua has made objects or states of the kind {kind.name!r} that its "
            "settings do not list, so they cannot be read."
        )
    table = np.full((kind.most, 4), -1, np.int32)
    for row, (*numbers, state) in zip(table, lines, strict=False):
        row[:] = *map(int, numbers), kind.states.index(state)
    return [table[:, :2], table[:, 2], table[:, 3], table[:, 3] >= 0]
