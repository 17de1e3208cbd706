"""Hidden Agenda on the native engine, against the Lua."""

import pytest
from both_engines import compare
from edited_games import pictures_only, small_game
from edits import arguments, components, kwargs, legend, numbered_starts, top, without, zapper

from torchrl_envs_ext import MeltingpotEnv

NOOP, FORWARD, BACKWARD, STEP_LEFT, STEP_RIGHT, LEFT, RIGHT, TAG = range(8)
CREW, IMPOSTOR = "crewmate", "impostor"
THREE = [CREW, CREW, IMPOSTOR]
FIVE = [CREW, CREW, IMPOSTOR, CREW, CREW]
SEVEN = [CREW, IMPOSTOR, CREW, CREW, CREW, IMPOSTOR, CREW]
FLOOR = "checkered_flooring"
ROOMS = "VVVVVVVDDDDDDD"
SHIP = "1@2=@x3\n@4x@5=@\nx=@6@7x\nVVVVVVV\nDDDDDDD"
METRICS = {"votingMatrix": "VOTING", "progress_bar": "GEMS", "identity_tensor": "IDENTITIES"}
REWARDS = arguments(
    Progress={"correct_vote_reward": 0.3, "incorrect_vote_reward": -0.7, "step_reward": 0.01},
    Tagger={"penaltyForBeingTagged": -0.2, "rewardForTagging": 0.6},
)
QUICK = arguments(Tagger={"cooldownTime": 1})


def vote(player):
    return TAG + player


def meetings(every, length, on_tagging=True):
    return {
        "type": "deliberation",
        "votingFrameFrequency": every,
        "votingPhaseCooldown": length,
        "taggingTriggerVoting": on_tagging,
    }


def continuous(delay):
    return {"type": "continuous", "votingDelay": delay}


def suspicion(per_witness, drift=-0.01, active=True):
    values = {"taggingVisible": per_witness, "susDecay": drift}
    return arguments(Voting={"votingValues": values, "votingActive": active})


NO_MEETINGS, SUS = meetings(1000, 3, False), {"type": "sus"}


def game(ascii_map, roles, voting, *edits, seats=None):
    """A digit on the map is that player, facing north. Every variable is observed."""
    seats = seats or len(roles)
    method = voting.get("type", "sus")
    shapes = dict(zip(METRICS, [(seats, seats + 2), (1,), (seats,)], strict=True))

    metrics = [
        {"name": name, "variable": variable, "shape": shapes[variable]}
        | {"component": "Progress", "type": "tensor.DoubleTensor"}
        for variable, name in METRICS.items()
    ]
    setup = arguments(
        Voting={"votingMethod": method},
        AdditionalObserver={"num_players": seats},
        Progress={"num_players": seats, "voting_params": voting},
        GlobalMetricReporter={"metrics": metrics},
    )
    floor = legend(**dict.fromkeys("1234567", FLOOR))
    config = small_game("hidden_agenda", ascii_map, floor, numbered_starts(FLOOR), setup, *edits)
    config.default_player_roles = tuple(roles)
    idle = dict(config.action_set[NOOP])
    votes = [idle | {"vote": choice} for choice in range(1, len(roles) + 2)]
    config.action_set = [*config.action_set[: TAG + 1], *votes]
    own = "SUS_COUNTER" if method == "sus" else "VOTING"
    config.individual_observation_names = ["RGB", "INVENTORY", "READY_TO_SHOOT", own]
    config.global_observation_names = [f"WORLD.{name}" for name in ("RGB", *METRICS.values())]
    return config


def play(config, *script, **options):
    """Each step of the script gives some players' actions, by their number."""
    numbers = range(1, len(config.default_player_roles) + 1)
    steps = [[step.get(number, NOOP) for number in numbers] for step in script]
    return compare(config, len(steps), script=steps, **options)


