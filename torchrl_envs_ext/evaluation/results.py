"""What `evaluate` returns: one row for each episode, its summaries and its files."""

from __future__ import annotations

import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import replacing
from torchrl_envs_ext._tables import (
    mean_and_interval,
    new_figure,
    save_figure,
    scale_for_scores,
    write_csv,
)
from torchrl_envs_ext.evaluation import stored
from torchrl_envs_ext.evaluation.stored import BACKGROUND_RETURN, RETURN
from torchrl_envs_ext.meltingpot.rewards.definitions import MEASURES
from torchrl_envs_ext.saving.versions import check_version

__all__ = ["Evaluation"]

FORMAT = "torchrl_envs_ext.evaluation"
VERSION = 2
_SCORE = "normalized_score"
_OURS = "evaluated"


class Evaluation:
    """The results of `evaluate`. Its tables are pandas DataFrames.

    Attributes:
        episodes: One row for each episode.
        settings: The seed, the populations, how each bot ran, and the versions.
    """

    def __init__(
        self,
        rows: Sequence[Mapping[str, Any]],
        settings: Mapping[str, Any],
        ranges: Mapping[str, Sequence[float]] | None = None,
        published: Mapping[str, Mapping[str, float]] | None = None,
    ) -> None:
        self._pandas = pandas = _checks.require("pandas", "evaluate")
        table = pandas.DataFrame(rows)
        self._measured = "focal_events" in table
        measures = stored.MEASURE_COLUMNS if self._measured else []
        shaped = [stored.SHAPED_RETURN] * (stored.SHAPED_RETURN in table)
        table = table[
            stored.COLUMNS + shaped + measures + (stored.EVENT_COLUMNS if measures else [])
        ]
        self.episodes = table = table.astype(dict.fromkeys([BACKGROUND_RETURN, *measures], float))
        self.settings, self._ranges, self._published = dict(settings), ranges, published
        if ranges is not None:
            table[_SCORE] = list(map(self._score, table["scenario"], table[RETURN]))

    def _score(self, scenario: str, value: float) -> float:
        worst, best = (self._ranges or {}).get(scenario, (math.nan, math.nan))
        return (value - worst) / (best - worst)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (_records(self.episodes), self.settings, self._ranges, self._published)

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
            rows[name][BACKGROUND_RETURN] = own[BACKGROUND_RETURN].mean()
            if stored.SHAPED_RETURN in own:
                rows[name][stored.SHAPED_RETURN] = own[stored.SHAPED_RETURN].mean()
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

    def comparison(self, by: str = "substrate") -> Any:
        """Returns the "evaluated" population's normalised scores beside the published agents'.

        `by` is "scenario", or "substrate" for the means of `scores`. An agent has a mean only
        if it was published for every scenario in that mean.
        """
        _checks.one_of("by", by, ("substrate", "scenario"))
        if self._published is None:
            raise ValueError(
                "These results hold no published returns. Evaluate again, with `baselines`."
            )
        played = self.episodes.dropna(subset=_SCORE).query("scenario != substrate")
        ours = played.groupby(["substrate", "scenario"], sort=False)[_SCORE].mean()
        agents = sorted({agent for _, name in ours.index for agent in self._published[name]})
        table = ours.to_frame(_OURS)
        for agent in agents:
            returns = ((n, self._published[n].get(agent, math.nan)) for _, n in ours.index)
            table[agent] = list(itertools.starmap(self._score, returns))
        if by == "scenario":
            return table.droplevel("substrate")
        means = table.groupby("substrate").agg(lambda scores: scores.mean(skipna=False))
        means.loc["all"] = means.mean(skipna=False)
        return means

    def measures(self, players: str = "focal") -> Any:
        """Returns each scenario's mean social measures, of "focal", "background" or "all" players.

        An episode in which a measure is NaN is left out of its mean.
        """
        _checks.one_of("players", players, stored.GROUPS)
        columns = {f"{players}_{name}": name for name in MEASURES}
        return self._measured_scenarios()[list(columns)].mean().rename(columns=columns)

    def events(self) -> Any:
        """Returns how often a player of each side has each event in an episode, on average."""
        rows = []
        for name, own in self._measured_scenarios():
            players = {side: own[f"{side}_player_names"].map(len).sum() for side in stored.SIDES}
            for event in own["focal_events"].iloc[0]:
                rows.append([name, event])
                for side, count in players.items():
                    total = sum(counts[event] for counts in own[f"{side}_events"])
                    rows[-1].append(total / count if count else math.nan)
        columns = ["scenario", "event", *(f"{side}_per_capita" for side in stored.SIDES)]
        return self._pandas.DataFrame(rows, columns=columns).set_index(columns[:2])

    def _measured_scenarios(self) -> Any:
        if not self._measured:
            raise ValueError("These results were saved without measures or events. Evaluate again.")
        return self.episodes.groupby("scenario", sort=False)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes `episodes`. Its lists and its counts of events are written as JSON."""
        nested = stored.LISTS + (stored.EVENT_COLUMNS if self._measured else [])
        texts = {column: self.episodes[column].map(json.dumps) for column in nested}
        write_csv(self.episodes.assign(**texts), path)

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings, the summary and the episodes, for `from_json`."""
        content = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self.settings,
            "baseline_ranges": self._ranges,
            "published_returns": self._published,
            "measured": self._measured,
            "summary": _records(self.summary().reset_index()),
            "episodes": _records(self.episodes),
        }
        with replacing(path) as partial, partial.open("w", newline="") as file:
            json.dump(content, file, indent=1, allow_nan=False)
            file.write("\n")

    @classmethod
    def from_json(cls, path: str | os.PathLike[str]) -> Evaluation:
        """Reads what `to_json` wrote. It refuses a file with a missing or an impossible value."""
        damaged = f"{path} is damaged, or was not written by to_json"
        try:
            content = json.loads(Path(path).read_bytes())
            if content["format"] != FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{damaged}: {error}") from error
        check_version(path, content.get("version"), VERSION)
        if content["version"] == 1:
            content |= {"published_returns": None, "measured": False}
        try:
            stored.check_results(content)
        except ValueError as error:
            raise ValueError(f"{damaged}: {error}.") from error
        names = ("episodes", "settings", "baseline_ranges", "published_returns")
        return cls(*(content[name] for name in names))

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
            if column == _SCORE:
                scale_for_scores(ax)
        axes[0].set_yticks(places, summary.index, parse_math=False)
        axes[0].set_ylim(len(summary) - 0.5, -0.5)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        return save_figure(figure, path)


def _records(table: Any) -> list[dict[str, Any]]:
    """Returns the rows as plain values, with None for NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
