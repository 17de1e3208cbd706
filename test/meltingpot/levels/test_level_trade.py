"""The fruit market, and the grappling that it shares with the factory, on both engines."""

import numpy as np
import pytest
from edited_games import (
    assert_neither_starts,
    assert_refused,
    pictures_only,
    play_for_sprites,
    small_game,
    with_control,
)
from edits import (
    arguments,
    beside,
    change,
    components,
    each_state,
    legend,
    part,
    stamina_bars,
    states_of,
    top,
    without,
    zapper,
)

sweep = pytest.mark.sweep

SQUARE = """
!!!!!!!!
!~~L~~~!
!~PPPL~!
!LPPP~x!
!~PPP~~!
!~~L~~~!
!!!!!!!!
"""
FARMERS = ("apple_farmer", "banana_farmer") * 3
FERTILE = arguments(
    FruitType={"probabilities": {"empty": 0.25, "apple": 0.375, "banana": 0.375}},
    Harvestable={"regrowthTime": 3},
    Specialization={"weakProbability": 0.3},
    PeriodicNeed={"delay": 12, "reward": -0.125},
)


def room(*edits, ascii_map=SQUARE, bars=False):
    return small_game(
        "fruit_market__concentric_rivers", ascii_map, FERTILE, *edits, stamina_bars(bars)
    )


def play(config, frames, **options):
    return play_for_sprites(config, frames, **{"roles": FARMERS, "style": "random", **options})


def brawlers(seed):
    """Returns players who walk and grapple, and do little else."""
    rng = np.random.default_rng(seed)
    return lambda env, _: rng.choice([*range(13), 9, 10, 11], len(env.agent_names))


def test_players_harvest_eat_and_trade():
    seen = play(room(arguments(Trading={"radius": 2})), 250)
    assert seen["trade"] > 10 and seen["any reward"]
    assert seen["appleTreeUnripeSprite"] and seen["bananaTreeUnripeSprite"]


def test_players_hold_shove_and_pull():
    costs = (
        arguments(TraversalCost={"penaltyAmount": 0.3}),
        beside(
            "Trading", part("MovementPenalty", costlyActions=["move", "hold"], penaltyAmount=0.01)
        ),
    )
    seen = play(room(*costs, bars=True), 150, roles=FARMERS[:4], style=brawlers(0))
    assert seen["holdBeam"] and any("rappled" in name for name in seen)


def test_zapped_players_make_no_offers():
    config = with_control(room(zapper(cooldownTime=6, framesTillRespawn=4)), "fireZap", "hold")
    seen = play(config, 150)
    assert seen["zap"] and seen["trade"]


def test_offers_have_no_row_for_a_neighbour_in_a_zapped_players_own_cell():
    one_shot = zapper(cooldownTime=-1, beamRadius=0, framesTillRespawn=999)
    edits = one_shot, change(1, Zapper={"cooldownTime": 999}), arguments(Trading={"radius": 1})
    config = room(*edits, top(topology="TORUS"), ascii_map="PPP\nPPP\nPPP")
    config, rng = with_control(config, "fireZap", "hold"), np.random.default_rng(0)

    def zap_then_walk(env, _):
        return rng.integers(1, 5, 9) if env.num_cycles else [9] + [0] * 8

    seen = play(
        config, 50, roles=FARMERS[:1] * 9, style=zap_then_walk, max_steps=5, raises="OFFERS"
    )
    assert seen["zap"]


TIDE = {"states": ["water_1", "dry"], "gameFramesPerAnimationFrame": 5, "loop": True}


@pytest.mark.parametrize(
    "edits",
    [
        [each_state("Avatar", lambda state: state.pop("contact", None))],
        [states_of("river", dry={"groups": ["water"]}), change("river", Animation=TIDE)],
    ],
    ids=["players with no contact", "water with no layer"],
)
def test_wading_costs_even_where_nobody_is_seen_to_enter(edits):
    costly = arguments(TraversalCost={"penaltyAmount": 1}, PeriodicNeed={"reward": 0})
    config = room(costly, *edits, ascii_map="LLL\nLPL\nLLL")
    assert play(config, 40, roles=FARMERS[:1], style=brawlers(2))["any reward"] > 10


def with_cherries(settings):
    goods = ["cherry", "banana", "apple"]
    for name, given in components(settings):
        if name in ("Inventory", "Trading"):
            given["itemTypes"] = goods
        elif name == "Eating":
            given["edibleKinds"] = [*goods, "plum"]
        elif name in ("InventoryObserver", "AllOffersObserver"):
            given["order"] = sorted(goods)
        elif name == "FruitType":
            given["probabilities"] = {"cherry": 0.25, "apple": 0.375, "banana": 0.375}
        elif name == "StateManager" and given["initialState"] == "treeWait":
            states = given["stateConfigs"]
            states += [s | {"state": s["state"].replace("apple", "cherry")} for s in states[1::2]]


@sweep
def test_a_third_fruit():
    config = room(with_cherries, arguments(AllOffersObserver={"flatten": False}))
    config = with_control(config, "eat_cherry", "eat_apple")
    config = with_control(config, "offer_cherry", "offer_apple")
    assert play(config, 250)["trade"]


