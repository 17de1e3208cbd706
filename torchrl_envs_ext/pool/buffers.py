"""The arrays of a whole batch, laid out in one block of memory."""

from __future__ import annotations

import math
import mmap
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import psutil

from torchrl_envs_ext.protocol import Field, Key, Layout

_ALIGNMENT = 64


def _span(field: Field, rows: int) -> int:
    if np.dtype(field.dtype).hasobject:
        return 0
    size = rows * math.prod(field.shape) * np.dtype(field.dtype).itemsize
    return -(-size // _ALIGNMENT) * _ALIGNMENT


_ENDING = Field((), np.uint8)
_FRAMES = Field((), np.int64)


def size_of(layout: Layout, rows: int) -> int:
    """Returns the bytes that `Buffers` needs."""
    groups = (layout.observations, layout.actions, layout.rewards)
    fields = [_ENDING, _FRAMES, *(f for group in groups for f in group.values())]
    return sum(_span(field, rows) for field in fields)


def check_fits(layout: Layout, rows: int) -> None:
    """Refuses a batch whose one step would fill the machine: the system would kill it later."""
    size = size_of(layout, rows) + rows * layout.info.get("row_bytes", 0)
    memory = psutil.virtual_memory().total
    if size > memory:
        raise MemoryError(
            f"One step of {rows:,} envs takes {size / 1e9:.1f} GB, and this machine has "
            f"{memory / 1e9:.1f} GB. Lower num_envs, or ask for smaller observations."
        )


class Buffers:
    """One array per field, with the row first. Text stays outside the block."""

    def __init__(self, layout: Layout, rows: int, fd: int | None = None) -> None:
        size = size_of(layout, rows)
        self._block: Any = np.zeros(size, np.uint8) if fd is None else mmap.mmap(fd, size)
        self._rows = rows
        self._offset = 0
        self.endings = self._carve(_ENDING)
        self.frames = self._carve(_FRAMES)
        self.observations = self._carve_all(layout.observations)
        self.actions = self._carve_all(layout.actions)
        self.rewards = self._carve_all(layout.rewards)
        self.text_in = [a for a in self.actions.values() if a.dtype.hasobject]
        self.text_out = [a for a in self.observations.values() if a.dtype.hasobject]

    def _carve_all(self, fields: Mapping[Key, Field]) -> dict[Key, np.ndarray]:
        return {key: self._carve(field) for key, field in fields.items()}

    def _carve(self, field: Field) -> np.ndarray:
        shape = (self._rows, *field.shape)
        if np.dtype(field.dtype).hasobject:
            return np.full(shape, "", object)
        array = np.ndarray(shape, field.dtype, self._block, self._offset)
        self._offset += _span(field, self._rows)
        return array


def open_shared_file() -> int:
    """Returns a nameless file, which the system frees with its last user.

    A memfd is ordinary memory: the size of /dev/shm does not limit it.
    """
    if hasattr(os, "memfd_create"):
        try:
            return os.memfd_create("torchrl_envs_ext")
        except OSError:
            pass  # Some sandboxes forbid it.
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def reserve(fd: int, size: int) -> None:
    """Claims the memory now, so that a shortage is an error and not a bus error."""
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(fd, 0, size)
        else:
            with open(fd, "wb", closefd=False) as file:
                file.write(bytes(size))
    except OSError as error:
        raise MemoryError(
            f"Could not get {size / 1e6:.1f} MB of shared memory for the workers "
            f"({error.strerror}). Lower num_envs, or pass num_workers=0."
        ) from error
