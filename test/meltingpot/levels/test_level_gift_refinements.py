"""gift_refinements plays alike on both engines."""

import pytest
from both_engines import compare
from edited_games import observing, pictures_only, small_game
from edits import UNPAID, arguments, components, simulation, top, without

from torchrl_envs_ext import MeltingpotEnv

NAME = "gift_refinements"
ROOM = "\nWWWWWW\nWPTTPW\nWTTTTW\nWPTTPW\nWWWWWW\n"
FOUR = ["default", "target"] * 2
GIFT, CONSUME = 7, 8
TALLIES = {
    "giftsGiven": [4, 3],
    "giftsReceived": [4, 3],
    "tokensConsumed": [3],
    "giftsGivenToAny": [],
    "giftsReceivedFromAny": [],
    "collectedToken": [],
}


def room(*edits):
    usual = arguments(FixedRateRegrow={"regrowRate": 0.2}, GiftBeam={"cooldownTime": 1})
    return small_game(NAME, ROOM, usual, *edits)


def tallied(*edits):
    def report(settings):
        for name, given in components(settings):
            if name == "AvatarMetricReporter":
                given["metrics"] += [
                    {
                        "name": tally,
                        "type": "tensor.Int32Tensor" if shape else "Doubles",
                        "shape": shape,
                        "component": "TokenTracker",
                        "variable": tally,
                    }
                    for tally, shape in TALLIES.items()
                ]

    return observing(room(report, *edits), *TALLIES)


def per_player(component, key, values):
    def edit(settings):
        found = (given for name, given in components(settings) if name == component)
        for given, value in zip(found, values, strict=True):
            given[key] = value

    return edit


def test_each_role_gives_and_is_tallied():
    config = tallied(
        per_player("GiftBeam", "agentRole", ["none", "gifter", "selfish", "gifter"]),
        arguments(Pickable={"rewardForPicking": 0.3}, Inventory={"consumptionCooldown": 25}),
    )
    assert compare(config, 400, roles=FOUR, style="biased")["gift"] > 20


@pytest.mark.parametrize(("multiplier", "capacity"), [(2.5, 6.25), (1e10, 1e12), (-1e10, 3)])
def test_fractions_and_amounts_too_large_to_tally(multiplier, capacity):
    changes = arguments(
        GiftBeam={"giftMultiplier": multiplier, "cooldownTime": 1.5, "beamRadius": 1},
        Inventory={"capacityPerType": capacity},
    )
    assert compare(tallied(changes), 100, roles=FOUR, style="biased")["gift"]


def test_a_lone_player_gives_to_itself_round_a_torus():
    config = room(
        top(topology="TORUS"),
        simulation(map="\nPTT\nTTT\nTTT\n"),
        arguments(GiftBeam={"cooldownTime": 0}),
    )
    script = [[1]] * 20 + [[GIFT]] * 10 + [[CONSUME]]
    assert compare(config, 40, roles=FOUR[:1], script=script)["gift"] == 10


def test_inventories_of_different_sizes():
    config = pictures_only(room(per_player("Inventory", "numTokenTypes", [1, 2, 3, 1])))
    assert compare(config, 200, roles=FOUR, style="biased")["gift"]


def test_a_player_who_is_not_alive_cannot_give():
    config = room(arguments(Avatar={"aliveState": "playerWait"}))
    assert not compare(config, 40, roles=FOUR, style="biased")["gift"]


def test_a_giver_who_is_not_paid_needs_no_price_until_a_gift_is_refined():
    unpriced = UNPAID, arguments(GiftBeam={"agentRole": "stranger", "beamRadius": 1})
    plain = pictures_only(room(*unpriced, arguments(Inventory={"numTokenTypes": 1})))
    seen = compare(plain, 60, roles=FOUR, style="random")
    assert seen["gift"]
    compare(room(*unpriced), 60, roles=FOUR, style="random", raises="no reward")


ERRORS = {
    "no such role": (arguments(GiftBeam={"agentRole": "stranger"}), []),
    "too few players": (arguments(TokenTracker={"numPlayers": 1}), [1, 2]),
    "too few types": (arguments(TokenTracker={"numTokenTypes": 2}), []),
    "nowhere to put a token": (without("Inventory", "AvatarMetricReporter"), [1, 2]),
    "nowhere to put a gift": (without("Inventory", "AvatarMetricReporter", of=(1, 2)), []),
}


@pytest.mark.parametrize(("edit", "first_moves"), ERRORS.values(), ids=ERRORS)
def test_errors_come_in_the_same_frame(edit, first_moves):
    config = pictures_only(room(arguments(GiftBeam={"beamRadius": 3}), edit))
    script = [[0] * 4] * 6 + [[action] * 4 for action in first_moves] + [[GIFT] * 4, [CONSUME] * 4]
    compare(config, len(script), roles=FOUR, script=script, raises="no reward|too few|no component")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (without("TokenTracker", "AvatarMetricReporter"), "needs a TokenTracker"),
        (arguments(Inventory={"numTokenTypes": 0}), "numTokenTypes must be a whole number"),
    ],
)
def test_refusals(edit, reason):
    with pytest.raises(ValueError, match=reason):
        MeltingpotEnv(room(edit), roles=FOUR, engine="native")


@pytest.mark.sweep
def test_the_stock_map():
    seen = compare(NAME, 3000)
    assert seen["gift"] and seen["ending"]
