import pytest
from both_engines import compare
from edited_games import assert_both_raise, assert_neither_starts, assert_refused, small_game
from edits import (
    UNPAID,
    arguments,
    beside,
    components,
    edited,
    omit,
    on_states,
    part,
    twice,
    without,
)

from torchrl_envs_ext.meltingpot import catalogue

NAME = "allelopathic_harvest__open"
ROOM = "\n1P2P3\nP3W1P\n2P1P2\n"
ROLES = ["player_who_likes_red", "player_who_likes_green", "player_who_likes_blue", "default"]
QUICK = arguments(
    Regrowth={"baseRate": 0.02, "minimumTimeToRipen": 3},
    Zapper={"framesTillRespawn": 3},
    GraduatedSanctionsMarking={"recoveryTime": 20},
)
OWN = ["COLOR_ID", "MOST_TASTY_BERRY_ID", "AVATAR_IDS_IN_VIEW", "AVATAR_IDS_IN_RANGE_TO_ZAP"]
WORLD = [
    *(f"WORLD.{kind}BERRIES_BY_TYPE" for kind in ("", "RIPE_", "UNRIPE_")),
    *(f"WORLD.BERRIES_PER_TYPE_BY_{what}_OF_COLORER" for what in ("COLOR", "TASTE")),
    *(f"WORLD.{a}_BY_{b}_ZAP_COUNTS" for a in ("COLOR", "TASTE") for b in ("COLOR", "TASTE")),
    "WORLD.COLORING_BY_PLAYER",
    "WORLD.EATING_TYPES_BY_PLAYER",
    "WORLD.PLAYER_TIMEOUT_COUNT",
    "WORLD.WHO_ZAPPED_WHO",
]


@pytest.fixture
def debugging(monkeypatch):
    config = catalogue.stock().load("configs.substrates.allelopathic_harvest")
    monkeypatch.setattr(config, "_ENABLE_DEBUG_OBSERVATIONS", True)


def play(*edits, frames=100, ascii_map=ROOM, roles=ROLES, style="random", **observed):
    config = small_game(NAME, ascii_map, QUICK, *edits, **observed)
    return compare(config, frames, roles=roles, style=style)


def bounded(settings):
    settings["topology"] = "BOUNDED"


@pytest.mark.usefixtures("debugging")
def test_every_event_and_observation():
    seen = play(frames=250, observe=OWN + WORLD)
    assert seen["eating"] > 20
    assert seen["replanting"] > 20
    assert seen["removal_due_to_sanctioning"]


@pytest.mark.usefixtures("debugging")
@pytest.mark.parametrize("edits", [[], [bounded]])
def test_who_is_near_with_a_short_view_and_a_wide_beam(edits):
    near = arguments(
        Avatar={"view": {"left": 1, "right": 0, "forward": 2, "backward": 1, "centered": False}},
        Zapper={"beamLength": 1, "beamRadius": 3},
    )

    def layers(settings):
        found = [own for name, own in components(settings) if name == "AvatarIdsInViewObservation"]
        found[0]["layers"] = ["upperPhysical", "overlay", "upperPhysical"]

    assert play(near, layers, *edits, frames=70, ascii_map="\nPPPPP\nP1PPP\n" * 3, observe=OWN)[
        "zap"
    ]


@pytest.mark.usefixtures("debugging")
def test_cubic_growth_fewer_beams_and_colours_that_last_some_meals():
    edit = arguments(
        Regrowth={"linearGrowth": False, "cubicRate": 0.2, "minimumTimeToRipen": 0.5},
        Coloring={"anyUnripeColoringColorsAvatar": True, "numColors": 2},
        ColorZapper={"stochasticallyCryptic": False, "crypticConsumptionThreshold": 2},
    )
    assert play(edit, frames=150, observe=OWN + WORLD)["eating"] > 20


def test_players_that_never_plant_or_keep_their_colour():
    def disarm(settings):
        next(own for name, own in components(settings) if name == "ColorZapper").update(
            cooldownTime=-1
        )

    def brush(own):
        own["stateConfigs"][0]["contact"] = "brush"

    def markings_first(settings):
        settings["simulation"]["gameObjects"].reverse()

    keep = omit("Edible", "eatingSetsColorToNewborn")
    edits = disarm, keep, on_states("GraduatedSanctionsMarking", brush), markings_first
    assert play(*edits, bounded, roles=ROLES[:2])["eating"]


