"""coop_mining plays alike on both engines."""

import pytest
from both_engines import compare
from edited_games import observing, small_game
from edits import UNPAID, arguments, components, simulation, top

from torchrl_envs_ext import MeltingpotEnv

NAME = "coop_mining"
# Everyone starts within reach of the same ore.
PIT = "\nWWWWWWW\nWOOPOOW\nWOOOOOW\nWPOOOPW\nWOOOOOW\nWOOPOOW\nWWWWWWW\n"
FOUR = ["default", "target"] * 2
MINE = 7
TALLIES = {"playerMined": [2], "playerExtracted": [2], "coExtracted": [4, 2]}


def pit(*edits, rates=(0.05, 0.2)):
    return small_game(NAME, PIT, arguments(FixedRateRegrow={"liveRates": list(rates)}), *edits)


def gold(**changes):
    def edit(settings):
        next(given for name, given in components(settings) if name == "Ore").update(changes)

    return edit


def report_tallies(settings):
    metrics = [
        {
            "name": name,
            "type": "tensor.Int32Tensor",
            "shape": shape,
            "component": "MiningTracker",
            "variable": name,
        }
        for name, shape in TALLIES.items()
    ]
    for avatar in settings["simulation"]["gameObjects"]:
        avatar["components"].append(
            {"component": "AvatarMetricReporter", "kwargs": {"metrics": metrics}}
        )


def deal_roles(settings):
    beams = (given for name, given in components(settings) if name == "MineBeam")
    for beam, role in zip(beams, ["none", "golddigger", "irondigger", "golddigger"], strict=True):
        beam["agentRole"] = role


def test_each_role_mines_alone_and_in_pairs_and_is_tallied():
    config = pit(report_tallies, deal_roles, arguments(MineBeam={"beamRadius": 1}))
    seen = compare(observing(config, *TALLIES), 400, roles=FOUR, style="biased")
    assert seen["mining"] > seen["extraction"] > seen["extraction_pair"] > 0


def test_three_miners_on_a_torus():
    prices = {"none": [0.5, 1, 0.1]}
    config = pit(
        gold(minNumMiners=3, miningWindow=20),
        arguments(
            MineBeam={"roleRewardForMining": prices, "roleRewardForExtracting": prices},
            MiningTracker={"numOreTypes": 3},
        ),
        top(topology="TORUS"),
        simulation(map="\nPOPO\nOOOO\nOPOO\n"),
    )
    seen = compare(config, 300, roles=FOUR[:3], style="biased")
    assert seen["extraction_pair"] >= 6


@pytest.mark.parametrize("cooldown", [0, -1, 1.5])
def test_odd_cooldowns(cooldown):
    config = pit(arguments(MineBeam={"cooldownTime": cooldown}), rates=(0.5, 0.5))
    seen = compare(config, 12, roles=FOUR, script=[[0] * 4] * 4 + [[MINE] * 4] * 8)
    assert bool(seen["mining"]) == (cooldown != 0)


def test_a_window_that_never_closes_and_rates_out_of_range():
    seen = compare(pit(gold(miningWindow=0), rates=(-1, 2)), 100, roles=FOUR, style="biased")
    assert seen["extraction_pair"]


def test_a_miner_who_is_not_paid_needs_no_price():
    config = pit(UNPAID, arguments(MineBeam={"agentRole": "stranger"}), rates=(0.5, 0.5))
    seen = compare(config, 30, roles=FOUR, style="random")
    assert seen["extraction"]


@pytest.mark.parametrize(
    "changes",
    [
        {"MineBeam": {"agentRole": "stranger"}},
        {"MineBeam": {"roleRewardForExtracting": {"none": [1]}}},
        {"MiningTracker": {"numOreTypes": 1}},
        {"MiningTracker": {"numPlayers": 1}},
    ],
    ids=str,
)
def test_errors_come_in_the_same_frame(changes):
    config = pit(
        simulation(map="\nWOW\nWPW\nPOP\nWPW\n"),
        arguments(Avatar={"randomizeInitialOrientation": False}, MineBeam={"beamRadius": 1}),
        arguments(**changes),
        rates=(0, 1),
    )
    compare(config, 1, roles=FOUR, script=[[MINE] * 4], raises="no reward|too few")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"Ore": {"waitState": "ironRaw"}}, "must start in its waitState"),
        ({"Ore": {"minNumMiners": 0}}, "minNumMiners must be a whole number"),
        ({"FixedRateRegrow": {"liveStates": ["ironRaw"]}}, "more liveRates than liveStates"),
    ],
)
def test_refusals(changes, reason):
    with pytest.raises(ValueError, match=reason):
        MeltingpotEnv(pit(arguments(**changes)), roles=FOUR, engine="native")


@pytest.mark.sweep
def test_the_stock_map():
    seen = compare(NAME, 3000)
    assert seen["extraction"] and seen["ending"]
