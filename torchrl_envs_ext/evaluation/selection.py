"""The scenarios that are evaluated when the user does not name each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext.evaluation.games import listed
from torchrl_envs_ext.evaluation.trained import TrainedGames, all_games
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import ScenarioSpec

ALL = "all"


def select(
    given: Any, trained: TrainedGames, arguments: Mapping[str, Any], stock_bots: bool
) -> tuple[list[Any], str]:
    """Returns the games, and a sentence on the scenarios left out for want of bots, if any are.

    Args:
        given: `evaluate`'s `scenarios`.
        trained: The focal policies' games.
        arguments: The changes to all games.
        stock_bots: Whether the scenarios' own bots will play.
    """
    games: list[Any] = []
    absent: dict[str, Exception] = {}

    def add_playable(names: Sequence[str]) -> None:
        absent.update(without_bots(names) if stock_bots else {})
        games.extend(name for name in names if name not in absent)

    if given is None:
        games.append(substrate := _trained_substrate(trained))
        if all_games(substrate, trained, arguments) == [{}]:  # Scenarios test the stock game.
            add_playable(catalogue.scenarios(substrate))
    for each in () if given is None else listed(given):
        if isinstance(each, str) and each == ALL:
            add_playable(catalogue.scenarios())
        else:
            games.append(each)
    return games, f"Not evaluated: {', '.join(absent)}. {reasons(absent)}" * bool(absent)


def without_bots(scenarios: Sequence[str]) -> dict[str, Exception]:
    """Returns those that cannot be played here, each with the reason."""
    absent: dict[str, Exception] = {}
    for name in scenarios:
        try:
            ScenarioSpec.of(catalogue.get_config(name)).background()
        except (FileNotFoundError, ImportError) as error:
            absent[name] = error.with_traceback(None)
    return absent


def reasons(absent: Mapping[str, Exception]) -> str:
    """Gives the first of each kind."""
    return " ".join({type(error): str(error) for error in reversed([*absent.values()])}.values())


def _trained_substrate(trained: TrainedGames) -> str:
    substrates = {game.substrate for game in trained.values()}
    substrate = next(iter(substrates), None)
    if len(substrates) > 1 or substrate is None:
        raise ValueError(
            "The policies were not all trained on one stock substrate, so it is not known what to "
            "play. Pass --scenarios, or `scenarios` in Python."
        )
    return substrate
