"""What every level has: avatars, beams, views, sprites, endings and observers, against the Lua."""

import pytest
from edited_games import assert_neither_starts, assert_refused, cases, game, play
from edits import (
    FACING_NORTH,
    arguments,
    beside,
    change,
    choice,
    colours,
    control_spec,
    legend,
    listed,
    part,
    prefabs,
    report,
    simulation,
    stack,
    states_of,
    thing,
    top,
    without,
)

ROOM = """
WWWWWW
WQ APW
W PA W
WPW QW
WW WWW
"""
TINY = "QP\nAQ"
WHERE = ("POSITION", "ORIENTATION")
LOCATED = beside(
    "Avatar", part("LocationObserver", objectIsAvatar=True, alsoReportOrientation=True)
)
TORUS = top(topology="TORUS")
RED, GREEN, BLUE = [200, 0, 0], [0, 200, 0, 128], [0, 0, 200]


def room(*edits, ascii_map=ROOM, count=3, observe=()):
    brisk = arguments(
        Zapper={"framesTillRespawn": 3}, DensityRegrow={"regrowthProbabilities": [0.2]}
    )
    name, observe = "commons_harvest__open", (*WHERE, *observe)
    return game(name, ascii_map, brisk, LOCATED, *edits, count=count, observe=observe)


def avatars(**changes):
    return arguments(Avatar=changes)


def beams(**changes):
    return arguments(Zapper=changes)


def on_floor(*things):
    return prefabs(*things), legend(**{" ": ["floor", *(each["name"] for each in things)]})


# Avatars and their beams.


@cases(
    "edits",
    {
        "rewards": [beams(penaltyForBeingZapped=-0.1, rewardForZapping=0.7, removeHitPlayer=False)],
        "no cooldown": [beams(cooldownTime=0, framesTillRespawn=0)],
        "half speed": [avatars(speed=0.5)],
    },
    {
        "one is disarmed": [change(1, Zapper={"cooldownTime": -1})],
        "wider than long": [beams(beamLength=2, beamRadius=5, beamColor=GREEN)],
        "negative radius": [beams(beamRadius=-1)],
        "one has no length": [change(2, Zapper={"beamLength": 0})],
        "one has a negative length": [change(2, Zapper={"beamLength": -2, "beamRadius": -3})],
        "through walls": [without("BeamBlocker"), beams(beamLength=20, beamRadius=3)],
        "walls stop another beam": [arguments(BeamBlocker={"beamType": "other"})],
        "the first sets the speed": [
            change(1, Avatar={"speed": 0.8}),
            change(2, Avatar={"speed": 0}),
        ],
        "the first sets the return": [change(1, Zapper={"framesTillRespawn": 9})],
        "paid while away": [avatars(skipWaitStateRewards=False), beams(rewardForZapping=1)],
        "busy during the reset": [
            control_spec("fireZap", default=1),
            control_spec("move", default=2),
        ],
        "waits on the map": [
            states_of("Avatar", playerWait={"layer": "overlay", "sprite": "Self"})
        ],
        "waits on a hidden layer": [
            states_of("Avatar", playerWait={"layer": "attic", "contact": "avatar"})
        ],
        "alive while waiting": [avatars(additionalLiveStates=["playerWait", "unknown"])],
        "starts away": [change(2, StateManager={"initialState": "playerWait"})],
        "torus": [TORUS, legend(W="floor")],
    },
)
def test_zapping(edits):
    seen = play(room(*edits), 70, style="random")
    assert seen["zap"] and seen["POSITION"] and seen["ORIENTATION"]


@cases("ascii_map", {"two by two": TINY}, {"one row": "QPQ", "one column": "Q\nP\nA\nQ"})
def test_a_tiny_torus(ascii_map):
    seen = play(
        room(TORUS, beams(framesTillRespawn=6), ascii_map=ascii_map, count=2), 70, style="random"
    )
    assert seen["zap"] and seen["POSITION"]


def test_nobody_moves_at_speed_zero():
    seen = play(room(avatars(speed=0), beams(cooldownTime=-1)), 10)
    assert not seen["POSITION"] and not seen["ORIENTATION"] and not seen["zap"]


