"""The suites that have names. CARLA's have the names and the figures of DI-drive's."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext.driving.benchmark.poses import read_pose_pairs

Params = dict[str, Any]

CARLA_VERSION = "099"

_TRAINING, _NEW, _NEW_IN_NOCRASH, _VALIDATION = (1, 3, 6, 8), (4, 14), (10, 14), (1, 8, 14)
_CLEAR_NOON = (1,)
# Vehicles and pedestrians.
_EMPTY = (0, 0)
_REGULAR = {"Town01": (20, 50), "Town02": (15, 50), "Town04": (20, 50)}
_DENSE = {"Town01": (100, 250), "Town02": (70, 150)}
_DENSE_AT_NOON = {"Town01": (100, 250), "Town02": (70, 200)}
_SHORT_TASKS = {
    "Town01": ("Straight", "Turn"),
    "Town02": ("Straight", "Turn"),
    "Town04": ("Straight", "ChangeLane"),
}
_MAPS = {"Straight": "SS", "Curve": "CC", "Junction": "XT", "Roundabout": "O", "Mixed": 3}


@dataclasses.dataclass(frozen=True)
class Entry:
    """A suite's conditions, and its routes or the file that lists them."""

    conditions: Sequence[Params]
    routes: Sequence[Params] = ()
    folder: str = ""
    file: str = ""

    def read_routes(self, benchmark_dir: Path, carla_version: str) -> list[Params]:
        places = [benchmark_dir / self.folder / carla_version, benchmark_dir]
        for path in (place / self.file for place in places):
            if path.is_file():
                if path.parent == benchmark_dir and carla_version != CARLA_VERSION:
                    warnings.warn(
                        f"carla_version={carla_version!r} has no effect on {self.file}, which is "
                        f"not in {places[0]}. It is read from {benchmark_dir}.",
                        stacklevel=2,
                    )
                return [{"start": start, "end": end} for start, end in read_pose_pairs(path)]
        raise FileNotFoundError(
            f"Found no {self.file} in {' or '.join(map(str, places))}. "
            "Check benchmark_dir and carla_version."
        )


def _carla(
    task: str,
    town: str,
    ending: str,
    traffic: tuple[int, int],
    weathers: Sequence[int],
    **more: bool,
) -> tuple[str, Entry]:
    # DI-drive's env keeps each of these until it is given another value, so none is left out.
    fixed = {
        "town": town,
        "n_vehicles": traffic[0],
        "n_pedestrians": traffic[1],
        "disable_two_wheels": False,
        "col_is_failure": task == "NoCrash",
        **more,
    }
    return f"{task}{town}{ending}", Entry(
        [{**fixed, "weather": weather} for weather in weathers],
        folder="carla100" if task == "NoCrash" else "corl2017",
        file=f"{task.lower()}_{town}.txt",
    )


def _numbered(
    task: str, town: str, levels: Sequence[tuple[int, int]], new: Sequence[int], **more: bool
) -> Iterator[tuple[str, Entry]]:
    """From v1: each level of traffic in training weathers, then in new ones."""
    for version, (traffic, weathers) in enumerate(itertools.product(levels, (_TRAINING, new)), 1):
        yield _carla(task, town, f"-v{version}", traffic, weathers, **more)
        if traffic[1]:
            yield _carla(task, town, f"-v{version}-np", (traffic[0], 0), weathers, **more)


def _corl() -> Iterator[tuple[str, Entry]]:
    yield _carla("Full", "Town01", "-v0", _EMPTY, _TRAINING, respawn_peds=False)
    for town, tasks in _SHORT_TASKS.items():
        cars_only = (_REGULAR[town][0], 0)
        for task in tasks:
            yield from _numbered(task, town, [_EMPTY], _NEW)
            yield _carla(task, town, "-v3", _EMPTY, _VALIDATION)
        yield from _numbered("Full", town, [_EMPTY, _REGULAR[town]], _NEW)
        yield _carla("Full", town, "-v5", _EMPTY, _VALIDATION)
        yield _carla("Full", town, "-v6", cars_only, _VALIDATION)
        if town != "Town04":
            yield from (_carla(task, town, "-noweather", _EMPTY, _CLEAR_NOON) for task in tasks)
            yield _carla("Full", town, "-noweather-nav", _EMPTY, _CLEAR_NOON)
            yield _carla("Full", town, "-noweather", cars_only, _CLEAR_NOON)


def _nocrash() -> Iterator[tuple[str, Entry]]:
    for town, dense in _DENSE.items():
        levels = [_EMPTY, _REGULAR[town], dense]
        yield from _numbered("NoCrash", town, levels, _NEW_IN_NOCRASH, disable_two_wheels=True)
        yield _carla("NoCrash", town, "-v7", dense, _TRAINING)
        yield _carla("NoCrash", town, "-v8", dense, _NEW)
        at_noon = {"empty": _EMPTY, "regular": _REGULAR[town], "dense": _DENSE_AT_NOON[town]}
        for level, traffic in at_noon.items():
            yield _carla("NoCrash", town, f"_noweather_{level}", traffic, _CLEAR_NOON)


def _metadrive() -> Iterator[tuple[str, Entry]]:
    conditions = [{"traffic_density": density} for density in (0.0, 0.1, 0.2)]
    for name, blocks in _MAPS.items():
        # Well apart from the scenarios that MetaDriveEnv trains on by default.
        routes = [{"map": blocks, "scenario": scenario} for scenario in range(5000, 5005)]
        yield f"MetaDrive{name}-v0", Entry(conditions, routes)


def _names(towns: str, ending: str = "", **versions: str) -> list[str]:
    """Spells out suites. Each digit is a town, or a version of the task that it is given for."""
    return [
        f"{task}Town0{town}-v{version}{ending}"
        for town in towns
        for task in versions
        for version in versions[task]
    ]


SUITES = dict(itertools.chain(_metadrive(), _corl(), _nocrash()))
GROUPS = {
    "MetaDrive": [name for name, entry in SUITES.items() if entry.routes],
    "CoRL2017": _names("12", Straight="12", Turn="12", Full="1234"),
    "NoCrash": _names("12", NoCrash="123456"),
    "all": _names("12", Full="1234", Straight="12", Turn="12"),
    **{f"town{n}": _names(n, Full="1234", Straight="12", Turn="12") for n in "12"},
    "town4": _names("4", Full="1234", Straight="12", ChangeLane="12"),
    **{f"town{n}p": _names(n, Full="56", Straight="3", Turn="3") for n in "12"},
    # DI-drive also lists a v9 here, which it does not define.
    **{f"ntown{n}p": _names(n, NoCrash="78") for n in "12"},
    "train": _names("1", Full="1", Straight="1", Turn="1"),
    "train_ft": _names("1", Full="1", Turn="1"),
    "train_veh": _names("1", Full="13"),
    "train_multilane": _names("4", Full="1", Straight="1", ChangeLane="1"),
    "validate": _names("12", Full="5"),
    "test": _names("2", Full="2", Straight="1", Turn="1"),
    "test_veh": _names("2", Full="24"),
    "empty": _names("12", NoCrash="12"),
    "regular": _names("12", NoCrash="34"),
    "regular-np": _names("12", "-np", NoCrash="34"),
    "dense": _names("12", NoCrash="56"),
    "dense-np": _names("12", "-np", NoCrash="56"),
}
