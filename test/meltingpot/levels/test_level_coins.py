"""Coins on the native engine, against its Lua."""

import pytest
from edited_games import assert_neither_starts, assert_refused, cases, game, play, with_control
from edits import arguments, change, control_spec, listed, report, thing, top, without, zapper

ROOM = """
WWWWWW
WC_CCW
WCC_CW
WWWWWW
"""
HALL = "\n".join(["_CCCCCCCCCC_", *["C" * 12] * 7])
TRACKER = "GlobalCoinCollectionTracker"
METRICS = (
    report("Role", "cumulantCollectedMatch", "cumulantCollectedMismatch"),
    report("PartnerTracker", "partnerCollectedMatch"),
    report(TRACKER, "coinsCollected", shape=[2, 2], dtype="tensor.Int32Tensor"),
    report(TRACKER, "cumulativeCoinsCollected", shape=[2], dtype="tensor.Int32Tensor"),
)


def rate(value):
    return arguments(ChoiceCoinRegrow={"regrowRate": value})


def room(*edits, ascii_map=ROOM):
    return game("coins", ascii_map, rate(0.1), *edits)


def test_both_colours_are_taken():
    seen = play(room(*METRICS), 150)
    assert seen["reward", 1] and seen["reward", -2] and seen["MISMATCHED_COIN_COLLECTED_BY_PARTNER"]
    assert seen["cumulantCollectedMatch"] and seen["cumulantCollectedMismatch"]
    assert seen["partnerCollectedMatch"] and seen["coinsCollected"]
    assert seen["cumulativeCoinsCollected"]


def test_rewards_and_roles():
    sides = ["SelfForMatch", "SelfForMismatch", "OtherForMatch", "OtherForMismatch"]
    worth = {
        f"reward{side}": value for side, value in zip(sides, [0.1, 0.7, 0.3, -1.1], strict=True)
    }
    factors = {
        f"multiplyReward{side}": value for side, value in zip(sides, [3, 5, -7, 0.5], strict=True)
    }
    config = room(change(2, Role=factors))
    seen = play(config, 150, prefab_overrides={"coin": {"Coin": worth}}, style="biased")
    for reward in (0.1, 0.7, -1.1, 3.5, -2.1, -0.55):
        assert seen["reward", reward], reward


@cases("enough", {"three": 3}, {"none": -1, "fraction": 1.5})
def test_enough_coins_end_the_episode(enough):
    ending = arguments(Coin={"terminateEpisode": True, "coinsToTerminateEpisode": enough})
    assert play(room(ending, *METRICS), 50, style="biased")["ending"]


def test_a_coin_taken_during_the_reset_ends_the_first_step():
    ending = arguments(Coin={"terminateEpisode": True})
    hidden = arguments(ChoiceCoinRegrow={"regrowRate": 1})
    moving = control_spec("move", default=1)
    seen = play(room(ending, hidden, moving, *METRICS, ascii_map="CCCC\nC__C\nCCCC"), 8)
    assert seen["ending"] >= 4


@cases("chance", {"0.3": 0.3, "1": 1}, {"0": 0, "0.09": 0.09, "0.5": 0.5, "0.8": 0.8, "0.99": 0.99})
def test_many_waiting_coins(chance):
    config = room(rate(chance), top(maxEpisodeLengthFrames=8), ascii_map=HALL)
    assert bool(play(config, 36, style="biased")["coin_consumed"]) == (chance > 0)


@cases("seed", {}, {"1": 1, "2": 2})
def test_the_map_and_colours_that_a_seed_draws(seed):
    fast = {"coin": {"ChoiceCoinRegrow": {"regrowRate": 0.05}}}
    assert play("coins", 40, seed=seed, prefab_overrides=fast, style="biased")["coin_consumed"]


@pytest.mark.sweep
def test_a_player_off_the_map_loses_nothing():
    config = with_control(room(zapper(), control_spec("fireZap")), "fireZap")
    seen = play(config, 200, style="random")
    assert seen["zap"] and seen["coin_consumed"]


@pytest.mark.sweep
def test_a_tiny_torus():
    assert play(room(top(topology="TORUS"), ascii_map="_C\nC_"), 100)["coin_consumed"]


def test_other_contacts_take_nothing():
    ghost = thing("ghost", {"ghost": {"layer": "overlay", "contact": "ghost"}}, position=(1, 1))
    assert not play(room(listed(ghost), rate(1)), None, "...", "...")["coin_consumed"]


@cases(
    "edits",
    {"no role": [without("Role")]},
    {
        "no colour": [without("PlayerCoinType")],
        "no trackers": [without("PartnerTracker"), without("AvatarMetricReporter")],
    },
)
def test_errors_in_play(edits):
    config = room(rate(0.05), *edits)
    play(config, 60, style="biased", raises="no component")


def test_one_tracker_alone():
    assert_neither_starts(room(without("PartnerTracker", of=2), without("AvatarMetricReporter")))


def alone(settings):
    settings["numPlayers"] = 1
    del settings["simulation"]["gameObjects"][1]


@cases(
    "refusal",
    {"one player": ([alone], "needs exactly two players", False)},
    {
        "a larger tally": ([arguments(**{TRACKER: {"numPlayers": 3}})], "from 2 to 2", True),
        "one player and no tally": ([alone, without(TRACKER)], "needs exactly two players", False),
    },
)
def test_refusals(refusal):
    edits, reason, lua_plays = refusal
    assert_refused(room(*edits), reason, lua_plays=lua_plays)