def compass(*edits, turns=(1, 2, 3, 4), moves=(1, 2, 3, 4)):
    wide = control_spec("turn", min=-7, max=7), control_spec("move", min=-1, max=5)
    config = room(*wide, *edits)
    idle = config.action_set[0]
    actions = [{**idle, "turn": turn} for turn in turns] + [
        {**idle, "move": move} for move in moves
    ]
    config.action_set = (*actions, {"move": 1, "turn": 2, "fireZap": 1})
    return config


def hat(player, *parts, layer="overlay"):
    states = {"off": {}, "on": {"layer": layer, "sprite": f"Hat{layer}"}}
    looks = part(
        "Appearance",
        renderMode="ascii_shape",
        spriteNames=[f"Hat{layer}"],
        spriteShapes=["ab\nbb"],
        palettes=[{"a": [*RED, 255], "b": GREEN}],
    )
    connector = part("AvatarConnector", playerIndex=player, aliveState="on", waitState="off")
    return thing("hat", states, looks, connector, *parts)


def test_absolute_moves():
    seen = play(compass(avatars(useAbsoluteCoordinates=True), listed(hat(1))), 60, style="random")
    assert seen["POSITION"] and seen["ORIENTATION"]


@pytest.mark.sweep
def test_turns_of_any_size():
    play(compass(turns=(-7, -2, 3, 4, 6)), 60, style="random")


@cases(
    "config",
    {"turn": lambda: compass(avatars(useAbsoluteCoordinates=True), turns=(-1, 5))},
    {"move": lambda: compass(moves=(-1, 5))},
)
def test_a_control_with_no_direction(config):
    play(config(), 12, style="random", raises="no direction")


@cases(
    "edits",
    {"two hats": [listed(hat(1, layer="superOverlay"), hat(1), hat(2))]},
    {
        "on a torus": [listed(hat(1), hat(2), hat(3)), TORUS, legend(W="floor")],
        "a hat that blocks beams": [listed(hat(2, part("BeamBlocker", beamType="zapHit")))],
        "one layer for two hats": [listed(hat(1), hat(1))],
        "a hat that apples block": [listed(hat(1, layer="lowerPhysical"))],
        "a hat that changes": [
            listed(
                hat(
                    1,
                    part(
                        "Animation", states=["on", "off"], gameFramesPerAnimationFrame=3, loop=True
                    ),
                )
            )
        ],
        "hats from the map": [prefabs(hat(1)), legend(A="hat")],
    },
)
def test_connected_objects(edits):
    assert play(room(*edits), 90, style="random")["zap"]


# Spawn points and the map's random choices.


@cases(
    "edits",
    {
        "one point to return to": [
            avatars(postInitialSpawnGroup="one"),
            listed(thing("o", {"o": {"groups": ["one"]}}, position=(2, 1))),
        ],
        "nested choices": [
            legend(
                **{
                    " ": choice(
                        "floor", "floor", "wall", stack("floor", choice("spawn_point", "wall"))
                    )
                }
            ),
            top(maxEpisodeLengthFrames=15),
        ],
    },
    {
        "all in one group": [avatars(spawnGroup="spawnPoints", postInitialSpawnGroup="_DEFAULT")],
        "facing north": [FACING_NORTH],
        "returning beside another player": [
            avatars(postInitialSpawnGroup="players"),
            beams(beamRadius=0),
        ],
        "returning where the apples are": [avatars(postInitialSpawnGroup="apples")],
        "returning where it left": [avatars(postInitialSpawnGroup="playerWaits")],
    },
)
def test_spawn_groups(edits):
    assert play(room(*edits), 70, style="random")["zap"]


@pytest.mark.sweep
def test_a_group_that_the_map_did_not_draw():
    rare = prefabs(thing("rare", {"rare": {"groups": ["rare"]}}))
    edits = rare, legend(A=choice("rare", *["floor"] * 30)), avatars(postInitialSpawnGroup="rare")
    play(room(*edits), 60, style="random", raises="in the group")


@pytest.mark.sweep
def test_no_group_to_return_to():
    play(room(avatars(postInitialSpawnGroup="nowhere")), 40, style="random", raises="in the group")


@cases(
    "edit",
    {"too few points": legend(P="floor")},
    {
        "no such group": avatars(spawnGroup="nowhere"),
        "a point in a wall": legend(Q=["wall", "inside_spawn_point"]),
        "a point on an apple": legend(Q=["grass", "apple", "inside_spawn_point"]),
        "two objects in one place": legend(W=["wall", "wall"]),
    },
)
def test_what_cannot_start(edit):
    assert_neither_starts(room(edit))


# Views and sprites.


