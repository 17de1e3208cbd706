"""`cross_play`: how each policy fares beside each other one."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._tables import mean_and_interval, new_figure, save_figure, write_csv
from torchrl_envs_ext.evaluation.playing import without_arrays
from torchrl_envs_ext.evaluation.two_sided import TwoSidedGame
from torchrl_envs_ext.meltingpot.scenarios.population import by_name
from torchrl_envs_ext.policies.population import PlayerPopulation

__all__ = ["CrossPlay", "cross_play"]

_SHAPED = ("shaped_return", "partner_shaped_return")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CrossPlay:
    """The results of `cross_play`. Its tables are pandas DataFrames.

    Attributes:
        episodes: One row for each episode, with the mean return of each side's players.
        settings: The game, the seed, the policies and the versions that gave the results.
    """

    episodes: Any
    settings: Mapping[str, Any]

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)

    def summary(self, confidence: float = 0.95) -> Any:
        """Returns each pairing's mean returns, with Student's t interval of the policy's."""
        pairings = self.episodes.groupby(["policy", "partner"], sort=False)
        table = pairings.mean()[[]]
        for pair, own in pairings:
            row = mean_and_interval("return", own["return"], confidence) | {
                name: own[name].mean() for name in ("partner_return", *_SHAPED) if name in own
            }
            table.loc[pair, list(row)] = list(row.values())
        return table

    def matrix(self, column: str = "return", confidence: float = 0.95) -> Any:
        """Returns one of the summary's figures, with policies as rows and partners as columns."""
        summary = self.summary(confidence)
        table = summary[_checks.one_of("column", column, summary.columns)].unstack()
        return table.loc[self.episodes["policy"].unique(), self.episodes["partner"].unique()]

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes `episodes`."""
        write_csv(self.episodes, path)

    def plot(self, path: str | os.PathLike[str] | None = None, confidence: float = 0.95) -> Any:
        """Returns a Matplotlib heat map of the matrix, with its intervals; saves it to `path`."""
        means = self.matrix()
        reach = (self.matrix("ci_high", confidence) - means).to_numpy()
        figure = new_figure(3.5 + 1.1 * means.shape[1], 2 + 0.9 * len(means))
        axes = figure.subplots()
        image = axes.imshow(means, cmap="viridis", aspect="auto")
        for row, column in itertools.product(*map(range, means.shape)):
            mean, within = means.iat[row, column], reach[row, column]
            text = f"{mean:.4g}" + (f"\n± {within:.2g}" if within == within else "")
            colour = "black" if image.norm(mean) > 0.5 else "white"
            axes.text(column, row, text, color=colour, ha="center", va="center")
        axes.set_xticks(
            range(means.shape[1]), means.columns, rotation=30, ha="right", parse_math=False
        )
        axes.set_yticks(range(len(means)), means.index, parse_math=False)
        axes.set(xlabel="Partner", ylabel="Policy")
        figure.colorbar(image, label=f"The policy's return a player, ± {confidence:.0%} interval")
        return save_figure(figure, path)


def cross_play(policies: Any, substrate: Any, *, partners: Any = None, **options: Any) -> CrossPlay:
    """Plays every policy with every partner. All pairings get the same seeds.

    The policy has half the places, rounded up, and those are drawn anew for each episode.

    Args:
        policies: A list, or a dict by name. Each is what `evaluate` takes as a population.
        substrate: A substrate's name or config.
        partners: Like `policies`, and by default the same.
        **options: `evaluate`'s changes to the game, and its options for playing it.
            `is_focal` fixes which places the policy has.
    """
    sides = {"policy": policies, "partner": policies if partners is None else partners}
    sides = without_arrays(sides)
    game = TwoSidedGame(substrate, sides, options)
    rows, columns = (
        {
            name: game.options.bots(_population(name, each), focal=True)
            for name, each in by_name(side).items()
        }
        for side in sides.values()
    )
    shuffled = options.get("is_focal") is None
    first = [place % 2 == 0 for place in range(game.players)] if shuffled else game.is_focal
    if all(first):
        raise ValueError("is_focal leaves the partner no place. Make one of its flags False.")
    pairs = {repr(pair): pair for pair in itertools.product(rows, columns)}
    played = game.play(
        {key: (rows[a], columns[b], first) for key, (a, b) in pairs.items()}, shuffled
    )
    table = [
        dict(
            zip(
                ("policy", "partner", "return", "partner_return"),
                (*pairs[key], *episode.pop("returns")),
                strict=True,
            )
        )
        | dict(zip(_SHAPED, episode.pop("shaped", ()), strict=False))
        | episode
        for key, episodes in played.items()
        for episode in episodes
    ]
    bots = {
        f"{side}/{name}": b
        for side, named in (("policy", rows), ("partner", columns))
        for name, b in named.items()
    }
    return CrossPlay(_checks.require("pandas", "evaluate").DataFrame(table), game.settings(**bots))


def _population(name: str, given: Any) -> Any:
    return given if isinstance(given, list | tuple | dict | PlayerPopulation) else {name: given}