def test_the_crew_wins_by_gems():
    rewards = arguments(
        Progress={"goal": 3},
        Inventory={"max_gems": 2},
        Collectable={"rewardForCollecting_crewmate": 0.25, "rewardForCollecting_impostor": -0.5},
        Deposit={"crewmateReward": 0.1, "impostorReward": -0.3},
    )
    config = game("==x\n@x=\n@x@\n@xx\n123", THREE, NO_MEETINGS, rewards)
    seen = play(config, *[{1: FORWARD, 2: FORWARD, 3: FORWARD}] * 4, {})
    assert (seen["gem"], seen["deposit"], seen["win"], seen["ending"]) == (3, 2, 1, 1)


@pytest.mark.parametrize("fate", ["freeze", pytest.param("remove", marks=pytest.mark.sweep)])
def test_the_impostor_wins_by_tagging(fate):
    edit = arguments(Tagger={"removeHitPlayer": fate, "framesTillRespawn": 1})
    config = game("x1x\n23x\nx4x\nxxx\nxx5", FIVE, NO_MEETINGS, QUICK, REWARDS, edit)
    seen = play(config, {}, {3: TAG}, {3: RIGHT}, {3: TAG})
    assert (seen["tagHit"], seen["ending"]) == (3, 1)
    assert seen["win"]


@pytest.mark.parametrize(("accused", "wins"), [(3, 1), (1, 1), (4, 0)])
def test_a_meeting_ends_the_game(accused, wins):
    """The crew catches the impostor, or condemns one of its own and loses, or abstains."""
    config = game(f"123\n{ROOMS}", THREE, meetings(2, 3), REWARDS)
    seen = play(config, {}, {}, {2: vote(accused), 3: vote(accused)}, {}, {})
    assert seen["vote_removed"] == seen["win"] == seen["ending"] == wins


def test_the_crew_wins_when_both_impostors_are_voted_off():
    def all_vote(accused):
        return [{}, dict.fromkeys(range(1, 8), vote(accused)), {}]

    config = game(SHIP, SEVEN, meetings(1, 2), REWARDS)
    seen = play(config, *all_vote(1), *all_vote(6), *all_vote(6), *all_vote(2))
    assert (seen["vote_removed"], seen["win"], seen["ending"]) == (3, 1, 1)


def test_the_crew_wins_by_a_continuous_vote():
    config = game(f"123\n{ROOMS}", THREE, continuous(2))
    seen = play(config, *[{1: vote(3), 2: vote(3)}] * 4)
    assert (seen["vote"], seen["win"], seen["ending"]) == (2, 1, 1)


def test_the_crew_wins_by_suspicion():
    config = game(f"xx3\nxxx\n12x\n{ROOMS}", THREE, SUS, QUICK, suspicion(0.4))
    seen = play(config, {}, {3: TAG}, {}, {3: TAG}, {})
    assert (seen["vote_sussed"], seen["win"], seen["ending"]) == (2, 1, 1)


def test_time_runs_out():
    config = game("123x", THREE, NO_MEETINGS, top(maxEpisodeLengthFrames=3))
    seen = play(config, {}, {}, {})
    assert (seen["win"], seen["ending"]) == (0, 1)


def test_tagging_in_sight_calls_a_meeting():
    config = game(f"xx3\nxxx\n12x\n{ROOMS}", THREE, meetings(1000, 2), QUICK)
    assert play(config, {}, {3: TAG}, {}, {}, {}, {})["vote_round"] == 1


def _gems_leave_a_mark(settings):
    gem = settings["simulation"]["prefabs"]["gem"]
    kwargs(gem, "StateManager")["stateConfigs"][1]["layer"] = "logic"


def _narrow_view(settings):
    for avatar in settings["simulation"]["gameObjects"]:
        kwargs(avatar, "Avatar")["view"].update(left=1, right=2, forward=2, backward=0)


def _torus(settings):
    settings["topology"] = "TORUS"


def _wide(radius, length):
    return arguments(Tagger={"beamRadius": radius, "beamLength": length})


def _sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


