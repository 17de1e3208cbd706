"""Hands a fixed list of episodes to referees. Every one that is listed is played out."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

from torchrl_envs_ext.pool.errors import WorkerError
from torchrl_envs_ext.pool.local import LocalPool
from torchrl_envs_ext.pool.rows import Rules
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import Episode

Job = tuple[str, int]
"""A scenario's name, and the seed whose first episode is played."""


def play_all(
    rules: Rules, jobs: Sequence[Job], workers: int, timeout: float, on_episode: Callable[[], Any]
) -> list[dict[str, Any]]:
    """Returns the results in the order of `jobs`; the first failure ends all the work."""
    waiting = collections.deque(enumerate(jobs))
    results: dict[int, dict[str, Any]] = {}
    stop, counting = threading.Event(), threading.Lock()

    def work() -> None:
        # A pool for each worker: in a shared one, all would wait for any that resets.
        first = [Episode(0, 0)]
        pool = WorkerPool(rules, first, 1, timeout) if workers else LocalPool(rules, first)
        with contextlib.closing(pool):
            while not stop.is_set():
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                row = _run(pool, job, "reset", Episode(job[1], 0), {"name": job[0]})
                while row is None and not stop.is_set():
                    row = _run(pool, job, "call", "play")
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
    outcome = pool.run(method, {0: args})
    if not outcome.failures:
        return outcome.results[0]
    error: BaseException = outcome.failures[0]
    if isinstance(error, WorkerError) and error.__cause__ is not None:
        # A policy's mistake raises the same type with workers as without.
        error.__cause__.add_note(str(error))
        error = error.__cause__
    error.add_note(f"Raised in the episode of {job[0]} with seed {job[1]}.")
    raise error
