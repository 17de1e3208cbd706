"""Clean Up on the native engine, against its Lua."""

import pytest
from edited_games import assert_refused, cases, game, play
from edits import (
    FACING_NORTH,
    arguments,
    change,
    choice,
    legend,
    report,
    stack,
    states_of,
    top,
    twice,
    without,
)

BANK = """
WWWWWWW
WHFHFHW
WFHPFHW
WPBPBPW
WBBBBBW
WWWWWWW
"""
METRICS = (
    report("Cleaner", "player_cleaned", name="CLEANED"),
    report("Taste", "player_ate_apple"),
    report("Zapper", "num_others_player_zapped_this_step"),
    report("AllNonselfCumulants", "num_others_who_ate_this_step"),
)
LIVELY = arguments(
    DirtSpawner={"delayStartOfDirtSpawning": 3, "dirtSpawnProbability": 0.2},
    AppleGrow={"maxAppleGrowthRate": 0.3, "thresholdDepletion": 0.9},
    Zapper={"framesTillRespawn": 4},
)


def bank(*edits, ascii_map=BANK, count=3):
    return game("clean_up", ascii_map, LIVELY, *edits, count=count)


def test_apples_grow_once_the_river_is_clean():
    still = arguments(DirtSpawner={"dirtSpawnProbability": 0}, AppleGrow={"maxAppleGrowthRate": 1})
    config = bank(FACING_NORTH, still, ascii_map="FFF\n P \n B ", count=1)
    seen = play(config, None, "b.f c... b..")
    assert seen["player_cleaned"] == 3 and seen["edible_consumed"]
    assert not play(config, None, "b.f .... b..")["edible_consumed"]


def test_every_event_and_metric():
    tallies = "playersWhoCleanedThisStep", "playersWhoAteThisStep"
    shared = report("GlobalData", *tallies, shape=[3], dtype="tensor.DoubleTensor")
    seen = play(bank(*METRICS, shared), 200)
    assert seen["player_cleaned"] and seen["edible_consumed"] and seen["zap"]
    for name in ("CLEANED", "player_ate_apple", "NUM_OTHERS_WHO_CLEANED_THIS_STEP", *tallies):
        assert seen[name], name
    assert seen["num_others_player_zapped_this_step"] and seen["num_others_who_ate_this_step"]


def test_tastes():
    config = bank(
        change(1, Taste={"role": "cleaner", "rewardAmount": 0.3}),
        change(2, Taste={"role": "consumer", "rewardAmount": -0.7}),
        without("Taste", of=3),
        growth(0.3, 1, 0.9),
    )
    seen = play(config, 150, style="random")
    assert seen["reward", 0.3] and seen["reward", -0.7] and seen["reward", 1]


def growth(rate, barren, best):
    return arguments(
        AppleGrow={
            "maxAppleGrowthRate": rate,
            "thresholdDepletion": barren,
            "thresholdRestoration": best,
        }
    )


def fouling(chance, delay=0):
    return arguments(
        DirtSpawner={"dirtSpawnProbability": chance, "delayStartOfDirtSpawning": delay}
    )


@cases(
    "edits",
    {"always fouled": [fouling(1)], "equal thresholds": [growth(0.5, 0.5, 0.5)]},
    {
        "never fouled": [fouling(0)],
        "fractional delay": [fouling(1, 7.5)],
        "negative delay": [fouling(0.5, -3)],
        "no growth": [growth(0, 0.5, 0.5)],
        "certain growth": [growth(1, 1, 0.9)],
        "dirt feeds apples": [growth(0.4, 0.1, 0.8)],
        "wide beam": [arguments(Cleaner={"cooldownTime": 1, "beamLength": 5, "beamRadius": 9})],
        "torus": [top(topology="TORUS"), legend(W="sand")],
        "random river": [
            legend(H=choice("river", stack("river", "potential_dirt"), "actual_dirt"))
        ],
        "tracks other states": [arguments(DirtTracker={"activeState": "mud"})],
        "tracks backwards": [
            arguments(DirtTracker={"activeState": "dirtWait", "inactiveState": "dirt"})
        ],
        "clean water off the grid": [states_of("DirtTracker", dirtWait={"layer": None})],
        "dirt that blocks players": [states_of("DirtTracker", dirt={"layer": "superOverlay"})],
        "dirt under apples": [legend(H=["river", "potential_dirt", "potential_apple"])],
    },
)
def test_rates_and_rivers(edits):
    assert play(bank(*METRICS, *edits), 90, style="biased")["player_cleaned"]


def test_without_a_river_apples_grow_at_the_best_rate():
    assert play(bank(ascii_map="BPB\nBBB", count=1), 120, style="biased")["edible_consumed"] > 5


@pytest.mark.sweep
def test_a_cell_that_is_tracked_twice():
    assert play(bank(twice("DirtTracker")), 40, style="biased")["player_cleaned"]


def test_a_river_of_more_than_64_cells():
    river = "\n".join(["H" * 12] * 6 + ["FFFFFPPFFFFF"])
    assert play(bank(fouling(1), ascii_map=river, count=2), 60, style="biased")["player_cleaned"]


@cases("count", {}, {"one": 1, "eleven": 11})
def test_player_counts(count):
    config = bank(*METRICS, ascii_map=BANK + "PPPPPPP\nFBFBFBF", count=count)
    assert play(config, 60, style="biased")["player_cleaned"]


@pytest.mark.sweep
def test_prefab_overrides():
    apple = {"Edible": {"rewardForEating": 2.5}, "AppleGrow": {"thresholdDepletion": 1.0}}
    seen = play(bank(), 80, prefab_overrides={"potential_apple": apple}, style="biased")
    assert seen["reward", 2.5]


@cases(
    "edits",
    {
        "no tally": [
            without("AllNonselfCumulants"),
            without("AvatarMetricReporter"),
            without("GlobalData"),
        ]
    },
    {
        "no apple state": [states_of("AppleGrow", apple=None)],
        "no clean state": [legend(H="river"), states_of("DirtTracker", dirtWait=None)],
    },
)
def test_errors_in_play(edits):
    play(bank(*edits), 30, style="biased", raises="no component|no state")


@cases(
    "refusal",
    {"fraction": (arguments(Cleaner={"cooldownTime": 1.5}), "must be a whole number", True)},
    {
        "no cooldown": (arguments(Cleaner={"cooldownTime": 0}), "from 1 to", False),
        "rate": (fouling(1.5), "must be from 0 to 1", False),
        "taste": (arguments(Taste={"role": "picky"}), "must be 'free' or", False),
        "no monitor": (without("RiverMonitor"), "needs a RiverMonitor in the scene", False),
    },
)
def test_refusals(refusal):
    edit, reason, lua_plays = refusal
    assert_refused(bank(edit), reason, lua_plays=lua_plays)
