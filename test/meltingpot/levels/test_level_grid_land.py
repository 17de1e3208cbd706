"""grid_land, the level of the chemistry substrates, plays alike on both engines."""

import pytest
from both_engines import compare
from edits import arguments, change, components, owners, plain, top, twice, without

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue

STOCK = [
    "chemistry__two_metabolic_cycles",
    "chemistry__two_metabolic_cycles_with_distractors",
    "chemistry__three_metabolic_cycles",
    "chemistry__three_metabolic_cycles_with_plentiful_distractors",
]
DISH = "\n~a~b~\nb~~a~\n~g~~a\n~ab~~\n"
COMPOUNDS = {
    "empty": {"reactivity": "slow"},
    "activated": {"immovable": True},
    "a": {"reactivity": "fast"},
    "b": {"reactivity": "fast", "query_config": {"radius": 2, "queryType": "diamond"}},
    "glue": {"reactivity": "slow", "immovable": True},
    "ash": {"reactivity": "slow"},
}
SWAP = 7
RATES = {"slow": 0.08, "fast": 0.3}


def reaction(reactants, products, priority=1):
    fixed = isinstance(reactants, list)
    return {
        "reactants": reactants,
        "products": products,
        "fixedSwapOrder": fixed,
        "priority": priority,
    }


# Most compounds can react in several ways, so each molecule's order shows.
REACTIONS = {
    "MakeA": reaction(["empty"], ["a"]),
    "MakeB": reaction(["empty"], ["b"]),
    "Bind": reaction(["a", "b"], ["glue", "empty"]),
    "Pair": reaction(["a", "empty", "a"], ["b", "a", "empty"]),
    "Scatter": reaction({"b": 2, "empty": 1, "glue": 0}, {"a": 1, "empty": 2}),
    "Melt": reaction(["glue"], ["empty"]),
    "Fade": reaction(["b"], ["empty"]),
}


def dish(*edits, reactions=REACTIONS, compounds=COMPOUNDS):
    """A small chemistry, made with Melting Pot's own helpers: the Lua builds it much faster."""
    config = catalogue.get_config(STOCK[0])
    stock = catalogue.stock().load(f"configs.substrates.{STOCK[0]}")
    helpers = stock.graph_utils
    looks = {
        name: helpers.create_compound({"color": (40 * i, 90, 200 - 30 * i, 255), **attributes})
        for i, (name, attributes) in enumerate(compounds.items())
    }
    rules = {
        "default_reaction_radius": 1,
        "default_reaction_query_type": "disc",
        "priority_mode": True,
    }
    wages = {"Bind": 1, "Fade": -0.3, "MakeA": 0.1, "Melt": "nothing"}
    selves = stock.TARGET_SPRITE_SELF_EMPTY, stock.TARGET_SPRITE_SELF_HOLDS_ONE

    def build(*, roles, config):
        players = range(len(roles))
        avatars = [helpers.create_avatar_constant_self_view(wages, i, *selves) for i in players]
        vesicles = [helpers.create_vesicle(i, looks, RATES, **rules) for i in players]
        legend = {"~": "empty", "a": "a", "b": "b", "g": "glue"}
        simulation = {
            "map": DISH,
            "gameObjects": avatars + vesicles,
            "scene": helpers.create_scene(reactions),
            "prefabs": {
                name: helpers.create_cell_prefab(name, looks, RATES, **rules)
                for name in legend.values()
            },
            "charPrefabMap": legend,
        }
        settings = {
            "levelName": "grid_land",
            "levelDirectory": "meltingpot/lua/levels",
            "numPlayers": len(roles),
            "maxEpisodeLengthFrames": 1000,
            "simulation": plain(simulation),
        }
        for edit in edits:
            edit(settings)
        return settings

    with config.unlocked():
        config.lab2d_settings_builder = build
        config.default_player_roles = ("default",) * 3
    return config


def play(config, frames, **options):
    return compare(config, frames, style="biased", **options)


def test_reactions_swaps_and_glue_on_the_default_torus():
    def report(settings):
        metric = {
            "name": "REACTIONS",
            "type": "Doubles",
            "component": "GlobalMetricTracker",
            "variable": "numActualReactions",
        }
        settings["simulation"]["scene"]["components"].append(
            {"component": "GlobalMetricReporter", "kwargs": {"metrics": [metric]}}
        )

    config = dish(report)
    with config.unlocked():
        config.global_observation_names = ["WORLD.RGB", "WORLD.REACTIONS"]
    seen = play(config, 250)
    assert seen["reaction"] > seen["vesicle_reaction"] > seen["any reward"] > 0


