"""`compare`: runs side by side, each the mean over its seeds."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext._tables import mean_and_interval, new_figure, save_figure, write_csv
from torchrl_envs_ext.training.folder import CHECKPOINT, SavedRun
from torchrl_envs_ext.training.settings import TrainingSettings
from torchrl_envs_ext.training.tables import RunTables

__all__ = ["Comparison", "compare"]

_POINTS = 30
_LAST_SHARE = 0.1
_LONGEST_VALUE = 24


@dataclasses.dataclass(frozen=True, eq=False)
class _Run:
    folder: Path
    given_as: str
    """The folder of runs that it was found in; empty if it was named itself."""
    seed: int
    settings: Mapping[str, str]
    tables: Sequence[Any]

    @property
    def frames(self) -> int:
        return int(self.tables[0]["frames"].iloc[-1])

    def mean(self, metric: str, after: float, until: float) -> float:
        for table in self.tables:
            if metric in table:
                return table[metric][table["frames"].between(after, until, "right")].mean()
        return math.nan


class Comparison:
    """The result of `compare`. A group is shown as far as its shortest run has come."""

    def __init__(self, groups: Mapping[str, Sequence[_Run]], metrics: Sequence[str]) -> None:
        self._groups, self._metrics = groups, metrics
        self._pandas = _checks.require("pandas", "evaluate")

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)

    def _over_seeds(
        self, runs: Sequence[_Run], metric: str, span: tuple[float, float], confidence: float
    ) -> dict[str, float]:
        values = self._pandas.Series([run.mean(metric, *span) for run in runs]).dropna()
        return mean_and_interval("mean", values, confidence)

    def summary(self, confidence: float = 0.95) -> Any:
        """Returns each metric's mean in the last tenth, and its t interval over the seeds."""
        rows = []
        for name, runs in self._groups.items():
            frames = min(run.frames for run in runs)
            own, span = (
                {"run": name, "seeds": len(runs), "frames": frames},
                (frames * (1 - _LAST_SHARE), frames),
            )
            for metric in self._metrics:
                rows.append(
                    own | {"metric": metric} | self._over_seeds(runs, metric, span, confidence)
                )
        return self._pandas.DataFrame(rows).set_index(["run", "metric"])

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes the summary."""
        write_csv(self.summary().reset_index(), path)

    def plot(self, path: str | os.PathLike[str] | None = None, confidence: float = 0.95) -> Any:
        """Returns a Matplotlib figure of each metric against frames; saves it to `path`."""
        columns = min(len(self._metrics), 3)
        rows = math.ceil(len(self._metrics) / columns)
        figure, lines = new_figure(2 + 4 * columns, 3.2 * rows + 0.25 * len(self._groups)), []
        for index, metric in enumerate(self._metrics, 1):
            axes = figure.add_subplot(rows, columns, index, xlabel="Frames")
            axes.set_title(metric, parse_math=False)
            lines = [self._draw(axes, runs, metric, confidence) for runs in self._groups.values()]
        names = [f"{name} ({len(runs)})" for name, runs in self._groups.items()]
        title = f"Means over so many seeds, with {confidence:.0%} intervals"
        legend = figure.legend(lines, [""] * len(lines), loc="outside lower center", title=title)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, parse_math=False)  # A label that starts with _ would be dropped.
        return save_figure(figure, path)

    def _draw(self, axes: Any, runs: Sequence[_Run], metric: str, confidence: float) -> Any:
        edges = np.linspace(0, min(run.frames for run in runs), _POINTS + 1)
        spans = itertools.pairwise(edges)
        points = [self._over_seeds(runs, metric, span, confidence) for span in spans]
        table = self._pandas.DataFrame(points, edges[1:], dtype=float).dropna(subset="mean")
        (line,) = axes.plot(table["mean"], marker="." if len(table) < 3 else "")
        bounds = table["ci_low"], table["ci_high"]
        axes.fill_between(table.index, *bounds, color=line.get_color(), alpha=0.2, lw=0)
        return line


def compare(folders: Any, metrics: str | Sequence[str] = "reward_per_1000") -> Comparison:
    """Groups the runs of `train` that differ only in their seed.

    Args:
        folders: Runs' folders, or folders of those. The runs in one of the latter are kept apart
            from all others, and are named after it.
        metrics: Columns of curve.csv or measures.csv.
    """
    listed = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    runs = [
        *{run.folder.resolve(): run for each in listed for run in _runs_in(Path(each))}.values()
    ]
    names = [metrics] if isinstance(metrics, str) else list(dict.fromkeys(metrics))
    if not (runs and names):
        raise ValueError("compare needs at least one folder, and one metric.")
    known = {column for run in runs for table in run.tables for column in table} - {"frames"}
    for name in names:
        _checks.one_of("metric", name, known)
    return Comparison(_grouped(runs), names)


def _runs_in(folder: Path) -> Iterable[_Run]:
    is_run = (folder / CHECKPOINT).is_file()
    paths = [folder / CHECKPOINT] if is_run else sorted(folder.rglob(CHECKPOINT))
    if not paths:
        raise FileNotFoundError(
            f"There is no {CHECKPOINT} in or under {folder}. Name a run's folder."
        )
    for path in paths:
        state = SavedRun(path.read_bytes(), path).state
        recipe = dataclasses.asdict(TrainingSettings()) | state["recipe"]
        recipe |= {"init": True} if "init" in recipe else {}  # Each seed may have its own.
        tables, seed = RunTables(state["records"]).data_frames(), recipe.pop("seed")
        if tables[0].empty:
            raise ValueError(f"The run in {path.parent} has saved no batch yet. Leave it out.")
        settings = {  # A piece's name replaces the setting that it stands for.
            name.removeprefix("own_"): value
            if isinstance(value, str)
            else json.dumps(value, sort_keys=True)
            for name, value in sorted(recipe.items(), key=lambda pair: pair[0].startswith("own_"))
        }
        yield _Run(path.parent, "" if is_run else str(folder), seed, settings, tables)


def _grouped(runs: Sequence[_Run]) -> dict[str, list[_Run]]:
    alike = collections.defaultdict(list)
    for run in runs:
        alike[run.given_as, *sorted(run.settings.items())].append(run)
    groups: dict[str, list[_Run]] = {}
    for own in alike.values():
        first = own[0]
        for run in own:
            if (twin := next(each for each in own if each.seed == run.seed)) is not run:
                raise ValueError(
                    f"{twin.folder} and {run.folder} have the same settings and seed. Leave one "
                    "out or, if their code differed, put each kind in a folder and name those."
                )
        others = [run.settings for run in runs if run.given_as == first.given_as]
        differing = [k for k, v in first.settings.items() if any(o.get(k) != v for o in others)]
        words = [first.given_as, *(f"{k}={_cut(first.settings[k])}" for k in differing)]
        name = " ".join(filter(None, words)) or first.settings["substrate"]
        groups[f"{name} ({first.folder})" if name in groups else name] = own
    return groups


def _cut(text: str) -> str:
    text = " ".join(text.split())
    return (
        text
        if len(text) <= 2 * _LONGEST_VALUE
        else f"{text[:_LONGEST_VALUE]}...{text[-_LONGEST_VALUE:]}"
    )
