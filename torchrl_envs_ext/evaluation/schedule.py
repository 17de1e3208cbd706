"""Plays a fixed list of batches, in this process or in workers. Every episode is played out."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence, Set
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np

from torchrl_envs_ext.evaluation.episodes import PopulatedGame, Results
from torchrl_envs_ext.evaluation.matches import IN_EPISODE
from torchrl_envs_ext.pool.errors import WorkerError
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import (
    Arrays,
    Ending,
    Episode,
    Episodes,
    Layout,
    RowConfig,
    Simulator,
)

# A worker answers this often, so that Ctrl-C is soon obeyed and a hang is noticed.
_TURN_SECONDS = 0.05


class Job(NamedTuple):
    """A game's name, and the seeds whose first episodes are played as one batch."""

    name: str
    seeds: Sequence[int]


OnResults = Callable[[Job, Results], None]


def plan(game: PopulatedGame, seeds: Sequence[int], done: Set[int], workers: int) -> list[Job]:
    """Returns the batches that play all seeds but those `done`, for so many workers to share."""
    if game.depends_on_batch:  # Then only the same batches give the same episodes.
        return [job for job in _split(game, seeds, 1) if not done >= set(job.seeds)]
    return _split(game, [seed for seed in seeds if seed not in done], workers)


def _split(game: PopulatedGame, seeds: Sequence[int], workers: int) -> list[Job]:
    """Returns batches of about equal size, as many for each of `workers`."""
    count = min(math.ceil(len(seeds) / (game.most_rows * workers)) * workers, len(seeds))
    edges = [len(seeds) * part // max(count, 1) for part in range(count + 1)]
    return [Job(game.name, seeds[start:stop]) for start, stop in itertools.pairwise(edges)]


def play_here(
    games: Mapping[str, PopulatedGame], jobs: Sequence[Job], threads: int, on_results: OnResults
) -> None:
    for job in jobs:
        with _naming(job), contextlib.closing(games[job.name].play(job.seeds, threads)) as frames:
            for ended in filter(None, frames):
                on_results(job, ended)


def play_in_workers(
    games: Mapping[str, PopulatedGame],
    jobs: Sequence[Job],
    workers: int,
    timeout: float,
    on_results: OnResults,
) -> None:
    """The first failure ends all the work."""
    waiting, stop, reporting = collections.deque(jobs), threading.Event(), threading.Lock()
    factory, first = functools.partial(_JobPlayer, games), Episodes.of([Episode(0, 0)])

    def work() -> None:
        # A pool for each worker: in a shared one, all would wait for any that resets.
        with contextlib.closing(WorkerPool(factory, RowConfig(), first, 1, timeout)) as pool:
            while not stop.is_set():
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                with _naming(job):
                    _ask(pool, "reset", first, {"job": job})
                    left = len(job.seeds)
                    while left and not stop.is_set():
                        if ended := _ask(pool, "call", "take_turn", ()):
                            left -= len(ended)
                            with reporting:
                                on_results(job, ended)

    with futures.ThreadPoolExecutor(workers, "evaluate") as threads:
        try:
            for finished in futures.as_completed([threads.submit(work) for _ in range(workers)]):
                finished.result()
        finally:
            stop.set()


@contextlib.contextmanager
def _naming(job: Job) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not any(note.startswith(IN_EPISODE) for note in getattr(error, "__notes__", ())):
            error.add_note(f"Raised in the episodes of {job.name} with the seeds {job.seeds}.")
        raise


def _ask(pool: WorkerPool, method: str, *args: Any) -> Any:
    outcome = pool.run(method, np.ones(1, np.bool_), *args)
    for error in outcome.failures.values():
        if isinstance(error, WorkerError) and error.__cause__ is not None:
            # A policy's mistake raises the same type with workers as without.
            error.__cause__.add_note(str(error))
            raise error.__cause__
        raise error
    return outcome.results.get(0)


class _JobPlayer(Simulator):
    """What a worker runs. It has no arrays: `reset` takes a job, and `take_turn` plays on."""

    def __init__(self, games: Mapping[str, PopulatedGame]) -> None:
        self._games = games
        self._frames: Generator[Results] | None = None

    def layout(self) -> Layout:
        return Layout({}, {}, {})

    def reset(self, episode: Episode, **options: Any) -> None:
        self.close()
        name, seeds = options["job"]
        self._frames = self._games[name].play(seeds, threads=1)

    def take_turn(self) -> Results:
        """Plays some frames, and returns the episodes that ended in them."""
        ended: Results = {}
        deadline = time.monotonic() + _TURN_SECONDS
        for results in self._frames or ():
            ended |= results
            if time.monotonic() > deadline:
                break
        return ended

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        raise NotImplementedError("The bots choose the actions: call take_turn.")

    def observe(self, out: Arrays) -> None:
        """The bots read the games themselves."""

    def close(self) -> None:
        if self._frames:
            self._frames.close()
