"""Sets up small games whose every move is written out."""

import itertools

import both_engines
import pytest

from torchrl_envs_ext import MeltingpotEnv

# Wait, forward, back, step left and right, turn left and right, and the level's two tools.
LETTERS = ".fblr<>12"


def staged(name, ascii_map, *edits, **changes):
    """Returns a config whose players start facing north. `changes` are components' arguments."""

    def edit(settings):
        both_engines.arguments(Avatar={"randomizeInitialOrientation": False})(settings)
        for each in (*edits, both_engines.arguments(**changes)):
            each(settings)

    return both_engines.edited(name, edit, ascii_map=ascii_map)


def act_out(config, *scripts, **options):
    """Compares the engines on a text of `LETTERS` for each player.

    Returns the events' counts, and each frame's rewards but the last.
    """
    steps = [
        [LETTERS.index(letter) for letter in letters]
        for letters in itertools.zip_longest(*scripts, fillvalue=".")
    ]
    upcoming, rewards = iter([*steps, [0] * len(scripts)]), []

    def follow(_, data):
        if "reward" in data["agents"]:
            rewards.append(data["agents", "reward"].flatten().tolist())
        return next(upcoming)

    options.setdefault("roles", ["default"] * len(scripts))
    return both_engines.compare(config, len(steps) + 1, style=follow, **options), rewards


def holder(settings, which):
    """Returns the scene, a prefab, or the listed object with that index."""
    simulation = settings["simulation"]
    if which == "scene":
        return simulation["scene"]
    return simulation["gameObjects" if isinstance(which, int) else "prefabs"][which]


def _arguments(settings, which, component):
    entries = holder(settings, which)["components"]
    return next(e for e in entries if e["component"] == component).setdefault("kwargs", {})


def change(which, component, **given):
    return lambda settings: _arguments(settings, which, component).update(given)


def add(which, component, **given):
    entry = {"component": component, "kwargs": given}
    return lambda settings: holder(settings, which)["components"].append(both_engines.plain(entry))


def remove(which, component):
    def edit(settings):
        entries = holder(settings, which)["components"]
        entries[:] = [entry for entry in entries if entry["component"] != component]

    return edit


def restate(which, state, **given):
    """Returns an edit that changes one state of an object, or adds it."""

    def edit(settings):
        states = _arguments(settings, which, "StateManager")["stateConfigs"]
        if all(each["state"] != state for each in states):
            states.append({"state": state})
        next(each for each in states if each["state"] == state).update(given)

    return edit


def rename(which, name):
    return lambda settings: holder(settings, which).update(name=name)


def copy_prefab(old, new):
    def edit(settings):
        settings["simulation"]["prefabs"][new] = both_engines.plain(holder(settings, old))

    return edit


def legend(char, *prefabs):
    entry = {"type": "all", "list": list(prefabs)}
    return lambda settings: settings["simulation"]["charPrefabMap"].update({char: entry})


def assert_refused(config, reason, players):
    with pytest.raises(ValueError, match=f"native engine cannot play.*{reason}"):
        MeltingpotEnv(config, roles=["default"] * players, engine="native")


def assert_neither_starts(config, reason, players):
    """`reason` is in the native engine's words."""
    for engine, words in (("native", reason), ("lua", "")):
        with (
            pytest.raises((ValueError, RuntimeError), match=f"(?s)level.*{words}"),
            MeltingpotEnv(config, roles=["default"] * players, engine=engine) as env,
        ):
            env.reset()