def uneven_reach(settings):
    trading = (given for name, given in components(settings) if name == "Trading")
    for given, radius in zip(trading, (4, 4.0, 3.99, 4, 3.995, 4), strict=True):
        given["radius"] = radius


@sweep
def test_other_contacts_harvest_nothing():
    edit = each_state("StaminaBar", lambda state: state.update(contact="bar"))
    assert play(room(edit, bars=True), 80, roles=FARMERS[:2])["any reward"]


@sweep
@pytest.mark.parametrize(
    "edits",
    [
        [uneven_reach],
        [arguments(Trading={"radius": 1}, MyOfferObserver={"order": ["banana"]})],
        [arguments(Specialization={"strongAmount": 5, "weakAmount": 0, "strongProbability": 0.5})],
        [arguments(TraversalCost={"alsoReduceStamina": False, "avatarLayer": "background"})],
        [arguments(TraversalCost={"alsoReduceStamina": False, "penaltyAmount": 2})],
        [
            arguments(
                TraversalCost={"staminaPenaltyAmount": 0.7},
                StaminaModulatedByNeed={"lossPerStepBeyondThreshold": 0.3},
            ),
        ],
    ],
)
def test_options(edits):
    seen = play(room(*edits), 150, seed=1)
    assert seen["trade"]


@sweep
@pytest.mark.parametrize("topology", ["TORUS", "BOUNDED"])
def test_a_map_without_walls(topology):
    edits = (arguments(Trading={"radius": 2}), top(topology=topology))
    config = room(*edits, ascii_map="PP~LPP\nP~~~~P\n~L~~~~\n~~~~L~\nPP~~PP")
    assert play(config, 200, style="mixed")["trade"]


def trees_start_grown(settings):
    for name, given in components(settings):
        if name == "StateManager" and given["initialState"] == "treeWait":
            given["initialState"] = "appleTreeHarvestable"


def only_plums(settings):
    for name, given in components(settings):
        if name == "FruitType":
            given["probabilities"] = {"plum": 1}
        elif name == "StateManager" and given["initialState"] == "treeWait":
            for state in given["stateConfigs"]:
                state["state"] = state["state"].replace("apple", "plum")


# Nobody starts under a tree, so that the first frame plays.
GLADE = "!!!!!!\n!~L~~!\n!LSS~!\n!~~L~!\n!!!!!!"
CLEARING = legend(S=["ground", "spawn_point"])


@pytest.mark.parametrize(
    "edits",
    [
        [arguments(Specialization={"strongAmount": -1, "weakAmount": -1})],
        *(
            pytest.param(edits, marks=sweep)
            for edits in (
                [without("Specialization")],
                [only_plums],
                [trees_start_grown, arguments(FruitType={"probabilities": {"empty": 1}})],
                [
                    without("Stamina", "StaminaObservation", "StaminaModulatedByNeed"),
                ],
            )
        ),
    ],
)
def test_errors_come_in_the_same_frame(edits):
    config = pictures_only(room(CLEARING, *edits, ascii_map=GLADE))
    play(config, 40, roles=FARMERS[:2], style=brawlers(1), raises="harvest|no component|no place")


@sweep
def test_a_bar_cannot_show_half_a_point():
    config = room(arguments(TraversalCost={"staminaPenaltyAmount": 0.5}), bars=True)
    play(config, 60, roles=FARMERS[:2], style=brawlers(1), raises="stamina bar")


@sweep
@pytest.mark.parametrize(
    "edit",
    [
        without("Trading", "MyOfferObserver", "AllOffersObserver"),
        without("Stamina", "StaminaObservation", "StaminaModulatedByNeed"),
        trees_start_grown,
    ],
)
def test_episodes_that_cannot_start(edit):
    assert_neither_starts(pictures_only(room(edit, bars=True)), roles=FARMERS[:2])


def goods(*names):
    return arguments(Inventory={"itemTypes": names}, Trading={"itemTypes": names})


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (arguments(FruitType={"probabilities": {"apple": 0.5}}), "add up to exactly 1"),
        (arguments(FruitType={"probabilities": [1]}), "must be named with text"),
        (arguments(Trading={"itemTypes": ["banana", "apple"]}), "the same itemTypes"),
        (arguments(Trading={"maxOfferQuantity": 0}), "maxOfferQuantity must be above 0"),
        (arguments(Trading={"radius": 33}), "radius of a trade"),
        (goods("apple", "banana", "apple"), "lists a good twice"),
        (goods("apple", "cherry"), "'banana', which the Inventory lacks"),
        (goods("apple", "banana", "cherry"), "as many goods as the Inventory holds"),
        (with_cherries, "needs the control 'offer_cherry'"),
        (arguments(Specialization={"weakAmount": 0.5}), "weakAmount must be a whole number"),
        (without("TradeManager"), "needs a TradeManager in the scene"),
    ],
)
def test_refusals(edit, words):
    assert_refused(room(edit), words, roles=FARMERS[:2])