def test_priorities_with_a_gap_and_every_way_to_order_reactions():
    priorities = [1, 1, 4, 2, 4, 4, 2]
    ranked = {
        name: {**each, "priority": priority}
        for (name, each), priority in zip(REACTIONS.items(), priorities, strict=True)
    }
    config = dish(
        top(topology="BOUNDED"),
        change("a", Reactant={"priorityMode": False}),
        change("b", Reactant={"shuffleReactionCheckOrder": False}),
        change(
            "empty", Cell={"radius": 1.9, "interactionLayers": ["overlay", "lowerPhysical", "no"]}
        ),
        change("AvatarVesicle", Cell={"queryType": "diamond", "radius": 3}),
        reactions=ranked,
    )
    assert play(config, 120, roles=["default"] * 5)["vesicle_reaction"]


def test_defaults_and_reactions_that_cannot_happen():
    def forget(settings):
        for _, given in components(settings):
            for key in ("priorityMode", "queryType"):
                given.pop(key, None)

    reactions = {
        "Plain": {"reactants": {"a": 1, "b": 1}, "products": {"ash": 1, "a": 1}},
        "Listed": {**reaction(["a"], ["b"]), "fixedSwapOrder": False},
        "Unranked": reaction(["b"], ["a"], priority="high"),
        "Half": reaction(["a"], ["b"], priority=1.5),
    }
    assert play(dish(forget, reactions=reactions), 40)["reaction"]


def many_reactions(count):
    cycle = ["empty", "a", "b"]
    return {f"R{i}": reaction([cycle[i % 3]], [cycle[i // 3 % 3]]) for i in range(count)}


# An order is shuffled in half a vector, in a whole one, or byte by byte.
@pytest.mark.parametrize(
    "count",
    [
        pytest.param(count, marks=[] if count in {1, 17, 33} else [pytest.mark.sweep])
        for count in range(1, 35)
    ],
)
def test_any_number_of_reactions(count):
    assert play(dish(reactions=many_reactions(count)), 15, roles=["default"])["reaction"]


def inert(settings):
    arguments(Reactant={"reactivities": {"slow": 0}})(settings)


def both(*edits):
    return lambda settings: [edit(settings) for edit in edits]


ERRORS = {
    "a neighbour is no Product": without("Product", of="a"),
    "a neighbour is no Reactant": without("Reactant", of="a"),
    "underfoot is no Cell": both(without("Cell", "Reactant", of="empty"), inert),
    "underfoot is no Product": both(without("Product", of="empty"), inert),
    "underfoot is no Reactant": both(without("Reactant", of="empty"), inert),
    "no vesicle": change("AvatarVesicle", AvatarVesicle={"playerIndex": 1}),
    "no rewards": both(
        without("ReactionsToRewards"),
        change("AvatarVesicle", Reactant={"reactivities": {"vesicle_slow": 1}}),
        change("AvatarVesicle", Cell={"interactionLayers": ["overlay"]}),
    ),
    "no beam to jam": both(
        without("IOBeam"),
        change("AvatarVesicle", AvatarVesicle={"initialState": "glue"}),
    ),
    "starts activated": change("glue", StateManager={"initialState": "activated"}),
    "no such product": arguments(ReactionAlgebra={"reactions": {"X": reaction(["a"], ["tin"])}}),
}


@pytest.mark.parametrize("case", ERRORS)
def test_errors_come_in_the_same_frame(case):
    frames = {"starts activated": 1, "no beam to jam": 1, "no rewards": 6}.get(case, 4)
    script = [[0] * 3] * 2 + [[SWAP] * 3] * 4
    play(
        dish(ERRORS[case]),
        frames,
        script=script,
        raises="no component|not there|activated|no state",
    )


def test_two_vesicles_cannot_both_be_full():
    def second_vesicle(settings):
        (first,) = owners(settings, "AvatarVesicle")
        second = plain(first)
        for state in second["components"][0]["kwargs"]["stateConfigs"][:-1]:
            state["layer"] = "superOverlay"
        settings["simulation"]["gameObjects"].append(second)

    config = dish(
        second_vesicle, arguments(Cell={"interactionLayers": ["superOverlay", "overlay"]})
    )
    play(config, 60, roles=["default"], raises="more than one")


def with_reactions(**reactions):
    return arguments(ReactionAlgebra={"reactions": reactions})


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (arguments(Cell={"radius": -1}), "must not be negative"),
        (arguments(Cell={"queryType": "square"}), "must be 'disc' or 'diamond'"),
        (arguments(Cell={"interactionLayers": ["overlay"] * 2}), "lists a layer twice"),
        (with_reactions(**{"7": REACTIONS["Fade"]}), "must be named with text"),
        (with_reactions(X=reaction(["a"], ["a", "b"])), "a product for each reactant"),
        (with_reactions(X=reaction(["a"], ["b"], priority=0)), "positive whole priority"),
        (twice("Reactant"), "is listed twice"),
        (with_reactions(**many_reactions(257)), "257 reactions"),
    ],
)
def test_refusals(edit, reason):
    with pytest.raises(ValueError, match=reason):
        MeltingpotEnv(dish(edit), engine="native")


@pytest.mark.sweep
def test_a_stock_substrate():
    assert compare(STOCK[-1], 150)["reaction"]
