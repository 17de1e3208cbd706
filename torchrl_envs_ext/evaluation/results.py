"""What `evaluate` returns: one row for each episode, its summaries and its files."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import write_whole
from torchrl_envs_ext._tables import mean_and_interval, new_figure, save_figure, write_csv
from torchrl_envs_ext.evaluation.baselines import RETURN
from torchrl_envs_ext.saving.versions import check_version

__all__ = ["Evaluation"]

FORMAT = "torchrl_envs_ext.evaluation"
VERSION = 1
_BACKGROUND = "background_per_capita_return"
_SCORE = "normalized_score"
_LISTS = [
    f"{side}_player_{what}" for side in ("focal", "background") for what in ("names", "returns")
]
_COLUMNS = ["scenario", "substrate", "episode", "seed", "steps", RETURN, _BACKGROUND, *_LISTS]


class Evaluation:
    """The results of `evaluate`. Its tables are pandas DataFrames.

    Attributes:
        episodes: One row for each episode.
        settings: The seed, the populations and the versions that gave the results.
    """

    def __init__(
        self,
        rows: Sequence[Mapping[str, Any]],
        settings: Mapping[str, Any],
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self._pandas = pandas = _checks.require("pandas", "evaluate")
        self.episodes = table = pandas.DataFrame(rows)[_COLUMNS].astype({_BACKGROUND: float})
        self.settings, self._ranges = dict(settings), ranges
        if ranges is not None:
            spans = [ranges.get(name, (math.nan, math.nan)) for name in table["scenario"]]
            table[_SCORE] = [
                (value - worst) / (best - worst)
                for value, (worst, best) in zip(table[RETURN], spans, strict=True)
            ]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (_records(self.episodes), self.settings, self._ranges)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)

    def summary(self, confidence: float = 0.95) -> Any:
        """Returns each scenario's mean returns, with Student's t interval of the focal one."""
        rows = {}
        for name, own in self.episodes.groupby("scenario", sort=False):
            rows[name] = {
                "episodes": len(own),
                **mean_and_interval(RETURN, own[RETURN], confidence),
            }
            rows[name][_BACKGROUND] = own[_BACKGROUND].mean()
            if self._ranges is not None:
                rows[name] |= mean_and_interval(_SCORE, own[_SCORE], confidence, "score")
        return self._pandas.DataFrame.from_dict(rows, orient="index").rename_axis("scenario")

    def scores(self, confidence: float = 0.95) -> Any:
        """Returns each substrate's mean score over its scenarios, then "all", their mean.

        A substrate played without bots is no test of the protocol, and is left out.
        """
        if self._ranges is None:
            raise ValueError("Scores need DeepMind's results file: pass `baselines` to evaluate().")
        table = self.episodes.dropna(subset=_SCORE)
        table = table[table["scenario"] != table["substrate"]]
        # Scenarios share their seeds, so it is the means by seed that are independent.
        by_seed = table.groupby(["episode", "substrate"])[_SCORE].mean().unstack()
        by_seed["all"] = by_seed.mean(axis=1)
        counts = {
            **table.groupby("substrate")["scenario"].nunique(),
            "all": table["scenario"].nunique(),
        }
        rows = {
            name: {
                "scenarios": counts[name],
                **mean_and_interval(_SCORE, values, confidence, "score"),
            }
            for name, values in by_seed.items()
        }
        return self._pandas.DataFrame.from_dict(rows, orient="index").rename_axis("substrate")

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes `episodes`. Its lists are written as JSON."""
        lists = {column: self.episodes[column].map(json.dumps) for column in _LISTS}
        write_csv(self.episodes.assign(**lists), path)

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings, the summary and the episodes, for `from_json`."""
        content = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self.settings,
            "baseline_ranges": self._ranges,
            "summary": _records(self.summary().reset_index()),
            "episodes": _records(self.episodes),
        }
        write_whole(path, f"{json.dumps(content, indent=1, allow_nan=False)}\n".encode())

    @classmethod
    def from_json(cls, path: str | os.PathLike[str]) -> Evaluation:
        """Reads what `to_json` wrote."""
        damaged = f"{path} is damaged, or was not written by to_json"
        try:
            content = json.loads(Path(path).read_bytes())
            if content["format"] != FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{damaged}: {error}") from error
        check_version(path, content.get("version"), VERSION)
        try:
            return cls(content["episodes"], content["settings"], content["baseline_ranges"])
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{damaged}: {error}") from error

    def plot(self, path: str | os.PathLike[str] | None = None, confidence: float = 0.95) -> Any:
        """Returns a Matplotlib figure of the episodes, means and intervals; saves it to `path`."""
        summary = self.summary(confidence)
        panels = {RETURN: ("ci", "Focal per-capita return")}
        if self._ranges is not None:
            panels[_SCORE] = ("score", "Normalised score")
        figure = new_figure(3.5 + 4.5 * len(panels), 1.4 + 0.35 * len(summary))
        (axes,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
        places = range(len(summary))
        heights = summary.index.get_indexer(self.episodes["scenario"])
        for ax, (column, (prefix, label)) in zip(axes, panels.items(), strict=True):
            ax.plot(self.episodes[column], heights, "|", color="0.6", ms=12, label="episode")
            reach = (summary[f"{prefix}_high"] - summary[column]).fillna(0)
            mean = f"mean, {confidence:.0%} interval"
            ax.errorbar(summary[column], places, xerr=reach, fmt="o", capsize=3, label=mean)
            ax.set_xlabel(label)
        axes[0].set_yticks(places, summary.index, parse_math=False)
        axes[0].set_ylim(len(summary) - 0.5, -0.5)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        return save_figure(figure, path)


def _records(table: Any) -> list[dict[str, Any]]:
    """Returns the rows as plain values, with None for NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
