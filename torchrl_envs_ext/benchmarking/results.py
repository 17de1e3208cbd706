"""What `benchmark` returns: its episodes, and their means by scenario and by substrate."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._tables import mean_and_interval, new_figure, save_figure, scale_for_scores
from torchrl_envs_ext.benchmarking.recipe import TUNED_ON
from torchrl_envs_ext.evaluation.selection import reasons
from torchrl_envs_ext.evaluation.stored import RETURN

__all__ = ["BenchmarkResults"]

SCORE = "normalized_score"
SCORE_COLUMNS = [SCORE, "score_low", "score_high"]
_RETURN_COLUMNS = [RETURN, "ci_low", "ci_high"]
_KEYS = ["seed", "substrate", "scenario", "episode"]


class BenchmarkResults:
    """The results of `benchmark`. Its tables are pandas DataFrames.

    An interval is Student's, over the training seeds. With one seed it is over the episodes, and
    then leaves out how much training varies.

    Args:
        returns: The episodes' returns, by training seed, substrate and scenario.

    Attributes:
        settings: The budget, the number of episodes and `train`'s settings.
        runs: The frames, seconds and CPU-seconds of training, for each substrate and seed.
        episodes: The focal per-capita return of each, and with baselines its score.
        left_out: The scenarios whose bots are missing.
        why_left_out: Says how to get those bots.
        unscored: The scenarios that were played, but for which the baselines give no range.
        has_scores: Whether any scenario has a normalised score.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        runs: Sequence[Mapping[str, Any]],
        returns: Mapping[tuple[int, str, str], Sequence[float]],
        absent: Mapping[str, Exception],
        ranges: Mapping[str, Sequence[float]] | None,
        published: Mapping[str, Mapping[str, float]] | None,
    ) -> None:
        self._pandas = pandas = _checks.require("pandas", "evaluate")
        self.settings, self.runs = dict(settings), pandas.DataFrame(runs).astype({"frames": int})
        self.left_out, self.why_left_out = list(absent), reasons(absent)
        rows = [(*key, *episode) for key, own in returns.items() for episode in enumerate(own)]
        self.episodes = table = pandas.DataFrame(rows, columns=[*_KEYS, RETURN])
        played = table["scenario"].unique()
        self.unscored = [] if ranges is None else [name for name in played if name not in ranges]
        self.has_scores = bool(ranges)
        # Scenarios share their episodes' seeds, so it is the means over those that are independent.
        self._unit = "seed" if self.runs["seed"].nunique() > 1 else "episode"
        if ranges:
            worst, best = (
                pandas.Series({n: span[i] for n, span in ranges.items()}) for i in (0, 1)
            )
            names = table["scenario"]
            table[SCORE] = (table[RETURN] - names.map(worst)) / names.map(best - worst)
            agents = pandas.DataFrame(published).T.sort_index(axis=1)
            self._agents = agents.sub(worst, axis=0).div(best - worst, axis=0)

    def __repr__(self) -> str:
        return self.substrates().to_string(float_format="{:.2f}".format)

    def scenarios(self, confidence: float = 0.95) -> Any:
        """Returns each scenario's return. With baselines, its score and the published agents'."""
        table = self._intervals(self._means("scenario", RETURN), _RETURN_COLUMNS, confidence)
        if self.has_scores:
            scores = self._intervals(self._means("scenario", SCORE), SCORE_COLUMNS, confidence)
            table = table.join(scores).join(self._agents)
        return table.rename_axis("scenario")

    def substrates(self, confidence: float = 0.95) -> Any:
        """Returns each substrate's mean score beside the published agents', or else its return.

        An agent has a mean only if it was published for every scenario in that mean.
        """
        columns = SCORE_COLUMNS if self.has_scores else _RETURN_COLUMNS
        table = self._intervals(self._means("substrate", columns[0]), columns, confidence)
        counted = self.episodes.dropna(subset=columns[0]).groupby("substrate")["scenario"]
        table.insert(0, "scenarios", counted.nunique())
        if self.has_scores:
            table = table.join(self._agents_by_substrate())
        return table.rename_axis("substrate")

    def summary(self, confidence: float = 0.95) -> Any:
        """Returns the mean of the substrates' scores, each capped at 1, beside the agents'.

        Its rows are "all", and apart the substrates that our recipe was "tuned on" and the others.
        """
        if not self.has_scores:
            raise ValueError(
                "Scores need DeepMind's results file: pass `baselines` to benchmark()."
            )
        ours, theirs = self._means("substrate", SCORE), self._agents_by_substrate().clip(upper=1)
        ours.loc[:, ours.mean() > 1] = 1.0
        is_tuned = ours.columns.isin(TUNED_ON)
        groups = {
            "all": ours.columns,
            "tuned on": ours.columns[is_tuned],
            "not tuned on": ours.columns[~is_tuned],
        }
        rows = {
            name: {
                "substrates": len(own),
                **mean_and_interval(SCORE, ours[own].mean(axis=1), confidence, "score"),
                **theirs.loc[own].mean(skipna=False),
            }
            for name, own in groups.items()
            if len(own)
        }
        return self._pandas.DataFrame.from_dict(rows, orient="index").rename_axis("group")

    def plot(self, path: str | os.PathLike[str] | None = None, confidence: float = 0.95) -> Any:
        """Returns a Matplotlib figure of `substrates`; saves it to `path`."""
        table = self.substrates(confidence)
        mean, _, high = (table[name] for name in table.columns[1:4])
        figure, places = new_figure(11, 1.6 + 0.25 * len(table)), range(len(table))
        axes = figure.subplots()
        for agent in table.columns[4:]:
            label = agent.replace("$", r"\$")
            axes.plot(table[agent], places, "|", ms=10, mew=2, label=f" {label}")
        reach, label = (high - mean).fillna(0), f"These agents, {confidence:.0%} interval"
        axes.errorbar(mean, places, xerr=reach, fmt="ko", ms=4, capsize=2, label=label)
        axes.set_xlabel("Normalised score" if self.has_scores else "Focal per-capita return")
        if self.has_scores:
            scale_for_scores(axes)
        axes.set_yticks(places, table.index)
        axes.set_ylim(max(len(table), 1) - 0.5, -0.5)
        axes.grid(axis="y", color="0.92")
        figure.legend(loc="outside upper right", ncols=4)
        return save_figure(figure, path)

    def _means(self, by: str, column: str) -> Any:
        """Returns a row for each seed or episode, and a column for each scenario or substrate."""
        known = self.episodes.dropna(subset=column)
        return known.groupby([self._unit, by])[column].mean().unstack()[known[by].unique()]

    def _intervals(self, means: Any, columns: Sequence[str], confidence: float) -> Any:
        rows = [[*mean_and_interval("", own, confidence).values()] for _, own in means.items()]
        return self._pandas.DataFrame(rows, means.columns, columns, dtype=float)

    def _agents_by_substrate(self) -> Any:
        substrate = self.episodes.groupby("scenario")["substrate"].first()
        return self._agents.groupby(substrate).agg(lambda scores: scores.mean(skipna=False))
