"""Copies a Gym env's observations into arrays of fixed shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks, _keys
from torchrl_envs_ext.driving.gym import spaces
from torchrl_envs_ext.driving.gym.spaces import Path
from torchrl_envs_ext.protocol import Arrays, Field, Key

MaxLengths = Mapping[Any, int | None]

_LONGEST = 1_000_000
# DI-drive's lists of the route ahead, which its planner cuts from a buffer of 100 waypoints.
_ROUTE_LISTS = (("waypoint_list",), ("direction_list",))
_ROUTE_BUFFER = 100


def check_max_lengths(given: MaxLengths | None) -> dict[Path, int | None]:
    """Returns the lengths by path."""
    if not isinstance(given, Mapping | None):
        raise ValueError(f"max_lengths must be a dict such as {{'lidar': 4096}}, got {given!r}.")
    checked = {}
    for name, length in (given or {}).items():
        if length is not None:
            length = _checks.integer(f"max_lengths[{name!r}]", length, minimum=1, maximum=_LONGEST)
        checked[name if isinstance(name, tuple) else (name,)] = length
    return checked


def _channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and not (shape[0] < shape[2] and shape[0] <= shape[1])


@dataclasses.dataclass(frozen=True)
class _Entry:
    """An entry of one shape. An image becomes channels-first."""

    path: Path
    key: Key
    source: Field

    def fields(self) -> dict[Key, Field]:
        field = self.source
        if _channels_last(field.shape):
            bounds = (b if b is None else np.moveaxis(b, 2, 0) for b in (field.low, field.high))
            field = Field((field.shape[2], *field.shape[:2]), np.float32, *bounds)
        return {self.key: field}

    def store(self, value: np.ndarray, out: Arrays) -> None:
        shape = self.source.shape
        if value.shape != shape and not value.size == out[self.key].size == 1:
            raise self._misfit(value)
        value = value.reshape(shape)
        out[self.key][...] = np.moveaxis(value, 2, 0) if _channels_last(shape) else value

    def _misfit(self, value: np.ndarray) -> ValueError:
        name = self.path[0] if len(self.path) == 1 else self.path
        return ValueError(
            f"The observation {spaces.label(self.path)} has shape {value.shape}, but "
            f"{self.source.shape} was expected. If its length varies, pass "
            f"max_lengths={{{name!r}: N}} with its greatest length; or else an "
            "observation_space= that fits it, or leaves it out."
        )


@dataclasses.dataclass(frozen=True)
class _PaddedEntry(_Entry):
    """An entry whose first axis varies: zeros fill the rest, and a mask tells them apart."""

    @property
    def _mask(self) -> Key:
        return (*self.key[:-1], f"{self.key[-1]}_mask")

    def fields(self) -> dict[Key, Field]:
        mask = Field(self.source.shape[:1], np.bool_, choices=2)
        return {self.key: self.source, self._mask: mask}

    def store(self, value: np.ndarray, out: Arrays) -> None:
        most, *row = self.source.shape
        if value.shape == (0,):  # An empty list has lost its other axes.
            value = value.reshape(0, *row)
        if not value.ndim or len(value) > most or list(value.shape[1:]) != row:
            raise self._misfit(value)
        out[self.key][: len(value)], out[self.key][len(value) :] = value, 0
        out[self._mask][...] = np.arange(most) < len(value)


class Observations:
    """Stores an env's observations as float32.

    Args:
        description: The observation space, or one observation.
        max_lengths: The entries to pad, by path; None leaves one as it is.
    """

    def __init__(self, description: Any, max_lengths: Mapping[Path, int | None]) -> None:
        leaves = list(spaces.leaves(description))
        if unknown := [spaces.label(p) for p in max_lengths if all(p != q for _, q, _ in leaves)]:
            raise ValueError(
                f"max_lengths names {', '.join(unknown)}, but the observation has only "
                f"{', '.join(spaces.label(path) for _, path, _ in leaves)}."
            )
        keys = [k if p and isinstance(p[0], str) else ("observation", *k) for k, p, _ in leaves]
        keys = _keys.clear_of_root(keys, ("outcome", "episode_return"))
        self._entries: list[_Entry] = []
        self.fields: dict[Key, Field] = {}
        for key, (_, path, leaf) in zip(keys, leaves, strict=True):
            entry = _entry(path, key, leaf, max_lengths)
            self._entries.append(entry)
            for name, field in entry.fields().items():
                if self.fields.setdefault(name, field) is not field:
                    raise ValueError(
                        f"Two observations would be named {name}. If one is the env's own mask, "
                        "give the entry that it covers None in max_lengths=."
                    )

    def store(self, observation: Any, out: Arrays) -> None:
        for entry in self._entries:
            value = observation
            try:
                for index in entry.path:
                    value = value[index]
            except (KeyError, IndexError, TypeError):
                label = spaces.label(entry.path)
                raise ValueError(f"The env's observation has no entry {label}.") from None
            entry.store(np.asarray(value, out[entry.key].dtype), out)


def _entry(path: Path, key: Key, leaf: Any, max_lengths: Mapping[Path, int | None]) -> _Entry:
    field, default = spaces.observation_field(leaf, path), None
    if path in _ROUTE_LISTS and field.shape:
        default = field.shape[0] if hasattr(leaf, "sample") else max(field.shape[0], _ROUTE_BUFFER)
    length = max_lengths.get(path, default)
    if length is None:
        return _Entry(path, key, field)
    if not field.shape:
        raise ValueError(f"max_lengths names {spaces.label(path)}, which is not a list of numbers.")
    # No bounds: the padding may lie outside them.
    return _PaddedEntry(path, key, Field((length, *field.shape[1:]), np.float32))
