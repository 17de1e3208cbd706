"""Edits to stock settings, and checks that both engines treat the result alike."""

import collections

import both_engines
import players
import pytest
import torch
from both_engines import arguments, components, plain

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.meltingpot.stock.blueprint import seeded_globals

_REPORTERS = {"AvatarMetricReporter": "", "GlobalMetricReporter": "WORLD."}


def game(name, ascii_map, *edits, count=None, roles=None, observe=(), **fields):
    """Returns a stock config with another map, which also observes all its reported metrics."""
    config = catalogue.get_config(name).unlock()
    config.update(fields)
    ascii_map = "\n" + ascii_map.strip("\n") + "\n"
    if "layout" in config:  # Some objects are placed in Python.
        config.layout.ascii_map = ascii_map
    if count or roles:
        config.default_player_roles = tuple(roles or ["default"] * count)
    with seeded_globals(0):  # Settings that depend on the seed would be built dozens of times.
        built = config.lab2d_settings_builder(roles=config.default_player_roles, config=config)
    settings = plain(built)
    settings["simulation"]["map"] = ascii_map
    for edit in edits:
        edit(settings)
    _drop_unused_prefabs(settings["simulation"])
    config.lab2d_settings_builder = lambda **_: settings

    names = [*config.individual_observation_names, *config.global_observation_names, *observe]
    for component, given in components(settings):
        if component in _REPORTERS:
            names += [_REPORTERS[component] + metric["name"] for metric in given["metrics"]]
    names = list(dict.fromkeys(names))
    config.global_observation_names = [each for each in names if each.startswith("WORLD.")]
    config.individual_observation_names = [each for each in names if not each.startswith("WORLD.")]
    return config


def _drop_unused_prefabs(found):
    used = repr([found["charPrefabMap"].get(char) for char in set(found["map"])])
    found["prefabs"] = {name: each for name, each in found["prefabs"].items() if repr(name) in used}


def top(**changes):
    return lambda settings: settings.update(changes)


def simulation(**changes):
    return lambda settings: settings["simulation"].update(changes)


def legend(**meanings):
    """A list is a stack of prefabs in one cell."""
    cells = {k: stack(*v) if isinstance(v, list) else v for k, v in meanings.items()}
    return lambda settings: settings["simulation"]["charPrefabMap"].update(cells)


def stack(*items):
    return {"type": "all", "list": list(items)}


def choice(*items):
    return {"type": "choice", "list": list(items)}


def part(component, **given):
    return {"component": component, "kwargs": given}


def thing(name, states, *parts, position=(0, 0)):
    """Returns an object. `states` maps names to their configs, and starts with the initial one."""
    configs = [{"state": state, **config} for state, config in states.items()]
    manager = part("StateManager", initialState=next(iter(states)), stateConfigs=configs)
    return {"name": name, "components": [manager, part("Transform", position=position), *parts]}


def colours(**sprites):
    return part("Appearance", spriteNames=list(sprites), spriteRGBColors=list(sprites.values()))


def prefabs(*things):
    def edit(settings):
        settings["simulation"]["prefabs"].update({each["name"]: plain(each) for each in things})

    return edit


def listed(*things):
    return lambda settings: settings["simulation"]["gameObjects"].extend(plain(things))


def owners(settings, component, player=None):
    """Returns the objects that have a component. `player` counts from 1."""
    found = settings["simulation"]
    objects = [*found["prefabs"].values(), *found["gameObjects"], found.get("scene", {})]
    chosen = [each for each in objects if kwargs(each, component) is not None]
    if player is not None:
        chosen = [each for each in chosen if kwargs(each, "Avatar")["index"] == player]
    assert chosen, f"nothing has a {component}"
    return chosen


def kwargs(owner, component):
    entries = (each for each in owner.get("components", ()) if each["component"] == component)
    return next((each.setdefault("kwargs", {}) for each in entries), None)


def beside(component, *parts, player=None):
    def edit(settings):
        for owner in owners(settings, component, player):
            owner["components"] += plain(parts)

    return edit


def without(component, player=None):
    def edit(settings):
        for owner in owners(settings, component, player):
            owner["components"] = [c for c in owner["components"] if c["component"] != component]

    return edit


def twice(component):
    def edit(settings):
        for owner in owners(settings, component):
            owner["components"].append(part(component, **kwargs(owner, component)))

    return edit


def for_player(player, **changes):
    def edit(settings):
        for component, given in changes.items():
            kwargs(owners(settings, "Avatar", player)[0], component).update(given)

    return edit


def states_of(component, **changes):
    """Changes or adds states of the objects that have a component. None removes one."""

    def edit(settings):
        for owner in owners(settings, component):
            manager = kwargs(owner, "StateManager")
            states = {config["state"]: config for config in manager["stateConfigs"]}
            for state, change in changes.items():
                old = states.get(state, {"state": state})
                states[state] = None if change is None else old | change
            manager["stateConfigs"] = [
                {key: value for key, value in config.items() if value is not None}
                for config in states.values()
                if config
            ]

    return edit


