"""Lists of episodes to drive."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from torchrl_envs_ext import _checks
from torchrl_envs_ext.driving.benchmark.catalogue import CARLA_VERSION, GROUPS, SUITES

__all__ = ["BenchmarkSuite"]

_MOST_EPISODES = 1_000_000


@dataclasses.dataclass(frozen=True)
class BenchmarkEpisode:
    """One route under one condition."""

    suite: str
    params: Mapping[str, Any]
    """What the env's `reset` is given."""


def _dicts(what: str, given: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    items = list(itertools.islice(given, _MOST_EPISODES + 1)) if isinstance(given, Iterable) else []
    if not items or not all(isinstance(item, Mapping) for item in items):
        raise ValueError(f"{what} must be a non-empty list of dicts for reset(), got {given!r}.")
    return items


class BenchmarkSuite(Sequence[BenchmarkEpisode]):
    """Every route under every condition; an episode has a `suite` and its `params`.

    `a + b` combines suites, and `load` finds them by name.

    Args:
        name: The suite's line in a report.
        routes: Dicts of parameters for the env's `reset`.
        conditions: More such dicts, which vary fastest.
    """

    def __init__(
        self,
        name: str,
        routes: Iterable[Mapping[str, Any]],
        conditions: Iterable[Mapping[str, Any]] = ({},),
    ) -> None:
        if not (isinstance(name, str) and name):
            raise ValueError(f"A suite's name must be text, got {name!r}.")
        routes, conditions = _dicts("routes", routes), _dicts("conditions", conditions)
        if len(routes) * len(conditions) > _MOST_EPISODES:
            raise ValueError(f"A suite holds at most {_MOST_EPISODES:,} episodes. Split this one.")
        if shared := set().union(*routes) & set().union(*conditions):
            raise ValueError(f"Routes and conditions both set {sorted(shared)}. Keep one of them.")
        self._episodes = [
            BenchmarkEpisode(name, copy.deepcopy({**route, **condition}))
            for route in routes
            for condition in conditions
        ]

    @staticmethod
    def available() -> list[str]:
        """Returns the names that `load` takes: the suites, then the groups of suites."""
        return [*SUITES, *GROUPS]

    @classmethod
    def load(
        cls,
        *suites: str | BenchmarkSuite | Iterable[str | BenchmarkSuite],
        benchmark_dir: str | os.PathLike[str] | None = None,
        carla_version: str = CARLA_VERSION,
        col_is_failure: bool | None = None,
    ) -> BenchmarkSuite:
        """Combines suites, given by name, by group or as objects. Each counts once.

        Args:
            *suites: Such as "MetaDriveCurve-v0", "NoCrash", or lists of them.
            benchmark_dir: The folder of the pose files, which CARLA suites need.
            carla_version: The subfolder to read, if the folder has DI-drive's layout.
            col_is_failure: Whether a collision ends an episode, in all of them. None
                leaves it to each suite.
        """
        wanted = list(_flatten(suites))
        if not wanted:
            raise ValueError("Name at least one suite. BenchmarkSuite.available() lists them.")
        reads_poses = any(isinstance(each, str) and SUITES[each].file for each in wanted)
        if not reads_poses and (benchmark_dir is not None or carla_version != CARLA_VERSION):
            warnings.warn(
                "benchmark_dir and carla_version apply only to CARLA suites that are given by "
                "name, and there is none. Leave them out.",
                stacklevel=2,
            )
        parts = [
            cls._named(each, benchmark_dir, carla_version) if isinstance(each, str) else each
            for each in wanted
        ]
        if col_is_failure is not None:
            rule = {"col_is_failure": _checks.flag("col_is_failure", col_is_failure)}
            parts = [
                part._holding([BenchmarkEpisode(e.suite, {**e.params, **rule}) for e in part])
                for part in parts
            ]
        return sum(parts[1:], parts[0])

    @classmethod
    def _named(
        cls, name: str, benchmark_dir: str | os.PathLike[str] | None, carla_version: str
    ) -> BenchmarkSuite:
        entry = SUITES[name]
        if entry.routes:
            return cls(name, entry.routes, entry.conditions)
        if benchmark_dir is None:
            raise ValueError(f"{name} needs benchmark_dir=, the folder that holds {entry.file}.")
        routes = entry.read_routes(Path(benchmark_dir).expanduser(), str(carla_version))
        return cls(name, routes, entry.conditions)

    @property
    def names(self) -> list[str]:
        """The suites that this one combines."""
        return list(dict.fromkeys(episode.suite for episode in self._episodes))

    def _holding(self, episodes: list[BenchmarkEpisode]) -> BenchmarkSuite:
        suite = copy.copy(self)
        suite._episodes = episodes
        return suite

    def __add__(self, other: BenchmarkSuite) -> BenchmarkSuite:
        if not isinstance(other, BenchmarkSuite):
            return NotImplemented
        shared = set(self.names) & set(other.names)
        for name in sorted(shared):
            if [e for e in self if e.suite == name] != [e for e in other if e.suite == name]:
                raise ValueError(f"Two different suites are named {name!r}. Rename one.")
        return self._holding([*self, *(e for e in other if e.suite not in shared)])

    def __len__(self) -> int:
        return len(self._episodes)

    @overload
    def __getitem__(self, index: int) -> BenchmarkEpisode: ...
    @overload
    def __getitem__(self, index: slice) -> BenchmarkSuite: ...
    def __getitem__(self, index: int | slice) -> BenchmarkEpisode | BenchmarkSuite:
        if isinstance(index, slice):
            return self._holding(self._episodes[index])
        return self._episodes[index]

    def __repr__(self) -> str:
        return f"<BenchmarkSuite {' + '.join(self.names)}: {len(self)} episodes>"


def _flatten(suites: Iterable[Any]) -> Iterator[str | BenchmarkSuite]:
    for suite in suites:
        if isinstance(suite, BenchmarkSuite):
            yield suite
        elif isinstance(suite, Iterable) and not isinstance(suite, str):
            yield from _flatten(suite)
        else:
            yield from expand(suite)


def expand(name: str) -> list[str]:
    """Returns the suites that a suite's or a group's name stands for, in any case."""
    known = BenchmarkSuite.available()
    spelling = {each.lower(): each for each in known}.get(str(name).lower(), name)
    name = _checks.one_of("suite", spelling, known)
    return GROUPS.get(name, [name])
