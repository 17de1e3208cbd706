"""`evaluate` on a user's games, `cross_play` and `schelling`."""

import math
import pickle

import pandas as pd
import pytest
from PIL import Image

from torchrl_envs_ext import (
    Evaluation,
    MeltingpotScenarioEnv,
    Schelling,
    cross_play,
    evaluate,
    schelling,
)
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.scenarios import catalogue as scenarios

HARVEST = "commons_harvest__open"
GREEDY = "scripted:greedy"
# Each player has a cell of its own, with two apples that cannot grow back.
CELLS = """
    WWWWWWWWWWWWW
    WQAAWWWWWQAAW
    WWWWWWWWWWWWW
    WWWWWWWWWWWWW
    WWWWWWWWWWWWW
    WPAAWWWWWWWWW
    WWWWWWWWWWWWW
"""
GAME = {"ascii_map": CELLS, "num_players": 3}
SHORT = {"episodes": 6, "max_steps": 12, "num_workers": 0, "progress": False}
RETURN = "focal_per_capita_return"


def paying(reward):
    return {"Edible": {"rewardForEating": reward}}


def test_evaluate_plays_a_users_games(tmp_path):
    games = [
        HARVEST,
        {"name": "rich", "substrate": HARVEST, "component_overrides": paying(5.0)},
        {
            "name": "one",
            "substrate": catalogue.get_config(HARVEST),
            "is_focal": [False, True, False],
        },
    ]
    result = evaluate(GREEDY, games, background="noop_bot", **GAME, **SHORT)
    assert result.summary()[RETURN].to_dict() == {HARVEST: 2, "rich": 10, "one": 2}
    assert result.episodes["background_player_returns"].iloc[-1] == [0, 0]
    result.to_json(tmp_path / "results.json")
    saved = Evaluation.from_json(tmp_path / "results.json").settings["games"]
    assert saved["rich"] == {**GAME, "component_overrides": paying(5.0)}


def test_a_users_game_is_the_scenario_env_with_those_arguments(closing):
    game = {
        "num_players": 3,
        "is_focal": [False, True, False],
        "background": [GREEDY, "random"],
        "component_overrides": paying(3.0),
    }
    row = evaluate(
        "noop_bot", HARVEST, **game, **SHORT | {"max_steps": 40, "num_workers": 2}
    ).episodes.iloc[-1]
    env = closing(MeltingpotScenarioEnv(HARVEST, seed=int(row["seed"]), **game))
    env.rollout(40, lambda td: td.update(env.full_action_spec.zero()))
    assert row["background_player_returns"] == env.background_returns() != [0, 0]


def test_evaluate_takes_a_scenarios_config_and_edits_its_world():
    name = "territory__open_2"
    stock = evaluate("random", name, **SHORT | {"max_steps": 150}).episodes[RETURN]
    rich = {"Resource": {"reward": 3.0}}
    edited = evaluate(
        "random", scenarios.get_config(name), component_overrides=rich, **SHORT | {"max_steps": 150}
    )
    assert edited.episodes[RETURN].tolist() == (3 * stock).tolist() and stock.any()


