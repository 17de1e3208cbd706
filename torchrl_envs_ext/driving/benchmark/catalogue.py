"""The suites that have names. CARLA's are named as in Learning by Cheating and DI-drive."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext.driving.benchmark.poses import read_pose_pairs

Params = dict[str, Any]

_TRAINING_WEATHERS = (1, 3, 6, 8)
# Vehicles and pedestrians: empty, regular and dense.
_TRAFFIC = {"Town01": ((0, 0), (20, 50), (100, 250)), "Town02": ((0, 0), (15, 50), (70, 150))}
# The benchmark, its folder, the new weathers, and the number of traffic levels.
_TASKS = {
    "Straight": ("CoRL2017", "corl2017", (4, 14), 1),
    "Turn": ("CoRL2017", "corl2017", (4, 14), 1),
    "Full": ("CoRL2017", "corl2017", (4, 14), 2),
    "NoCrash": ("NoCrash", "carla100", (10, 14), 3),
}
_MAPS = {"Straight": "SS", "Curve": "CC", "Junction": "XT", "Roundabout": "O", "Mixed": 3}


@dataclasses.dataclass(frozen=True)
class Entry:
    """A suite's conditions, and its routes or the file that lists them."""

    group: str
    conditions: Sequence[Params]
    routes: Sequence[Params] = ()
    folder: str = ""
    file: str = ""

    def read_routes(self, benchmark_dir: Path, carla_version: str) -> list[Params]:
        places = [benchmark_dir / self.folder / carla_version, benchmark_dir]
        for path in (place / self.file for place in places):
            if path.is_file():
                return [{"start": start, "end": end} for start, end in read_pose_pairs(path)]
        raise FileNotFoundError(
            f"Found no {self.file} in {places[0]} or {places[1]}. "
            "Check benchmark_dir and carla_version."
        )


def _carla() -> Iterator[tuple[str, Entry]]:
    for town, (task, (group, folder, new, levels)) in itertools.product(_TRAFFIC, _TASKS.items()):
        variants = itertools.product(_TRAFFIC[town][:levels], (_TRAINING_WEATHERS, new))
        for version, ((vehicles, pedestrians), weathers) in enumerate(variants, start=1):
            fixed: Params = {"town": town, "n_vehicles": vehicles, "n_pedestrians": pedestrians}
            if group == "NoCrash":
                fixed["col_is_failure"] = True
            conditions = [{**fixed, "weather": weather} for weather in weathers]
            file = f"{task.lower()}_{town}.txt"
            yield f"{task}{town}-v{version}", Entry(group, conditions, folder=folder, file=file)


def _metadrive() -> Iterator[tuple[str, Entry]]:
    conditions = [{"traffic_density": density} for density in (0.0, 0.1, 0.2)]
    for name, blocks in _MAPS.items():
        # Well apart from the scenarios that MetaDriveEnv trains on by default.
        routes = [{"map": blocks, "scenario": scenario} for scenario in range(5000, 5005)]
        yield f"MetaDrive{name}-v0", Entry("MetaDrive", conditions, routes)


SUITES = dict(itertools.chain(_metadrive(), _carla()))
GROUPS = {
    group: [name for name, entry in SUITES.items() if entry.group == group]
    for group in ("MetaDrive", "CoRL2017", "NoCrash")
}