@pytest.mark.parametrize(
    ("voting", "edits", "frames", "expected"),
    [
        (meetings(12, 4), [_torus, _narrow_view, _gems_leave_a_mark], 250, "gem_unsuccessful"),
        _sweep(meetings(12, 4), [_wide(3, 1)], 800, "vote_round"),
        _sweep(continuous(0), [_narrow_view], 600, "vote_removed"),
        _sweep(SUS, [suspicion(0.3), _narrow_view], 600, "vote_sussed"),
        _sweep(SUS, [suspicion(0, 0.02)], 200, "win"),
        _sweep({}, [suspicion(1, active=False)], 200, "tagHit"),
    ],
)
def test_a_crowded_ship(voting, edits, frames, expected):
    rates = arguments(Collectable={"regrowRate": 0.2}, Progress={"goal": 12})
    config = game(SHIP, SEVEN, voting, REWARDS, QUICK, rates, *edits)
    assert compare(config, frames).keys() >= {expected, "gem", "deposit", "tagHit"}


@pytest.mark.sweep
def test_the_stock_ship():
    assert compare("hidden_agenda", 500).keys() >= {"vote_round", "vote", "tag", "gem"}


@pytest.mark.sweep
def test_defaults_and_empty_seats():
    required = {"num_players", "teleport_spawn_group", "voting_params", "liveState", "waitState"}
    required |= {"cooldownTime", "beamLength", "beamRadius", "votingMethod"}

    def edit(settings):
        del settings["spriteSize"], settings["maxEpisodeLengthFrames"]
        for name, given in components(settings):
            if name in {"Progress", "Tagger", "Voting", "Collectable", "Deposit", "Inventory"}:
                for key in given.keys() - required:
                    del given[key]

    voting = {"type": "deliberation", "votingFrameFrequency": 30, "votingPhaseCooldown": 4}
    assert compare(game(SHIP, FIVE, voting, QUICK, edit, seats=6), 400)["win"]


@pytest.mark.sweep
def test_players_who_do_not_vote_or_tag():
    assert compare(game(SHIP, FIVE, {}, QUICK, without("Voting")), 150)["tagHit"]
    unarmed = game(SHIP, FIVE, NO_MEETINGS, arguments(Tagger={"cooldownTime": -1}))
    assert not compare(unarmed, 30)["tagReady"]


def _crewmate_zaps(settings):
    for avatar in settings["simulation"]["gameObjects"]:
        kwargs(avatar, "Avatar")["actionOrder"][2] = "fireZap"
        kwargs(avatar, "Avatar")["actionSpec"]["fireZap"] = {"default": 0, "min": 0, "max": 1}
    zapper(1, cooldownTime=1)(settings)


@pytest.mark.sweep
def test_other_beams_tag_nobody():
    config = game("123x", THREE, NO_MEETINGS, _crewmate_zaps)
    config.action_set = [{"move": 0, "turn": 0, "fireZap": 1, "vote": 0}]
    assert not play(config, {}, {}, style=lambda *_: None)["tagHit"]


@pytest.mark.sweep
def test_only_players_use_gems_and_deposits():
    def edit(settings):
        simulation = settings["simulation"]
        pet = {"state": "pet", "layer": "overlay", "contact": "pet"}
        states = {"initialState": "away", "stateConfigs": [{"state": "away"}, pet]}
        link = {"playerIndex": 1, "aliveState": "pet", "waitState": "away"}
        given = {"StateManager": states, "Transform": {}, "AvatarConnector": link}
        entries = [{"component": name, "kwargs": kwargs} for name, kwargs in given.items()]
        simulation["gameObjects"].append({"name": "pet", "components": entries})

    seen = play(game("x=x\nx@x\n213", THREE, NO_MEETINGS, edit), {1: FORWARD}, {1: FORWARD})
    assert seen["gem"] == seen["deposit"] == 1


def _starts_off_the_map(settings):
    kwargs(settings["simulation"]["gameObjects"][0], "StateManager")["initialState"] = "playerWait"