@pytest.mark.parametrize(
    ("games", "options", "words"),
    [
        (HARVEST, {"asci_map": CELLS}, "Did you mean 'ascii_map'"),
        (HARVEST, {"is_focal": [True]}, "each of the substrate's 7 players"),
        (HARVEST, {"is_focal": [False] * 7}, "at least one focal"),
        (HARVEST, {"is_focal": [True] + [False] * 6}, "Pass `background`"),
        (HARVEST, {"num_players": 2, "baselines": "results.csv"}, "played stock games"),
        ("territory__open_2", {"num_players": 2}, "fixes its players.*territory__open"),
        ([{"ascii_map": CELLS}], {}, 'needs a "substrate"'),
        ([HARVEST, {"substrate": HARVEST, "num_players": 2}], {}, "a name of its own"),
    ],
)
def test_evaluate_refuses(games, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        evaluate("random", games, **options)


def test_cross_play_credits_each_side(tmp_path):
    sides = {"idle": "noop_bot", "eater": GREEDY, "mixed": [GREEDY, "noop_bot"]}
    result = cross_play(sides, HARVEST, **GAME, **SHORT)
    matrix = result.matrix()
    assert list(matrix.index) == list(matrix.columns) == list(sides)
    assert matrix.iloc[:2].to_numpy().tolist() == [[0] * 3, [2] * 3]
    assert result.matrix("partner_return").iloc[:, :2].to_numpy().tolist() == [[0, 2]] * 3
    own = result.episodes.query("policy == 'mixed' and partner == 'idle'")["return"]
    assert set(own) <= {0, 1, 2} and own.nunique() > 1
    high = own.mean() + 2.570582 * own.std() / math.sqrt(6)  # Student's t, for 5 degrees.
    assert result.matrix("ci_high").loc["mixed", "idle"] == pytest.approx(high)
    labels = [text.get_text() for text in result.plot(tmp_path / "map.png").axes[0].texts]
    assert labels[2:4] == ["0\n± 0", "2\n± 0"] and Image.open(tmp_path / "map.png").width > 500
    result.to_csv(tmp_path / "episodes.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "episodes.csv"), result.episodes)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_the_sides_change_places_unless_they_are_fixed():
    # The third player starts at the P, where there is now one apple.
    game = {**GAME, "ascii_map": CELLS.replace("PAA", "PA "), **SHORT, "episodes": 12}
    returns = {
        flags: set(
            cross_play("noop_bot", HARVEST, partners=GREEDY, is_focal=flags, **game).episodes[
                "partner_return"
            ]
        )
        for flags in (None, (True, True, False), (False, True, True))
    }
    assert list(returns.values()) == [{1, 2}, {1}, {2}]


def greedy_or_still(**options):
    game = {"num_players": 3, **SHORT, "max_steps": 30, **options}
    return schelling(GREEDY, "noop_bot", HARVEST, **game)


@pytest.mark.sweep
def test_schelling_gives_the_same_in_workers():
    assert greedy_or_still(num_workers=2).episodes.equals(greedy_or_still().episodes)


def test_schelling_plays_every_count(tmp_path):
    result = greedy_or_still()
    means = result.episodes.groupby("cooperators").mean()
    assert means["cooperator_return"].isna().tolist() == [True, False, False, False]
    assert means["defector_return"].fillna(-1).tolist() == [0, 0, 0, -1]
    assert result.summary()["cooperator_return"].tolist() == pytest.approx(
        means["cooperator_return"][1:].tolist()
    )
    assert means["cooperator_return"].min() > 0 and not result.is_dilemma()
    line = result.plot(tmp_path / "diagram.png").axes[0].lines[0]
    assert (
        list(line.get_xdata()) == [0, 1, 2]
        and list(line.get_ydata()) == result.summary()["cooperator_return"].tolist()
    )


@pytest.mark.parametrize(
    ("payoffs", "holds", "is_dilemma"),
    [
        ((3, 0, 5, 1), [True, True, True, True], True),
        ((4, 0, 2, 2), [True, True, True, False], True),
        ((3, 2, 5, 0), [True, True, False, True], True),
        ((4, 3, 2, 1), [True, True, False, False], False),
        ((1, 0, 5, 3), [False, True, True, True], False),
    ],
    ids=["prisoners", "stag hunt", "chicken", "harmony", "deadlock"],
)
def test_the_conditions_tell_the_classic_games_apart(payoffs, holds, is_dilemma):
    reward, sucker, temptation, punishment = payoffs
    sides = [(math.nan, punishment), (sucker, temptation), (reward, math.nan)]
    # All the games of a seed share its luck, which a paired interval leaves out.
    rows = [
        (n, luck, good + luck, bad + luck)
        for n, (good, bad) in enumerate(sides)
        for luck in (0, 9, 50)
    ]
    result = Schelling(
        pd.DataFrame(
            rows, columns=["cooperators", "episode", "cooperator_return", "defector_return"]
        ),
        {},
    )
    gaps = [reward - punishment, reward - sucker, punishment - sucker, temptation - reward]
    assert result.conditions()["difference"].tolist() == gaps
    assert (result.conditions()["holds"].tolist(), result.is_dilemma()) == (holds, is_dilemma)


@pytest.mark.parametrize(
    ("substrate", "options", "words"),
    [
        ("coins_0", {}, "Name its substrate, coins"),
        (HARVEST, {"num_players": 1}, "at least two players"),
        ("coins", {"episode": 1}, "Did you mean 'episodes'"),
        ("coins", {"episodes": 0}, "episodes must be at least 1"),
        ("coins", {"is_focal": [True, True]}, "is_focal"),
    ],
)
def test_both_refuse(substrate, options, words):
    with pytest.raises(ValueError, match=words):
        cross_play("random", substrate, **options)
    with pytest.raises(ValueError, match=words):
        schelling("random", "random", substrate, **options)