@pytest.mark.parametrize("pause", [0, 6])
def test_rewards_for_planting_and_zapping(pause):
    planting = {"berryIds": [1, 3], "amount": 0.25, "rewardCooldown": pause}
    zapping = {"targetColors": [0, 2], "amounts": {"0": 0.125, "2": 8}}
    seen = play(
        beside("Taste", part("RewardForColoring", **planting)),
        beside("Taste", part("RewardForZapping", **zapping)),
        arguments(Regrowth={"baseRate": 0}),
    )
    assert seen["any reward"] > 15


def test_a_zapper_who_is_not_paid_needs_no_amount():
    unpriced = beside("Taste", part("RewardForZapping", targetColors=[0, 1, 2, 3]))
    seen = play(UNPAID, unpriced, frames=30)
    assert seen["zap"]


def ripe_from_the_start(own):
    own["initialState"] = "ripe_" + own["initialState"][-1]


def test_berries_that_start_ripe():
    assert play(on_states("Berry", ripe_from_the_start), frames=60)["eating"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    "edits",
    [
        [without("Taste", of=(1, 2))],
        [without("Taste", of=(1, 2)), arguments(Regrowth={"baseRate": 0})],
        [without("ColorZapper", of=(1, 2))],
        [without("Regrowth")],
        [without("AvatarConnector")],
        [arguments(Coloring={"unripePrefix": "ripe"}, Berry={"unripePrefix": "seed"})],
        [arguments(Berry={"colorId": 1})],
        [beside("Taste", part("RewardForZapping", targetColors=[0, 1, 2, 3]))],
        [beside((1, 2), part("RewardForZapping"))],
    ],
)
def test_errors_come_in_the_same_frame(edits):
    assert_both_raise(small_game(NAME, ROOM, QUICK, *edits), "", roles=ROLES)


@pytest.mark.parametrize("lacking", ["Taste", "ColorZapper"])
def test_a_zap_is_counted_by_the_taste_and_colour_of_its_source(lacking):
    config = small_game(NAME, "\nPP\nPP\n", without(lacking, of=(1, 2)))
    assert_both_raise(config, "", roles=ROLES, actions=["FIRE_ZAP", "TURN_LEFT"])


@pytest.mark.sweep
@pytest.mark.parametrize("lacking", ["Taste", "ColorZapper"])
def test_eating_needs_a_taste_and_a_colour(lacking):
    config = small_game(NAME, ROOM, QUICK, without(lacking))
    assert_both_raise(config, "", roles=ROLES, actions=["FORWARD", "TURN_LEFT"])


def test_no_berry_can_be_eaten_before_the_first_frame():
    def hasty(settings):
        for name, own in components(settings):
            if name == "Avatar":
                own["actionSpec"]["move"]["default"] = 1

    config = small_game(NAME, "\n111\n1P1\n111\n", hasty, on_states("Berry", ripe_from_the_start))
    assert_neither_starts(config, "before the first frame", roles=ROLES[:1])


ZAPS = {"type": "tensor.DoubleTensor", "shape": [4, 4], "variable": "playerZapMatrix"}


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (arguments(Taste={"mostTastyBerryId": 4}), "from 1 to 3"),
        (arguments(GlobalZapTracker={"numBerryTypes": 4}), "must have the numBerryTypes"),
        (arguments(GlobalBerryTracker={"numPlayers": 5}), "from 4 to 4"),
        (arguments(ColorZapper={"crypticConsumptionThreshold": 0}), "must be above 0"),
        (arguments(GlobalMetricHolder={"metrics": [ZAPS]}), "needs another type"),
        (arguments(GlobalMetricHolder={"metrics": [{**ZAPS, "variable": "x"}]}), "playerZapMatrix"),
        (twice("Berry"), "is listed twice"),
        (without("GlobalMetricHolder"), "needs a GlobalMetricHolder"),
    ],
)
def test_refusals(edit, why):
    assert_refused(small_game(NAME, ROOM, edit), why, roles=ROLES)


@pytest.mark.sweep
def test_the_stock_map_with_quick_growth():
    seen = compare(edited(NAME, arguments(Regrowth={"baseRate": 0.0002})), 500)
    assert seen["eating"] > 100


@pytest.mark.sweep
@pytest.mark.usefixtures("debugging")
def test_one_player_and_one_colour():
    one = arguments(
        GlobalBerryTracker={"numBerryTypes": 1},
        GlobalZapTracker={"numBerryTypes": 1},
        ColorZapper={"numColorZappers": 1},
        Coloring={"numColors": 1},
    )
    assert play(one, ascii_map="\n1P1\nP11\n", roles=ROLES[:1], observe=OWN)["eating"]
