"""A scenario's row as bytes: a line that lists some groups of named arrays, then their data."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.bots.base import Memory


def pack(groups: Sequence[Memory]) -> bytes:
    index = [{name: (a.dtype.str, a.shape) for name, a in group.items()} for group in groups]
    data = (array.tobytes() for group in groups for array in group.values())
    return b"".join([json.dumps(index).encode(), b"\n", *data])


def unpack(packed: bytes) -> list[Memory]:
    """The arrays are read-only."""
    offset = packed.index(b"\n") + 1
    groups = json.loads(packed[:offset])
    for group in groups:
        for name, (dtype, shape) in group.items():
            group[name] = np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape)
            offset += group[name].nbytes
    return groups