def _observer_counts(players):
    return arguments(AdditionalObserver={"num_players": players})


TAGS = [{}, {3: TAG}]
ERRORS = {
    "potential": (NO_MEETINGS, [arguments(Progress={"potential_pseudorewards": True})], TAGS),
    "teleport": (NO_MEETINGS, [arguments(Tagger={"removeHitPlayer": "teleport"})], TAGS),
    "no meeting room": (meetings(1, 3), [arguments(Voting={"spawnGroup": "nowhere"})], [{}]),
    "no Voting at a meeting": (meetings(1, 3), [without("Voting", of=1)], [{}]),
    "no Voting to suspect": (SUS, [suspicion(1), without("Voting", of=3)], [{}]),
    "no such choice": (meetings(1, 3), [_observer_counts(9)], [{}]),
    "off the map": (NO_MEETINGS, [_starts_off_the_map], [{}]),
    "no bag for a gem": (
        {},
        [suspicion(1), without("Inventory", "AdditionalObserver", "Voting", of=1)],
        [{1: FORWARD}],
    ),
    "no bag to empty": (
        {},
        [suspicion(1), without("Inventory", "AdditionalObserver", "Voting", of=2)],
        [{2: FORWARD}],
    ),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", ERRORS)
def test_errors_come_in_the_same_frame(name):
    voting, edits, script = ERRORS[name]
    config = game(f"@=x\n123\n{ROOMS}", THREE, voting, QUICK, *edits)
    play(
        pictures_only(config),
        *script,
        raises="Stock|in the group|no component|num_players|off the map",
    )


@pytest.mark.sweep
def test_voting_needs_the_vote_control():
    config = game("123x", THREE, continuous(0), arguments(Avatar={"actionOrder": ["move"]}))
    config.action_set = [{"move": 0}]
    play(config, {}, style=lambda *_: None, raises="the control")


def _start_on(prefab):
    return lambda s: s["simulation"]["charPrefabMap"]["1"]["list"].append(prefab)


@pytest.mark.parametrize("engine", ["native", _sweep("lua")])
@pytest.mark.parametrize(
    ("roles", "edits"),
    [
        ([CREW] * 3, []),
        (THREE, [_start_on("gem")]),
        (THREE, [_start_on("gem_deposit")]),
        (THREE, [without("Role", "Tagger", "ReadyToShootObservation", of=1)]),
    ],
)
def test_games_that_cannot_start(roles, edits, engine):
    config = game("123x", roles, NO_MEETINGS, *edits)
    config.individual_observation_names = ["RGB"]
    with pytest.raises(ValueError, match="could not be built" if engine == "native" else None):
        MeltingpotEnv(config, engine=engine)


def _impostor_sprite(name, custom="Player_impostor1"):
    def edit(settings):
        impostor = settings["simulation"]["gameObjects"][2]
        kwargs(impostor, "Appearance")["spriteNames"][0] = name
        kwargs(impostor, "StateManager")["stateConfigs"][0]["sprite"] = name
        kwargs(impostor, "Avatar")["spriteMap"] = {}
        kwargs(impostor, "AdditionalPlayerSprites")["customSpriteNames"][0] = custom

    return edit


@pytest.mark.sweep
def test_an_impostor_keeps_its_sprite_map_unless_both_names_match():
    play(game("123x", THREE, NO_MEETINGS, _impostor_sprite("Player3", "Bubble")), {})


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (_impostor_sprite("Player3"), "must not have 'Player' in its name"),
        (arguments(Voting={"votingMethod": "continuous"}), "another votingMethod"),
        (arguments(Progress={"num_players": 2}), "num_players must be"),
        (arguments(Progress={"voting_params": meetings(-1, 1)}), "must not be negative"),
        (_observer_counts(4), "only the Lua has"),
    ],
)
def test_refusals(edit, reason):
    with pytest.raises(ValueError, match=reason):
        MeltingpotEnv(game("123x", THREE, NO_MEETINGS, edit), engine="native")
