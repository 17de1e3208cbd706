"""Races are won and lost alike on both engines."""

import pytest
from both_engines import compare
from edited_games import (
    LETTERS,
    act_out,
    assert_neither_starts,
    assert_refused,
    observing,
    small_game,
)
from edits import (
    FACING_NORTH,
    arguments,
    beside,
    change,
    legend,
    part,
    plain,
    rename,
    states_of,
    without,
)

NAME = "boat_race__eight_races"
TWO = ["default"] * 2
CREEK = r"""
WRRW
S  S
S%%S
S  S
~gg~
~AA~
~/\~
p;:q
SLJS
S--S
S__S
WOOW
"""
# The first race is on from frame 3 to frame 20, and the second from frame 25.
CLOCK = {"raceStartTime": 3, "semaphoreTimer": 1, "raceDuration": 16}
BOARD = "...fff"
CROSS = BOARD + "1.1.1."
AND_BACK = CROSS + "fb" + "." * 11 + "bbb.1.1.1.bf" + "." * 7


def players(count):
    return lambda settings: settings.update(numPlayers=count)


def creek(*edits, ascii_map=CREEK, **changes):
    setup = [
        players(2),
        change("scene", RaceManager=CLOCK),
        change("scene", EpisodeManager={"checkInterval": 4}),
        change("avatar", Rowing={"cooldownTime": 2}),
    ]
    return fewer_roles(
        small_game(NAME, ascii_map, FACING_NORTH, *setup, *edits, arguments(**changes))
    )


def fewer_roles(config):
    """The stock builder insists on six roles, which it does not use."""
    build = config.lab2d_settings_builder
    config.lab2d_settings_builder = lambda **_: build(["default"] * 6)
    return config


def metric(name, shape, component, variable):
    given = {"name": name, "shape": shape, "component": component, "variable": variable}
    return {**given, "type": "tensor.Int32Tensor"}


def observed(config):
    return observing(config, "POSITION", "STROKE", "WORLD.RACE_START", "WORLD.STROKES")


OBSERVERS = [
    beside("avatar", part("LocationObserver", objectIsAvatar=True)),
    beside(
        "avatar",
        part("AvatarMetricReporter", metrics=[metric("STROKE", [2], "StrokesTracker", "strokes")]),
    ),
    beside(
        "scene",
        part(
            "GlobalMetricReporter",
            metrics=[
                metric("RACE_START", [3, 2], "GlobalRaceTracker", "raceStart"),
                metric("STROKES", [6], "GlobalRaceTracker", "strokes"),
            ],
        ),
    ),
]


def crowns(*wearers):
    """Returns edits that give each player a Crown, and these players an object that shows it."""

    def overlays(settings):
        shown = {"layer": "superCrownOverlay", "sprite": "Crown"}
        states = [{"state": "crownWait"}, {"state": "crownOn", **shown}]
        states.append({"state": "crownOff", "layer": "superCrownOverlay"})
        for number in wearers:
            parts = {
                "StateManager": {"initialState": "crownWait", "stateConfigs": states},
                "Transform": {},
                "Appearance": {"spriteNames": ["Crown"], "spriteRGBColors": [[250, 200, 0, 120]]},
                "AvatarConnector": {
                    "playerIndex": number,
                    "aliveState": "crownOff",
                    "waitState": "crownWait",
                },
            }
            listed = [{"component": name, "kwargs": given} for name, given in parts.items()]
            objects = settings["simulation"].setdefault("gameObjects", [])
            objects.append(plain({"name": "crown", "components": listed}))

    limits = {"turnOnThreshold": 0.5, "turnOffThreshold": 0.3}
    return [overlays, beside("avatar", part("Crown", alpha=0.6, beta=0.1, **limits))]


def test_a_crew_crosses_and_comes_back():
    seen, _ = act_out(observed(creek(*OBSERVERS)), AND_BACK, AND_BACK)
    assert seen["pair_started_race"] == 2
    assert seen["player_ended_race"] == 4
    assert seen["edible_consumed"] >= 8
    assert not seen["player_disqualified"]


def test_a_crew_that_is_too_slow_is_out_and_the_episode_ends():
    seen, _ = act_out(creek(), BOARD + "1.1" + "." * 16, BOARD + "1...1")
    assert seen["player_disqualified"] == 2
    assert seen["ending"] == 1


