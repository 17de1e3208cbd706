"""Whatever takes a checkpoint plays the game that it was trained on, unless told otherwise."""

import pandas as pd
import pytest

from torchrl_envs_ext import (
    MeltingpotEnv,
    PlayerPolicy,
    cross_play,
    evaluate,
    save_policy,
    schelling,
)
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot import catalogue

HARVEST = "commons_harvest__open"
MAP = "WWWWWWW\nWAAAAAW\nWAQAQAW\nWAAPAAW\nWWWWWWW"
SHORT = {"episodes": 2, "max_steps": 12, "num_workers": 0, "progress": False}
RETURN = "focal_per_capita_return"


def paying(reward):
    return {"component_overrides": {"Edible": {"rewardForEating": reward}}}


def policy_of(substrate=HARVEST, **game):
    with MeltingpotEnv(substrate, permitted_only=True, downsample=8, **game) as env:
        return PlayerPolicy(env, hidden=4)


SMALL = {"ascii_map": MAP, "num_players": 2}


@pytest.fixture(scope="module")
def rich():
    return policy_of(**SMALL, **paying(1000))


@pytest.fixture(scope="module")
def varied():
    return policy_of(**SMALL, variants=[paying(1000), paying(-1)])


def returns(result):
    return result.episodes["focal_player_returns"].tolist()


def test_evaluate_plays_the_trained_game(rich):
    told = evaluate(rich, HARVEST, stock=True, **SMALL, **paying(1000), **SHORT)
    assert told.episodes[RETURN].min() >= 500
    for scenarios in (None, HARVEST, {"name": HARVEST, "substrate": HARVEST}):
        result = evaluate(rich, scenarios, **SHORT)
        assert returns(result) == returns(told)
        assert result.settings["games"][HARVEST].keys() == {"roles", "ascii_map", *paying(1)}


def test_what_is_given_wins(rich):
    cheap = evaluate(rich, num_players=3, **paying(1), **SHORT)
    assert 0 < cheap.episodes[RETURN].max() < 12 and len(returns(cheap)[0]) == 3
    assert cheap.settings["games"][HARVEST]["ascii_map"].strip() == MAP
    stock = evaluate(rich, HARVEST, stock=True, **SHORT)
    assert len(returns(stock)[0]) == 7 and "games" not in stock.settings
    assert "games" not in evaluate(rich, f"{HARVEST}_0", background="random", **SHORT).settings


def test_a_stock_policy_changes_nothing():
    assert "games" not in evaluate(policy_of(num_players=7), HARVEST, **SHORT).settings


def test_each_variant_is_evaluated(varied):
    means = evaluate(varied, **SHORT).summary()[RETURN]
    assert list(means.index) == [f"{HARVEST}/variant_0", f"{HARVEST}/variant_1"]
    assert means.iloc[0] > 100 and means.iloc[1] < 0
    assert evaluate(varied, variant=1, **SHORT).summary()[RETURN].tolist() == [means.iloc[1]]
    assert len(evaluate(varied, **paying(2), **SHORT).summary()) == 1


def test_both_sides_play_the_trained_game(rich, varied):
    assert cross_play("random", HARVEST, partners=rich, **SHORT).episodes["return"].max() >= 1000
    assert schelling("random", rich, HARVEST, **SHORT).episodes["defector_return"].max() >= 500
    assert cross_play(varied, HARVEST, variant=1, **SHORT).episodes["return"].min() < 0
    with pytest.raises(ValueError, match=r"2 variants.*variant=N"):
        cross_play(varied, HARVEST, **SHORT)


def test_an_unclear_game_is_refused(rich):
    both = {"rich": rich, "poor": policy_of(**SMALL)}
    with pytest.raises(ValueError, match=r"rich and .*poor .* differ in component_overrides\."):
        evaluate(both, **SHORT)
    with pytest.raises(ValueError, match="focal and background were trained on different games"):
        evaluate(rich, background=both["poor"], is_focal=[True, False], **SHORT)
    assert evaluate(both, **paying(5), **SHORT).episodes[RETURN].any()
    with pytest.raises(ValueError, match="this game has none"):
        evaluate(rich, variant=0, **SHORT)
    with pytest.raises(ValueError, match="not known what to play"):
        evaluate(policy_of(catalogue.get_config(HARVEST)), **SHORT)


@pytest.mark.parametrize(
    ("words", "column"),
    [
        ("evaluate a.pt", RETURN),
        (f"cross-play {HARVEST} a.pt", "return"),
        (f"schelling {HARVEST} --cooperators a.pt --defectors random", "cooperator_return"),
    ],
)
def test_the_commands_play_it_and_say_so(rich, words, column, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_policy("a.pt", rich)
    words = f"{words} --episodes 2 --max-steps 12 --num-workers 0 --csv a.csv".split()
    assert main(words) == 0 and pd.read_csv("a.csv")[column].max() >= 500
    assert "played as in training, with its " in capsys.readouterr().err
    assert main([*words, "--stock", "-o", "num_players=2"]) == 0
    assert pd.read_csv("a.csv")[column].max() < 12 and "training" not in capsys.readouterr().err
