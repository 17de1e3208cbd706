"""Hands a fixed list of episodes to referees. Every one that is listed is played out."""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import numpy as np

from torchrl_envs_ext.evaluation.episode_runner import IN_EPISODE
from torchrl_envs_ext.pool.errors import WorkerError
from torchrl_envs_ext.pool.local import LocalPool
from torchrl_envs_ext.pool.shard import Factory
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import Episode, Episodes, RowConfig

Job = tuple[str, Sequence[int]]
"""A scenario's name, and the seeds whose first episodes are played as one batch."""


def split(name: str, seeds: Sequence[int], most: int, workers: int) -> list[Job]:
    """Returns batches of about equal size, as many for each of `workers`."""
    count = min(math.ceil(len(seeds) / (most * workers)) * workers, len(seeds))
    edges = [len(seeds) * part // count for part in range(count + 1)]
    return [(name, seeds[start:stop]) for start, stop in itertools.pairwise(edges)]


def play_all(
    referee: Factory,
    jobs: Sequence[Job],
    workers: int,
    timeout: float,
    on_episodes: Callable[[int], Any],
) -> list[dict[str, Any]]:
    """Returns the episodes' results in the order of `jobs`; the first failure ends all the work."""
    waiting = collections.deque(enumerate(jobs))
    results: list[dict[int, dict[str, Any]]] = [{} for _ in jobs]
    stop, counting = threading.Event(), threading.Lock()

    def work() -> None:
        # A pool for each worker: in a shared one, all would wait for any that resets.
        recipe = referee, RowConfig(), Episodes.of([Episode(0, 0)])
        pool = WorkerPool(*recipe, 1, timeout) if workers else LocalPool(*recipe)
        with contextlib.closing(pool):
            while not stop.is_set():
                try:
                    index, (name, seeds) = waiting.popleft()
                except IndexError:
                    return
                _run(pool, name, seeds, "reset", recipe[2], {"name": name, "seeds": seeds})
                while len(results[index]) < len(seeds) and not stop.is_set():
                    ended = _run(pool, name, seeds, "call", "play", ())
                    with counting:
                        results[index] |= ended
                        on_episodes(len(ended))

    if workers:
        with futures.ThreadPoolExecutor(workers, "evaluate") as threads:
            try:
                for finished in futures.as_completed(
                    [threads.submit(work) for _ in range(workers)]
                ):
                    finished.result()
            finally:
                stop.set()
    else:
        work()
    return [batch[row] for batch in results for row in sorted(batch)]


def _run(
    pool: LocalPool | WorkerPool, name: str, seeds: Sequence[int], method: str, *args: Any
) -> Any:
    outcome = pool.run(method, np.ones(1, np.bool_), *args)
    if not outcome.failures:
        return outcome.results.get(0)
    error: BaseException = outcome.failures[0]
    if isinstance(error, WorkerError) and error.__cause__ is not None:
        # A policy's mistake raises the same type with workers as without.
        error.__cause__.add_note(str(error))
        error = error.__cause__
    if not any(note.startswith(IN_EPISODE) for note in getattr(error, "__notes__", ())):
        error.add_note(f"Raised in the episodes of {name} with the seeds {list(seeds)}.")
    raise error
