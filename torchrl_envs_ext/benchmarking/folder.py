"""A benchmark's folder: its settings, and for each substrate and seed what is finished."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext._files import RunLock, write_whole
from torchrl_envs_ext.benchmarking.recipe import RECIPE, Recipe
from torchrl_envs_ext.evaluation.results import Evaluation
from torchrl_envs_ext.evaluation.stored import RETURN
from torchrl_envs_ext.saving.versions import check_version
from torchrl_envs_ext.training.folder import CHECKPOINT
from torchrl_envs_ext.training.settings import TrainingSettings

FORMAT = "torchrl_envs_ext.benchmark"
VERSION = 2
_SETTINGS, _TRAINED = "benchmark.json", "trained.json"
EFFORT = ("frames", "seconds", "cpu_seconds")
_IN_FIRST_RECIPE = "observations processes curiosity min_entropy idle gamma lmbda epochs"


class Entry:
    """One substrate and seed. Its folder is also a run of `train`."""

    def __init__(self, root: Path, substrate: str, seed: int) -> None:
        self.substrate, self.seed = substrate, seed
        self.path = root / substrate / f"seed_{seed}"
        self.checkpoint = self.path / CHECKPOINT

    def __str__(self) -> str:
        return f"{self.substrate}, seed {self.seed}"

    @property
    def is_trained(self) -> bool:
        return (self.path / _TRAINED).exists()

    def note_trained(self, effort: Mapping[str, float]) -> None:
        _write(self.path / _TRAINED, {name: float(effort[name]) for name in EFFORT})

    def returns(self, scenario: str) -> list[float]:
        return Evaluation.from_json(self.scores_file(scenario)).episodes[RETURN].tolist()

    def effort(self) -> dict[str, float]:
        return _read(self.path / _TRAINED, *EFFORT)

    def scores_file(self, scenario: str) -> Path:
        return self.path / "scenarios" / f"{scenario}.json"


class BenchmarkFolder:
    """`open` locks it, until `close` or the end of the process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lock = RunLock(self.path, self.path / ".lock")

    def recipe(self) -> Recipe:
        """Returns the one that its runs have; today's if there are none."""
        return Recipe(**self._kept()["recipe"]) if self._has_runs() else RECIPE

    def open(self, recipe: Recipe, settings: Mapping[str, Any]) -> None:
        """Refuses other settings than those of the work that is here already."""
        self._lock.acquire()
        if not self._has_runs():
            begun = {"recipe": dataclasses.asdict(recipe), "settings": settings}
            return _write(self.path / _SETTINGS, begun)
        kept, defaults = self._kept()["settings"], dataclasses.asdict(TrainingSettings())
        # The release that began it may have had fewer settings.
        kept = {name: defaults[name] for name in defaults.keys() - {"seed", *recipe.by_game}} | kept
        for name in kept | settings:
            if kept.get(name) != settings.get(name):
                was, now = (repr(e[name]) if name in e else "unset" for e in (kept, settings))
                raise ValueError(
                    f"The benchmark in {self.path} has {name} {was}, and now it is {now}. Give "
                    "its own settings to go on with it, or choose another folder."
                )

    def _has_runs(self) -> bool:
        return any(self.path.glob("*/seed_*/*.*"))

    def _kept(self) -> dict[str, Any]:
        if not (file := self.path / _SETTINGS).exists():
            raise FileExistsError(f"{self.path} has runs, but no {_SETTINGS}. Choose another.")
        return _read(file, "recipe", "settings")

    def close(self) -> None:
        self._lock.release()


def _write(path: Path, values: Mapping[str, Any]) -> None:
    content = {"format": FORMAT, "version": VERSION, **values}
    write_whole(path, f"{json.dumps(content, indent=1)}\n".encode())


def _read(path: Path, *names: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise LookupError(f"its format is {content['format']!r}")
        version = content["version"]
        if version == 1 and "recipe" in names:
            content["recipe"] = _first_recipe(content["settings"])
        values = {name: content[name] for name in names} if version in (1, VERSION) else {}
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or was not written by benchmark: {error}") from error
    check_version(path, version, VERSION)
    return values


def _first_recipe(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 stored only the settings that came of its recipe."""
    own = {name: settings[name] for name in _IN_FIRST_RECIPE.split()}
    return dataclasses.asdict(Recipe(own, None, curious_share=0.25, curious_player_steps=3_000_000))
