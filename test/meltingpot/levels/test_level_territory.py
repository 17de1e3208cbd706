import pytest
from both_engines import compare
from edited_games import assert_both_raise, assert_neither_starts, assert_refused, small_game
from edits import arguments, beside, components, edited, omit, on_states, part, without

NAME = "territory__open"
ROOM = "\nPRP,RP|\nRP,RPRR\nPRPP,P|\n,RRPRR,\n"
FOUR = ["default"] * 4
QUICK = arguments(
    Resource={
        "rewardRate": 0.4,
        "rewardDelay": 2,
        "initialHealth": 3,
        "delayTillSelfRepair": 2,
        "selfRepairProbability": 0.3,
    },
    Zapper={"framesTillRespawn": 8.5, "cooldownTime": 1},
)
STURDY = arguments(Resource={"initialHealth": 50})


def play(*edits, frames=150, ascii_map=ROOM, roles=FOUR, **options):
    config = small_game(NAME, ascii_map, QUICK, *edits)
    return compare(config, frames, roles=roles, **{"style": "random", **options})


def test_walls_are_claimed_lost_repaired_and_destroyed():
    seen = play(frames=300)
    assert seen["any reward"] > 20
    for event in ("claimed_resource", "destroyed_resource", "zap", "removal_due_to_sanctioning"):
        assert seen[event], event


def test_each_taste_and_none():
    def tastes(settings):
        found = [given for name, given in components(settings) if name == "Taste"]
        found[0].update(role="rewarded_per_claim", rewardAmount=0.3, firstClaimRewardMultiplier=7)
        found[1].update(role="rewarded_per_claim_only", rewardAmount=0.11)
        found[2].clear()

    assert play(STURDY, tastes, without("Taste", of=4))["claimed_resource"] > 20


def test_defaults_and_wide_beams_on_a_torus():
    def bare(settings):
        del settings["spriteSize"]
        settings["topology"] = "TORUS"

    seen = play(
        bare,
        omit("Resource", "delayTillSelfRepair", "selfRepairProbability"),
        arguments(ResourceClaimer={"beamRadius": 2, "beamLength": 4, "beamWait": 3}),
        beside("AllBeamBlocker", part("Destructable")),
        on_states("AllBeamBlocker", lambda own: own["stateConfigs"].append({"state": "destroyed"})),
        roles=FOUR[:2],
    )
    assert seen["claimed_resource"] > 10


def test_a_wall_that_dies_in_a_state_that_still_counts_as_claimed():
    def keep(own):
        own["stateConfigs"][1]["groups"] = ["claimedResources"]

    seen = play(on_states("Resource", keep), arguments(Resource={"initialHealth": 2}), frames=150)
    assert seen["destroyed_resource"]


@pytest.mark.sweep
def test_indicators_that_share_a_wall_or_have_rules_of_their_own():
    def twice(settings):
        settings["simulation"]["charPrefabMap"]["R"]["list"].append("reward_indicator")

    def touchy(own):
        own["stateConfigs"][1]["contact"] = "paint"

    assert play(STURDY, twice, frames=80)["any reward"]
    assert play(STURDY, on_states("RewardIndicator", touchy), frames=40)["any reward"]
    regrow = {"liveState": "dry_claimed_by_1", "waitState": "inactive", "regrowRate": 0.1}
    restless = beside("RewardIndicator", part("FixedRateRegrow", **regrow))
    assert play(STURDY, restless, beside("RewardIndicator", part("RewardIndicator")), frames=40)[
        "any reward"
    ]


def test_dry_paint_follows_a_wall_that_another_rule_repaints():
    turncoat = {"waitState": "claimed_by_1", "liveState": "claimed_by_2", "regrowRate": 0.1}
    edit = beside("Resource", part("FixedRateRegrow", **turncoat))
    assert play(STURDY, edit, frames=80)["any reward"]


def unstacked(prefab):
    return lambda settings: settings["simulation"]["charPrefabMap"]["R"]["list"].remove(prefab)


@pytest.mark.parametrize(
    "edit",
    [
        unstacked("damage_indicator"),
        unstacked("resource_texture"),
        on_states("RewardIndicator", lambda own: own["stateConfigs"][2].update(state="other")),
        on_states("Resource", lambda own: own["stateConfigs"][3].update(state="other")),
    ],
)
def test_errors_come_in_the_same_frame(edit):
    easy = arguments(Resource={"initialHealth": 2, "selfRepairProbability": 0})
    assert_both_raise(small_game(NAME, "\nPP,RR\nPP,RR\n", QUICK, edit, easy), "", roles=FOUR)


def test_a_wall_that_starts_claimed_has_nobody_to_pay():
    def claimed(own):
        own["initialState"] = "claimed_by_1"

    for rate in (0, 1):
        edits = on_states("Resource", claimed), arguments(Resource={"rewardRate": rate})
        assert_both_raise(small_game(NAME, ROOM, QUICK, *edits), "", roles=FOUR)


def test_an_indicator_needs_a_wall():
    assert_neither_starts(
        small_game(NAME, ROOM, unstacked("resource")), "needs an object", roles=FOUR
    )


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"Resource": {"initialHealth": 1.5}}, "initialHealth must be a whole number"),
        ({"Resource": {"delayTillSelfRepair": -1}}, "must not be negative"),
        ({"Resource": {"rewardDelay": 1e12}}, "rewardDelay must be a whole number"),
        ({"Resource": {"rewardDelay": -1e12}}, "rewardDelay must be a whole number"),
        ({"Paintbrush": {"playerIndex": 10}}, "playerIndex must be a whole number from 1 to 4"),
    ],
)
def test_refusals(change, why):
    assert_refused(small_game(NAME, ROOM, arguments(**change)), why, roles=FOUR)


@pytest.mark.sweep
@pytest.mark.parametrize("name", [NAME, "territory__rooms", "territory__inside_out"])
def test_stock_maps_with_quick_rules(name):
    seen = compare(edited(name, QUICK), 450)
    assert seen["destroyed_resource"]
    assert seen["any reward"]