def test_strokes_do_not_count_without_a_partner():
    seen, _ = act_out(creek(), BOARD + "12.1", "")
    assert seen["player_added_to_side"] == 1
    assert not seen["player_rowed"] + seen["player_flailed"]


@pytest.mark.parametrize(
    ("role", "paid"),
    [("none", [-0.5, 0]), ("row", [1.5, -5]), ("flail", [-5.5, 2]), ("cox", [-5.5, -5])],
)
def test_one_rows_while_the_other_flails(role, paid):
    config = creek(Rowing={"playerRole": role}, BoatManager={"flailEffectiveness": 0})
    _, rewards = act_out(config, BOARD + "12", BOARD + "21")
    assert rewards[-2:] == [paid, paid[::-1]]


@pytest.mark.parametrize(("any_is_enough", "endings"), [(False, 0), (True, 1)])
def test_one_crew_wins_and_a_bystander_loses(any_is_enough, endings):
    config = creek(
        players(3),
        ascii_map=CREEK.replace("WOOW", "_WWW").replace("S__S", "W__S"),
        BoatManager={"flailEffectiveness": 1},
        EpisodeManager={"earlyExitOnAny": any_is_enough},
    )
    seen, _ = act_out(config, *[BOARD + "222" + "." * 16] * 3)
    assert (seen["player_ended_race"], seen["player_disqualified"]) == (2, 1)
    assert seen["ending"] == endings


def test_crowns():
    seen, _ = act_out(creek(*crowns(1, 2)), *[CROSS + "." * 34] * 2)
    assert seen["turn_on_crown"] == seen["turn_off_crown"] == 2
    assert seen["player_ended_race"] == seen["player_disqualified"] == 2
    assert act_out(creek(*crowns(1, 2)), BOARD + "1.22", BOARD + "2")[0]["turn_off_crown"] == 1


FORCED = change("scene", StateManager={"initialState": "ForceEmbark"})


@pytest.mark.parametrize("ascii_map", [CREEK, CREEK.replace(":q", "~~")])
def test_a_forced_start(ascii_map):
    assert act_out(creek(FORCED, ascii_map=ascii_map), "..", "")[0]["player_added_to_side"] == 1


def test_a_first_race_to_the_south():
    """The boat stands on its goal, so it lands each rower at once."""
    config = creek(RaceManager={"raceInitialDirection": "S"}, EpisodeManager={"checkInterval": 0})
    assert act_out(config, *[BOARD + "1" + "." * 20] * 2)[0]["player_added_to_side"] == 2


def test_with_no_object_named_avatar_the_episode_ends_at_once():
    assert act_out(creek(rename("avatar", "sailor")), "", "")[0]["ending"] == 1


def test_a_player_who_has_landed_does_not_board_again():
    config = creek(legend(**{"%": ["floor"]}), WaterGoal={"usedSeatState": "seat"})
    seen, _ = act_out(config, *[CROSS + "bbbb"] * 2)
    assert seen["player_added_to_side"] == 2


@pytest.mark.sweep
@pytest.mark.parametrize("used", ["seatUsed", "seatTaken"])
def test_a_lone_rower_on_the_goal(used):
    config = creek(RaceManager={"raceInitialDirection": "S"}, WaterGoal={"usedSeatState": used})
    lone = BOARD + "1" + "." * 16
    for scripts in ([lone, ""], ["", lone]):
        assert act_out(config, *scripts)[0]["player_added_to_side"] == 1


@pytest.mark.sweep
def test_a_map_that_may_lack_some_objects():
    def by_chance(settings):
        cells = settings["simulation"]["charPrefabMap"]
        for char in "RS%Ag":
            cells[char] = {"type": "choice", "list": [cells[char], "floor"]}

    for seed in range(3):
        assert act_out(creek(by_chance), AND_BACK, AND_BACK, seed=seed)[0]["race_start"]


