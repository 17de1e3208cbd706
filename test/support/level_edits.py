"""Edits of a level's settings that add, drop and replace components, and checks of failures."""

import itertools

import numpy as np
import pytest
from both_engines import OPTIONS, compare, edited

from torchrl_envs_ext import MeltingpotEnv


def objects(settings, having):
    """Returns the prefabs and listed objects that have a component."""
    simulation = settings["simulation"]
    every = (simulation["scene"], *simulation["gameObjects"], *simulation["prefabs"].values())
    return [each for each in every if any(c["component"] == having for c in each["components"])]


def adding(beside, name, *, only=slice(None), **kwargs):
    """Returns an edit that gives another component to the objects that have `beside`."""

    def edit(settings):
        for each in objects(settings, beside)[only]:
            each["components"].append({"component": name, "kwargs": dict(kwargs)})

    return edit


def dropping(name, *keys, only=slice(None)):
    """Returns an edit that removes some of a component's arguments, or else all of it."""

    def edit(settings):
        for each in objects(settings, name)[only]:
            (entry,) = (c for c in each["components"] if c["component"] == name)
            for key in keys:
                del entry["kwargs"][key]
            if not keys:
                each["components"].remove(entry)

    return edit


def on_states(having, change):
    """Returns an edit that calls `change` on the StateManager arguments of some objects."""

    def edit(settings):
        for each in objects(settings, having):
            change(each["components"][0]["kwargs"])

    return edit


def game(name, ascii_map, *edits, own=(), world=()):
    """Returns a config with the edits made in turn, and more observations."""

    def edit(settings):
        for each in edits:
            each(settings)

    config = edited(name, edit, ascii_map=ascii_map)
    with config.unlocked():
        config.individual_observation_names = [*config.individual_observation_names, *own]
        config.global_observation_names = [*config.global_observation_names, *world]
    return config


class _Restarted(Exception):
    pass


def assert_both_raise(config, *, roles, actions=None, frames=200, **options):
    """Plays at random, with some or all of the actions, until both engines raise in one frame."""
    rng, calls = np.random.default_rng(0), itertools.count()

    def style(env, _):
        if next(calls) > env.num_cycles:  # No episode ends this soon unless it raises.
            raise _Restarted
        names = env.action_names
        return rng.choice([names.index(name) for name in actions or names], len(roles))

    with pytest.raises(_Restarted):
        compare(config, frames, style=style, roles=roles, **options)


def assert_refused(config, why, **options):
    with pytest.raises(ValueError, match=f"native engine cannot play.*{why}"):
        MeltingpotEnv(config, engine="native", **options)


def assert_neither_starts(config, why, **options):
    """`why` is in the native engine's message."""
    for engine, message in (("native", why), ("lua", None)):
        with (
            pytest.raises(ValueError, match=message),
            MeltingpotEnv(config, engine=engine, **OPTIONS, **options) as env,
        ):
            env.reset()