def view(left, right, forward, backward, centered=False):
    sides = {"left": left, "right": right, "forward": forward, "backward": backward}
    return avatars(view={**sides, "centered": centered})


def look(config, frames=26):
    for observations in ("tiles", "rgb"):
        play(config, frames, style="random", observations=observations)


@cases(
    "edits",
    {"asymmetric": [view(1, 3, 2, 0)], "centered": [view(0, 2, 3, 1, centered=True)]},
    {
        "one cell": [view(0, 0, 0, 0)],
        "one row": [view(4, 1, 0, 0)],
        "far beyond the map": [view(20, 17, 9, 12)],
        "centered and square": [view(2, 2, 2, 2, centered=True)],
        "centered on a torus": [view(1, 7, 2, 0, centered=True), TORUS],
        "many times round a torus": [view(14, 9, 11, 3), TORUS, legend(W="floor")],
        "each centered differently": [
            view(2, 0, 1, 1, centered=True),
            change(
                2,
                Avatar={
                    "view": {"left": 0, "right": 1, "forward": 2, "backward": 0, "centered": True}
                },
            ),
        ],
    },
)
def test_views(edits):
    look(room(*edits))


@cases("size", {"5": 5}, {str(size): size for size in (1, 2, 3, 4, 7, 9, 11, 16, 20, 33)})
def test_sprite_sizes(size):
    look(room(top(spriteSize=size), view(1, 2, 2, 1), listed(hat(1)), beams(beamColor=GREEN)), 12)


def shaped(shape, *, upright, name="Mark"):
    palette = {"a": [*RED, 255], "b": GREEN, "c": [9, 9, 9, 0]}
    looks = part(
        "Appearance",
        renderMode="ascii_shape",
        spriteNames=[name],
        spriteShapes=[shape],
        palettes=[palette],
        noRotates=[upright],
    )
    return thing("mark", {"mark": {"layer": "overlay", "sprite": name}}, looks)


def painted(*parts):
    return on_floor(thing("mark", {"mark": {"layer": "overlay", "sprite": "Mark"}}, *parts))


@cases(
    "edits",
    {
        "four sides": on_floor(shaped(["ab\ncc", "abc", "a\nb\nc", "cb\nac"], upright=True)),
        "sprite maps": [
            beside(
                "Avatar",
                part("AdditionalSprites", customSpriteNames=["Blue"], customSpriteRGBColors=[BLUE]),
            ),
            change(1, Avatar={"spriteMap": {"Apple": "Wall", "Wall": "Blue", "BeamZap": "Self"}}),
            simulation(worldSpriteMap={"Avatar2": "Blue", "Floor": "Grass"}),
        ],
    },
    {
        "a wide shape that turns": on_floor(
            shaped("abcabcabcab\nbbcaacbbcaa\ncccaaabbbab", upright=False)
        ),
        "a ragged shape": on_floor(shaped("\n a b\nabc\nb\n\n", upright=True)),
        "a colour": painted(colours(Mark=GREEN)),
        "invisible": painted(part("Appearance", renderMode="invisible", spriteNames=["Mark"])),
        "never painted": painted(),
        "repaints the apples": painted(colours(Mark=BLUE, Apple=BLUE)),
        "too few flags": painted(
            part(
                "Appearance",
                renderMode="ascii_shape",
                spriteNames=["Wall", "Mark"],
                spriteShapes=["ab", "ab\nbb"],
                palettes=[{"a": RED, "b": BLUE}] * 2,
                noRotates=[False],
            )
        ),
        "the outside is mapped": [
            view(1, 3, 2, 0, centered=True),
            avatars(spriteMap={"OutOfBounds": "Apple", "OutOfView": "Wall"}),
        ],
        "on the beam's layer": on_floor(
            thing("mark", {"mark": {"layer": "beamZap", "sprite": "Mark"}}, colours(Mark=BLUE))
        ),
    },
)
def test_sprites(edits):
    look(room(view(2, 2, 3, 1), *edits))


# Objects that change by themselves.


def lamp(name="lamp", groups=("lamps",), layer="overlay", **animation):
    states = {
        state: {"layer": layer, "sprite": state, "groups": groups}
        for state in ("red", "green", "blue")
    }
    usual = {"states": list(states), "gameFramesPerAnimationFrame": 2, "loop": True}
    looks = colours(red=RED, green=GREEN, blue=BLUE)
    return thing(name, states, looks, part("Animation", **usual | animation))


