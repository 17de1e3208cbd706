"""Makes small games from stock ones and `edits`, and checks that both engines treat them alike."""

import collections
import functools
import itertools

import both_engines
import numpy as np
import players
import pytest
import torch
from edits import components, control_spec, edited, kwargs, owners, plain

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals

_REPORTERS = {"AvatarMetricReporter": "", "GlobalMetricReporter": "WORLD."}
# The actions that most levels begin with: wait, forward, back, step left and right, turn left and
# right, and two tools.
LETTERS = ".fblr<>12"
_NAMED_LETTERS = {"i": "INTERACT", "c": "FIRE_CLEAN", "z": "FIREZAP=1"}


def small_game(name, ascii_map, *edits, observe=(), **fields):
    """Returns an `edited` config that is quick to build: one seed's settings, no unused prefab."""
    ascii_map = ascii_map and "\n" + ascii_map.strip("\n") + "\n"
    config = edited(name, *edits, _drop_unused_prefabs, ascii_map=ascii_map)
    config.update(fields)
    build = config.lab2d_settings_builder

    @functools.cache
    def settings_for(roles):
        with seeded_globals(0):
            return build(roles=roles, config=config)

    config.lab2d_settings_builder = lambda roles, **_: settings_for(tuple(roles))
    return observing(config, *observe)


def game(name, ascii_map, *edits, count=None, roles=None, **options):
    """Returns a `small_game` with its roles fixed, which observes all its reported metrics."""
    config = small_game(name, ascii_map, *edits, **options)
    if count or roles:
        config.default_player_roles = tuple(roles or ["default"] * count)
    for component, given in components(config.lab2d_settings_builder(config.default_player_roles)):
        if component in _REPORTERS:
            observing(config, *(_REPORTERS[component] + each["name"] for each in given["metrics"]))
    return config


def _drop_unused_prefabs(settings):
    """Reading the settings is most of a short comparison."""
    found = settings["simulation"]
    used = repr(["avatar", *(found["charPrefabMap"].get(char) for char in set(found["map"]))])
    found["prefabs"] = {name: each for name, each in found["prefabs"].items() if repr(name) in used}


def observing(config, *more):
    known = [*config.individual_observation_names, *config.global_observation_names]
    names = dict.fromkeys([*known, *more])
    config.global_observation_names = [each for each in names if each.startswith("WORLD.")]
    config.individual_observation_names = [each for each in names if not each.startswith("WORLD.")]
    return config


def pictures_only(config):
    config.individual_observation_names = ["RGB"]
    return config


def with_control(config, control, like=None):
    """Gives the avatars a control that is pressed with `like`, or else by one more action."""
    build = config.lab2d_settings_builder

    def builder(roles, **_):
        settings = plain(build(roles))
        specs = kwargs(owners(settings, "Avatar")[0], "Avatar")["actionSpec"]
        control_spec(control, **specs.get(like, {}))(settings)
        return settings

    actions = [{**action, control: action[like] if like else 0} for action in config.action_set]
    config.action_set = actions if like else [*actions, {**actions[0], control: 1}]
    config.lab2d_settings_builder = builder
    return config


def _watch(config, frames, note, letters=(), *, style="mixed", seed=0, script=(), **options):
    """Compares the engines, and shows `note` each output that is acted on."""
    lines = [line.replace(" ", "") for line in letters]
    written = list(itertools.zip_longest(*lines, fillvalue="."))
    steps, policy = iter([*written, *script]), style if callable(style) else None

    def act(env, data):
        nonlocal policy
        note(env, data)
        if step := next(steps, None):
            return [_action(env, each) if isinstance(each, str) else each for each in step]
        if frames is None:
            return [0] * len(env.agent_names)
        policy = policy or players.policy(style, env, seed)
        return policy(env, data)

    total = len(written) + 1 if frames is None else frames
    return both_engines.compare(config, total, seed=seed, style=act, **options)


def _action(env, letter):
    named = _NAMED_LETTERS.get(letter)
    return env.action_names.index(named) if named else LETTERS.index(letter)


def play(config, frames=None, *letters, **options):
    """Compares the engines. Each player may begin with a letter for each frame.

    Counts the events, the frames in which each observation changed, and ("reward", value).
    """
    noted, last = collections.Counter(), {}

    def note(_, data):
        for key, value in data.items(True, True):
            if key in last and "events" not in key and not torch.equal(last[key], value):
                noted[key if isinstance(key, str) else key[-1]] += 1
            last[key] = value
        rewards = data.get(("agents", "reward"), torch.zeros(1)).flatten().tolist()
        noted.update(("reward", round(each, 4)) for each in rewards if each)

    return _watch(config, frames, note, letters, **options) + noted


def play_for_sprites(config, frames, **options):
    """Compares the engines. Counts the events, and the frames that showed each sprite."""
    shown = collections.Counter()

    def note(env, data):
        tiles = torch.unique(data["agents", "observation", "TILES"]).tolist()
        names = "|".join(env.tile_names[tile] for tile in tiles).split("|")
        shown.update({name.partition(".")[0] for name in names})

    return _watch(config, frames, note, **options) + shown


def act_out(config, *letters, **options):
    """Compares the engines on each player's letters. Returns the events' counts and the rewards."""
    rewards = []

    def note(_, data):
        if "reward" in data["agents"]:
            rewards.append(data["agents", "reward"].flatten().tolist())

    options.setdefault("roles", ["default"] * len(letters))
    return _watch(config, None, note, letters, **options), rewards


def assert_both_raise(config, reason, *, roles, actions=None, frames=200, **options):
    """Plays at random, with some or all of the actions, until both engines raise in one frame."""
    rng = np.random.default_rng(0)

    def style(env, _):
        names = env.action_names
        return rng.choice([names.index(name) for name in actions or names], len(roles))

    both_engines.compare(config, frames, style=style, roles=roles, raises=reason, **options)


def assert_refused(config, reason, *, lua_plays=None, **options):
    """Without `lua_plays` the Lua is not tried, as some settings make dmlab2d abort the process."""
    with pytest.raises(ValueError, match=f"native engine cannot play.*{reason}"):
        MeltingpotEnv(config, engine="native", **options)
    if lua_plays:
        with MeltingpotEnv(config, engine="lua", prefetch=False, **options) as env:
            env.rollout(2)
    elif lua_plays is not None:
        _failure_to_start(config, "lua", options)


def assert_neither_starts(config, reason="", **options):
    """`reason` is in the native engine's message."""
    message = _failure_to_start(config, "native", options)
    assert reason in message and "native engine cannot" not in message
    _failure_to_start(config, "lua", options)


def _failure_to_start(config, engine, options):
    with (
        pytest.raises((ValueError, LuaError)) as raised,
        MeltingpotEnv(config, engine=engine, prefetch=False, **options) as env,
    ):
        env.reset()
    return str(raised.value)


def cases(argument, quick, swept):
    """Runs a test for the values of two dicts, of which the second is left to the sweep."""
    marked = [pytest.param(value, id=name) for name, value in quick.items()]
    marked += [pytest.param(v, id=name, marks=pytest.mark.sweep) for name, v in swept.items()]
    return pytest.mark.parametrize(argument, marked)
