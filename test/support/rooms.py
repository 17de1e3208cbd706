"""Builds small variants of stock substrates, and notes what was seen while both engines played."""

import both_engines
import players
import pytest
import torch
from both_engines import arguments

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.errors import LuaError

ZAPPER = {
    "cooldownTime": 6,
    "beamLength": 2,
    "beamRadius": 1,
    "framesTillRespawn": 4,
    "penaltyForBeingZapped": 0,
    "rewardForZapping": 0,
}
TIRELESS = arguments(
    Stamina={
        "classConfig": {"name": "", "greenFreezeTime": 0, "yellowFreezeTime": 0, "redFreezeTime": 0}
    }
)


def room(name, ascii_map, *edits, bars=False):
    """Returns a stock config with another map, changed by each edit in turn.

    Reading the settings takes most of a short comparison, so this drops the prefabs that the map
    does not use, and the stamina bars unless they are wanted.
    """

    def edit(settings):
        for each in edits:
            each(settings)
        simulation = settings["simulation"]
        legend = {key: v for key, v in simulation["charPrefabMap"].items() if key in ascii_map}
        prefabs = {key: v for key, v in simulation["prefabs"].items() if repr(key) in repr(legend)}
        listed = [v for v in simulation["gameObjects"] if bars or "stamina_bar" not in v["name"]]
        simulation.update(charPrefabMap=legend, prefabs=prefabs, gameObjects=listed)

    return both_engines.edited(name, edit, ascii_map=ascii_map)


def owners(settings, component):
    """Returns the lists of components that hold one of this name."""
    simulation = settings["simulation"]
    objects = [*simulation["prefabs"].values(), *simulation["gameObjects"], simulation["scene"]]
    lists = [each["components"] for each in objects]
    found = [each for each in lists if any(entry["component"] == component for entry in each)]
    assert found, f"no object has a {component}"
    return found


def adding(component, beside, /, **given):
    def edit(settings):
        for each in owners(settings, beside):
            each.append({"component": component, "kwargs": dict(given)})

    return edit


def removing(*components):
    def edit(settings):
        for component in components:
            for each in owners(settings, component):
                each[:] = [entry for entry in each if entry["component"] != component]

    return edit


def states_of(component, edit_state):
    """Returns an edit that changes each state of the objects with this component."""

    def edit(settings):
        for each in owners(settings, component):
            (manager,) = (entry for entry in each if entry["component"] == "StateManager")
            for state in manager["kwargs"]["stateConfigs"]:
                edit_state(state)

    return edit


def cells(**legend):
    """Returns an edit that makes each letter a stack of prefabs: A="floor apple"."""

    def edit(settings):
        for letter, stack in legend.items():
            settings["simulation"]["charPrefabMap"][letter] = {"type": "all", "list": stack.split()}

    return edit


def setting(**values):
    return lambda settings: settings.update(values)


def with_control(config, name, like):
    """Gives every avatar another control, which is pressed whenever `like` is."""
    build = config.lab2d_settings_builder

    def builder(*, roles, config):
        settings = build(roles=roles, config=config)
        for component, given in both_engines.components(settings):
            if component == "Avatar":
                given["actionOrder"].append(name)
                given["actionSpec"][name] = given["actionSpec"][like]
        return settings

    with config.unlocked():
        config.lab2d_settings_builder = builder
        config.action_set = tuple({**action, name: action[like]} for action in config.action_set)
    return config


def play(config, frames, *, style="mixed", seed=0, script=(), **options):
    """Compares the engines. Beside the events, it counts the frames that showed each sprite."""
    shown, policy, script = [], None, iter(script)

    def watch(env, data):
        nonlocal policy
        policy = policy or (style if callable(style) else players.policy(style, env, seed))
        tiles = torch.unique(data["agents", "observation", "TILES"]).tolist()
        names = "|".join(env.tile_names[tile] for tile in tiles).split("|")
        shown.extend({name.partition(".")[0] for name in names})
        return next(script, None) or policy(env, data)

    seen = both_engines.compare(config, frames, style=watch, seed=seed, **options)
    seen.update(shown)
    return seen


def assert_refused(config, words, **options):
    with pytest.raises(ValueError, match=words):
        MeltingpotEnv(config, engine="native", **options)


def assert_cannot_start(config, **options):
    for engine in ("native", "lua"):
        with (
            pytest.raises((LuaError, ValueError)) as raised,
            MeltingpotEnv(config, engine=engine, **options) as env,
        ):
            env.reset()
        assert "cannot play" not in str(raised.value)