def report(component, *variables, shape=(), dtype="Doubles", name=None, **more):
    """Observes variables of an avatar's or the scene's component, under their own names."""
    metric = {"type": dtype, "shape": shape, "component": component, **more}
    metrics = [{"name": name or each, "variable": each, **metric} for each in variables]

    def edit(settings):
        for owner in owners(settings, component):
            kind = "Avatar" if kwargs(owner, "Avatar") else "Global"
            owner["components"].append(part(f"{kind}MetricReporter", metrics=plain(metrics)))

    return edit


def zapper(**changes):
    """Gives the avatars a Zapper, which their control "fireZap" sets off if they have one."""
    usual = {"cooldownTime": 2, "beamLength": 2, "beamRadius": 1, "framesTillRespawn": 3}
    rewards = {"penaltyForBeingZapped": 0, "rewardForZapping": 0}
    return beside("Avatar", part("Zapper", **usual | rewards | changes))


def with_control(config, control):
    """Adds an action that presses a new control. The settings need `control_spec`."""
    actions = [{**action, control: 0} for action in config.action_set]
    with config.unlocked():
        config.action_set = (*actions, {**actions[0], control: 1})
    return config


def control_spec(control, **spec):
    """Changes or adds a control of the avatars."""

    def edit(settings):
        for owner in owners(settings, "Avatar"):
            given = kwargs(owner, "Avatar")
            old = given["actionSpec"].get(control, {"default": 0, "min": 0, "max": 1})
            given["actionSpec"][control] = old | spec
            given["actionOrder"] = list(dict.fromkeys([*given["actionOrder"], control]))

    return edit


FACING_NORTH = arguments(Avatar={"randomizeInitialOrientation": False})
_WORDS = {
    ".": "NOOP",
    "f": "FORWARD",
    "b": "BACKWARD",
    "l": "STEP_LEFT",
    "r": "STEP_RIGHT",
    "<": "TURN_LEFT",
    ">": "TURN_RIGHT",
    "i": "INTERACT",
    "z": "FIREZAP=1",  # As `with_control` adds it.
    "c": "FIRE_CLEAN",
}


def play(config, frames=None, *scripts, style="mixed", seed=0, **options):
    """Compares the engines. Each player's script has a letter of `_WORDS` for each frame.

    Counts the events, the frames in which each observation changed, and ("reward", value).
    """
    lines = [script.replace(" ", "") for script in scripts]
    length = max(map(len, lines), default=0)
    steps = zip(*(line.ljust(length, ".") for line in lines), strict=True)
    noted, last, policies = collections.Counter(), {}, []

    def act(env, data):
        for key, value in data.items(True, True):
            if key in last and "events" not in key and not torch.equal(last[key], value):
                noted[key if isinstance(key, str) else key[-1]] += 1
            last[key] = value
        rewards = data.get(("agents", "reward"), torch.zeros(1)).flatten().tolist()
        noted.update(("reward", round(each, 4)) for each in rewards if each)
        if step := next(steps, None):
            return [env.action_names.index(_WORDS[letter]) for letter in step]
        if frames is None:
            return [0] * len(env.agent_names)
        if not policies:
            policies.append(players.policy(style, env, seed))
        return policies[0](env, data)

    total = length + 1 if frames is None else frames
    seen = both_engines.compare(config, total, seed=seed, style=act, **options)
    return seen + noted


def assert_refused(config, reason, *, lua_plays):
    """`lua_plays` is None for settings with which dmlab2d may abort the process."""
    with pytest.raises(ValueError, match=f"native engine cannot play.*{reason}"):
        MeltingpotEnv(config, engine="native")
    if lua_plays is None:
        return
    if lua_plays:
        with MeltingpotEnv(config, engine="lua", prefetch=False) as env:
            env.rollout(2)
    else:
        _assert_cannot_start(config, "lua")


def assert_neither_starts(config):
    assert "native engine cannot" not in str(_assert_cannot_start(config, "native"))
    _assert_cannot_start(config, "lua")


def _assert_cannot_start(config, engine):
    with (
        pytest.raises((ValueError, LuaError)) as raised,
        MeltingpotEnv(config, engine=engine, prefetch=False) as env,
    ):
        env.reset()
    return raised.value


def cases(argument, quick, swept):
    """Runs a test for the values of two dicts, of which the second is left to the sweep."""
    marked = [pytest.param(value, id=name) for name, value in quick.items()]
    marked += [pytest.param(v, id=name, marks=pytest.mark.sweep) for name, v in swept.items()]
    return pytest.mark.parametrize(argument, marked)
