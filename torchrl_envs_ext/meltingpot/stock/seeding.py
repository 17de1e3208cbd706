"""Seeds the global generators, from which Melting Pot's configs and bots draw."""

from __future__ import annotations

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

_GLOBAL_GENERATORS = threading.RLock()


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[list[bool]]:
    """Lends seeded global generators; the list then says whether any was drawn from."""
    with _GLOBAL_GENERATORS:
        saved: Any = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        start = _positions()
        used: list[bool] = []
        try:
            yield used
            used.append(_positions() != start)
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])


def _positions() -> tuple[Any, ...]:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2]