@cases(
    "lamps",
    {"random start": [lamp(randomStartFrame=True, loop=False)]},
    {
        "one group": [lamp(group="lamps")],
        "no pause": [lamp(gameFramesPerAnimationFrame=0)],
        "one state": [lamp(states=["red"])],
        "a state twice": [lamp(states=["red", "green", "red", "blue"])],
        "a state twice in one group": [lamp(states=["red", "green", "red", "blue"], group="lamps")],
        "the first sets the pace": [
            lamp(),
            lamp("slow", layer="superOverlay", gameFramesPerAnimationFrame=5),
        ],
        "the players' group": [lamp(groups=["players"], group="players")],
    },
)
def test_animations(lamps):
    play(room(*on_floor(*lamps)), 30, style="random")


@pytest.mark.sweep
def test_an_animation_into_a_missing_state():
    play(room(*on_floor(lamp(states=["red", "pink"], loop=False))), 4, raises="no state 'pink'")


def berry(rate, name="berry", initial="gone"):
    states = {initial: {}, "gone": {}, "ripe": {"layer": "overlay", "sprite": "Berry"}}
    regrow = part("FixedRateRegrow", liveState="ripe", waitState="gone", regrowRate=rate)
    edible = part("Edible", liveState="ripe", waitState="gone", rewardForEating=-0.25)
    return thing(name, states, colours(Berry=BLUE), regrow, edible)


@cases("rate", {"0.35": 0.35}, {str(rate): rate for rate in (0, 1, 0.02, 0.06, 0.5, 0.7, 0.97)})
def test_many_objects_regrow_at_a_fixed_rate(rate):
    field = "\n".join(["Q" + "B" * 12 + "Q", *["B" * 14] * 11])
    edits = prefabs(berry(rate)), legend(B="berry"), top(maxEpisodeLengthFrames=10)
    seen = play(
        room(*edits, without("DensityRegrow"), ascii_map=field, count=2), 42, style="biased"
    )
    assert bool(seen["reward", -0.25]) == (rate > 0)


@pytest.mark.sweep
def test_the_first_object_that_the_map_draws_sets_the_rate():
    edits = prefabs(berry(0.9), berry(0.05, "slow")), legend(A=choice("berry", "slow", "floor"))
    assert play(room(*edits, top(maxEpisodeLengthFrames=8)), 90, style="biased")["edible_consumed"]


@pytest.mark.sweep
def test_other_contacts_neither_eat_nor_earn():
    tile = part("RoleBasedRewardTile", avatarRoleComponent="Role", rolesToRewards={"a": 1})
    edits = prefabs(berry(1)), legend(A="berry"), beside("FixedRateRegrow", tile)
    seen = play(
        room(*edits, states_of("Avatar", player1={"contact": "ghost"}), count=1), 40, style="biased"
    )
    assert not seen["any reward"]


@pytest.mark.sweep
def test_floor_that_pays_each_role_its_own():
    tile = part(
        "RoleBasedRewardTile", avatarRoleComponent="Role", rolesToRewards={"a": 0.5, "b": 0}
    )
    roles = [beside(i + 1, part("Role", role=role)) for i, role in enumerate("abc")]
    seen = play(room(*on_floor(thing("tile", {"tile": {"layer": "overlay"}}, tile)), *roles), 50)
    assert seen["triggered_role_based_reward_tile"] > seen["reward", 0.5] > 0


@pytest.mark.sweep
def test_a_player_that_starts_on_paying_floor():
    tile = part("RoleBasedRewardTile", avatarRoleComponent="Role", rolesToRewards={"a": 1})
    tiles = prefabs(thing("tile", {"tile": {"layer": "overlay"}}, tile))
    assert_neither_starts(room(tiles, legend(P=["tile", "spawn_point"])))


# Endings.

INTERVAL = "StochasticIntervalEpisodeEnding"


def intervals(minimum, length, chance):
    given = {"minimumFramesPerEpisode": minimum, "intervalLength": length}
    return arguments(**{INTERVAL: {**given, "probabilityTerminationPerInterval": chance}})


def any_frame(minimum, chance, on=INTERVAL):
    given = {"minimumFramesPerEpisode": minimum, "probabilityTerminationPerStep": chance}
    return beside(on, part("StochasticEpisodeEnding", **given))


