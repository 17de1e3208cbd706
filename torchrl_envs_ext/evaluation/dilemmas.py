"""`schelling`: whether a game is a social dilemma."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._tables import mean_and_interval, new_figure, save_figure, write_csv
from torchrl_envs_ext.evaluation.playing import without_arrays
from torchrl_envs_ext.evaluation.two_sided import TwoSidedGame

__all__ = ["Schelling", "schelling"]

_SIDES = ("cooperator", "defector")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Schelling:
    """The results of `schelling`. Its tables are pandas DataFrames.

    Attributes:
        episodes: One row for each episode, with the mean return of each side's players.
        settings: The game, the seed, the policies and the versions that gave the results.
    """

    episodes: Any
    settings: Mapping[str, Any]

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)

    def _payoffs(self) -> tuple[Any, Any]:
        """Returns each side's returns, by episode and by the count of other cooperators."""
        table = self.episodes.pivot(index="episode", columns="cooperators")
        cooperator, defector = (table[f"{side}_return"] for side in _SIDES)
        return cooperator.iloc[:, 1:].rename(columns=lambda n: n - 1), defector.iloc[:, :-1]

    def summary(self, confidence: float = 0.95) -> Any:
        """Returns what a player earns by each choice, for each count of other cooperators."""
        payoffs = dict(zip(_SIDES, self._payoffs(), strict=True))
        rows = [
            {
                k: v
                for side, own in payoffs.items()
                for k, v in mean_and_interval(
                    f"{side}_return", own[others], confidence, side
                ).items()
            }
            for others in payoffs["defector"]
        ]
        return type(self.episodes)(rows).rename_axis("other_cooperators")

    def conditions(self, confidence: float = 0.95) -> Any:
        """Returns four differences in return. One `holds` if its whole interval is above 0."""
        cooperator, defector = self._payoffs()
        everyone = cooperator.columns[-1]
        gaps = {
            "cooperation_beats_defection": cooperator[everyone] - defector[0],
            "cooperation_beats_being_exploited": cooperator[everyone] - cooperator[0],
            "fear": defector[0] - cooperator[0],
            "greed": defector[everyone] - cooperator[everyone],
        }
        rows = {
            name: mean_and_interval("difference", gap, confidence) for name, gap in gaps.items()
        }
        table = type(self.episodes).from_dict(rows, orient="index").rename_axis("condition")
        return table.assign(holds=table["ci_low"] > 0)

    def is_dilemma(self, confidence: float = 0.95) -> bool:
        """Whether the first two `conditions` hold, and fear or greed (Hughes et al. 2018)."""
        holds = self.conditions(confidence)["holds"]
        return bool(holds.iloc[:2].all() and holds.iloc[2:].any())

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes `episodes`."""
        write_csv(self.episodes, path)

    def plot(self, path: str | os.PathLike[str] | None = None, confidence: float = 0.95) -> Any:
        """Returns the Schelling diagram as a Matplotlib figure; saves it to `path`."""
        summary, figure = self.summary(confidence), new_figure(6, 4)
        axes = figure.subplots()
        for side in _SIDES:
            (line,) = axes.plot(summary[f"{side}_return"], "o-", label=side.capitalize())
            bounds = summary[f"{side}_low"], summary[f"{side}_high"]
            axes.fill_between(summary.index, *bounds, color=line.get_color(), alpha=0.2, lw=0)
        axes.set(xlabel="Other cooperators", xticks=summary.index)
        axes.set_ylabel(f"A player's return, with {confidence:.0%} interval")
        axes.legend()
        return save_figure(figure, path)


def schelling(cooperators: Any, defectors: Any, substrate: Any, **options: Any) -> Schelling:
    """Plays a game with each number of cooperators, from none to all, on the same seeds.

    Which places cooperate is drawn anew for each episode.

    Args:
        cooperators: What `evaluate` takes as a population.
        defectors: Likewise.
        substrate: A substrate's name or config.
        **options: `evaluate`'s changes to the game but `is_focal`, and its options for playing it.
    """
    if options.get("is_focal") is not None:
        raise ValueError("schelling deals out every place itself. Leave out is_focal.")
    sides = without_arrays({"cooperators": cooperators, "defectors": defectors})
    game = TwoSidedGame(substrate, sides, options)
    good, bad = (game.options.bots(side, focal=True) for side in sides.values())
    counts = {f"{count} cooperators": count for count in range(game.players + 1)}
    mixtures = {
        name: (good, bad, [p < n for p in range(game.players)]) for name, n in counts.items()
    }
    table = [
        {
            "cooperators": counts[name],
            **{f"{side}_return": r for side, r in zip(_SIDES, episode.pop("returns"), strict=True)},
            **{
                f"{s}_shaped_return": r
                for s, r in zip(_SIDES, episode.pop("shaped", ()), strict=False)
            },
            **episode,
        }
        for name, episodes in game.play(mixtures, shuffled=True).items()
        for episode in episodes
    ]
    settings = game.settings(cooperators=good, defectors=bad)
    return Schelling(_checks.require("pandas", "evaluate").DataFrame(table), settings)