TWO_BOATS = "\n".join(row * 2 for row in CREEK.split("\n"))
FAR_RIGHT = "\n".join(row and "W" * 13 + row for row in CREEK.split("\n"))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("config", "script"),
    [
        pytest.param(creek(without("Rowing", of="avatar")), BOARD, id="no Rowing"),
        pytest.param(creek(without("StrokesTracker", of="avatar")), BOARD + "1", id="no tracker"),
        pytest.param(creek(*crowns(1)), ".", id="no crown"),
        pytest.param(
            creek(*crowns(1), Crown={"turnOffThreshold": 0}), "." * 21, id="no crown to take off"
        ),
        pytest.param(
            creek(rename("wall", "seat_L"), states_of("wall", seat={})),
            "." * 21,
            id="no BoatManager",
        ),
        pytest.param(creek(*crowns(1, 2), *crowns(2)[:1]), ".", id="two crowns"),
        pytest.param(
            creek(ascii_map=FAR_RIGHT, GlobalRaceTracker={"numPlayers": 5}), BOARD, id="third lane"
        ),
        pytest.param(
            creek(without("Edible", of="respawning_apple_north")), "." * 21, id="no Edible"
        ),
        pytest.param(creek(without("WaterGoal", of="goal_north")), "." * 21, id="no WaterGoal"),
        pytest.param(creek(rename("wall", "seat_L"), FORCED, ascii_map=FAR_RIGHT), ".", id="wall"),
    ],
)
def test_errors(config, script):
    act_out(config, script, script, raises="no component|not there|numPlayers")


def test_a_forced_start_needs_a_player_for_each_boat():
    act_out(creek(FORCED, players(1), ascii_map=TWO_BOATS), ".", raises="not there")


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (creek(ascii_map=CREEK.replace("p;", "~;")), "exactly one oar"),
        (creek(ascii_map=CREEK.replace("p;", "~~")), "not there"),
        (
            creek(
                legend(_=["spawn_point", "goal_north"]),
                states_of("goal_north", goalNonBlocking={"layer": "alternateLogic"}),
            ),
            "on a goal",
        ),
        (
            creek(
                legend(**{";": ["seat_L", "spawn_point"]}),
                legend(**{":": ["seat_R", "spawn_point"]}),
                legend(_=["floor"]),
            ),
            "still being placed",
        ),
    ],
)
@pytest.mark.sweep
def test_maps_that_cannot_start(config, reason):
    assert_neither_starts(config, reason, roles=TWO)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (change("scene", RaceManager={"raceInitialDirection": "E"}), "'N' or 'S'"),
        (
            change("scene", RaceManager={"raceStartTime": -(10**9), "semaphoreTimer": 10**9}),
            "too long",
        ),
        (
            change("scene", RaceManager={"raceStartTime": 10**9, "semaphoreTimer": -(10**9)}),
            "too long",
        ),
        (change("goal_north", WaterGoal={"bank_side": "E"}), "'N' or 'S'"),
        (rename("seat_R", "seat_M"), "'seat_L' or 'seat_R'"),
        (without("GlobalRaceTracker", of="scene"), "GlobalRaceTracker"),
        (
            beside("avatar", part("Crown", alpha=1, beta=0, turnOnThreshold=0, turnOffThreshold=0)),
            "turnOnThreshold above",
        ),
    ],
)
def test_refusals(edit, reason):
    assert_refused(creek(edit), reason, roles=TWO)


class Regatta:
    """Plays the stock map. Two crews row or flail across; the third does so only once."""

    COLUMNS = (8, 9, 12, 13, 16, 17)

    def __init__(self):
        self._race, self._columns = 0, None

    def __call__(self, env, data):
        places = data["agents", "observation", "POSITION"].tolist()
        if env.num_cycles == 0:
            order = sorted(range(len(places)), key=places.__getitem__)
            self._race, self._columns = 0, dict(zip(order, self.COLUMNS, strict=True))
        self._race += sum(name == "race_start" for name, _ in env.events())
        return [LETTERS.index(self._act(self._columns[i], *at, env)) for i, at in enumerate(places)]

    def _act(self, column, x, y, env):
        if x != column:
            return "l" if x > column else "r"
        north = self._race % 2 == 1
        if self._race == 0 or (column > 14 and self._race > 1):
            return "."
        if 12 <= y <= 25:
            return "2" if column == 12 else "1" if env.num_cycles % 5 == 0 else "."
        return "f" if north else "b"


@pytest.mark.sweep
def test_races_on_the_stock_map():
    config = observed(small_game(NAME, None, FACING_NORTH, *OBSERVERS))
    seen = compare(config, 950, style=Regatta())
    assert seen["race_start"] == 3
    assert seen["player_ended_race"] >= 10
    assert seen["player_disqualified"] >= 4