@cases(
    "edit",
    {"at intervals": intervals(4, 3, 0.5), "in any frame": any_frame(3, 0.3)},
    {
        "certain at an interval": intervals(6, 7, 1),
        "an interval of one": intervals(1, 1, 0.2),
        "certain in one frame": any_frame(5, 1),
        "by any apple": any_frame(2, 0.1, on="Edible"),
        "one frame": top(maxEpisodeLengthFrames=1),
        "no frames": top(maxEpisodeLengthFrames=0),
        "a fraction of a frame": top(maxEpisodeLengthFrames=4.5),
    },
)
def test_endings(edit):
    assert play(room(edit, count=1), 30, style="random")["ending"] >= 2


@cases(
    "options",
    {"max_steps": {"max_steps": 5}},
    {"skipped frames": {"frame_skip": 3}, "no truncation": {"truncate": False}},
)
def test_the_envs_own_limits(options):
    assert play(room(top(maxEpisodeLengthFrames=8)), 20, style="random", **options)["ending"] >= 2


# Observers.


def test_the_place_of_another_object():
    observer = part("LocationObserver", objectIsAvatar=False, alsoReportOrientation=True)
    names = [f"WORLD.{each}_PTID_OID_hat_5_off" for each in WHERE]
    seen = play(room(listed(hat(1, observer)), observe=names), 30, style="biased")
    assert all(seen[name.removeprefix("WORLD.")] for name in names)


@pytest.mark.sweep
def test_position_alone():
    seen = play(room(arguments(LocationObserver={"alsoReportOrientation": False})), 10)
    assert seen["POSITION"] and not seen["ORIENTATION"]


def test_one_element_of_a_metric():
    source = {"component": "GlobalCoinCollectionTracker", "variable": "cumulativeCoinsCollected"}
    metric = {"name": "SECOND", "type": "Doubles", "shape": [], "index": 2, **source}
    parts = part(source["component"], numPlayers=2), part("AvatarMetricReporter", metrics=[metric])
    play(game("coins", "_C_", beside("Avatar", *parts)), 3)


def zaps(**metric):
    return report("Zapper", "num_others_player_zapped_this_step", **metric)


@cases("dtype", {}, {"Doubles": "Doubles", "tensor": "tensor.DoubleTensor"})
def test_a_number_as_a_metric(dtype):
    assert play(room(zaps(dtype=dtype, name="ZAPS")), 40, style="random")["ZAPS"]


@cases(
    "refusal",
    {"a private variable": ([report("Zapper", "_coolingTimer")], "only the Lua has", True)},
    {
        "integers": ([zaps(dtype="tensor.Int32Tensor")], "only the Lua has", True),
        "short integers": ([zaps(dtype="Int32s")], "only the Lua has", None),
        "long tensor": ([zaps(dtype="tensor.Int64Tensor")], "only the Lua has", None),
        "byte tensor": ([zaps(dtype="tensor.ByteTensor")], "only the Lua has", None),
        "long integers": ([zaps(dtype="Int64s")], "only the Lua has", True),
        "bytes": ([zaps(dtype="Bytes")], "only the Lua has", None),
        "text": ([zaps(dtype="Text")], "must name a numeric type", None),
        "a fractional cooldown": ([beams(cooldownTime=1.5)], "must be a whole number", True),
        "a fractional beam": ([beams(beamRadius=1.5)], "must be a whole number", True),
        "a very long beam": ([beams(beamLength=65)], "the limit is 64", True),
        "too fast": ([avatars(speed=2)], "must be from 0 to 1", False),
        "an ending that never comes": ([intervals(1, 1, 0)], "must be above 0", False),
        "no beam to be ready": ([without("Zapper")], "needs a Zapper beside it", False),
        "four sides that turn": (
            on_floor(shaped(["a"] * 4, upright=False)),
            "four that do not turn",
            False,
        ),
        "three sides": (on_floor(shaped(["a"] * 3, upright=True)), "must be one shape", False),
        "an unknown sprite": ([avatars(spriteMap={"Apple": "Pear"})], "nothing shows", False),
        "an unknown argument": ([beams(range=3)], "is unknown", False),
        "an observer on the map": (
            [beside("Edible", part("LocationObserver", objectIsAvatar=False))],
            "cannot be on the map",
            True,
        ),
    },
)
def test_refusals(refusal):
    edits, reason, lua_plays = refusal
    assert_refused(room(*edits), reason, lua_plays=lua_plays)
