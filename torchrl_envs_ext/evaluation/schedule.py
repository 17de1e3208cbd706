"""Hands a fixed list of episodes to referees. Every one that is listed is played out."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import numpy as np

from torchrl_envs_ext.pool.errors import WorkerError
from torchrl_envs_ext.pool.local import LocalPool
from torchrl_envs_ext.pool.share import Factory
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import Episode, Episodes, RowConfig

Job = tuple[str, int]
"""A scenario's name, and the seed whose first episode is played."""


def play_all(
    referee: Factory,
    jobs: Sequence[Job],
    workers: int,
    timeout: float,
    on_episode: Callable[[], Any],
) -> list[dict[str, Any]]:
    """Returns the results in the order of `jobs`; the first failure ends all the work."""
    waiting = collections.deque(enumerate(jobs))
    results: dict[int, dict[str, Any]] = {}
    stop, counting = threading.Event(), threading.Lock()

    def work() -> None:
        # A pool for each worker: in a shared one, all would wait for any that resets.
        recipe = referee, RowConfig(), Episodes.of([Episode(0, 0)])
        pool = WorkerPool(*recipe, 1, timeout) if workers else LocalPool(*recipe)
        with contextlib.closing(pool):
            while not stop.is_set():
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                episode = Episodes.of([Episode(job[1], 0)])
                row = _run(pool, job, "reset", episode, {"name": job[0]})
                while row is None and not stop.is_set():
                    row = _run(pool, job, "call", "play", ())
                if row is not None:
                    with counting:
                        results[index] = row
                        on_episode()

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
    return [results[index] for index in range(len(jobs))]


def _run(pool: LocalPool | WorkerPool, job: Job, method: str, *args: Any) -> Any:
    outcome = pool.run(method, np.ones(1, np.bool_), *args)
    if not outcome.failures:
        return outcome.results.get(0)
    error: BaseException = outcome.failures[0]
    if isinstance(error, WorkerError) and error.__cause__ is not None:
        # A policy's mistake raises the same type with workers as without.
        error.__cause__.add_note(str(error))
        error = error.__cause__
    error.add_note(f"Raised in the episode of {job[0]} with seed {job[1]}.")
    raise error
