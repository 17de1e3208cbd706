"""Measures what a user's rule and watching objects cost, on commons_harvest__open."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from timing import BATCH, EPISODE, table

from torchrl_envs_ext import Collector, MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.rules.library import compile_rules

GAME, RULES = "commons_harvest__open", Path(__file__).with_name("regrow.cc")


def with_our_rule_rewritten():
    config = catalogue.get_config(GAME)
    build = config.lab2d_settings_builder

    def rebuild(**arguments):
        settings = build(**arguments)
        for entry in settings["simulation"]["prefabs"]["apple"]["components"]:
            if entry["component"] == "DensityRegrow":
                entry["component"] = "DensityRegrowRule"
        return settings

    config.lab2d_settings_builder = rebuild
    return config


def play(env):
    torch.manual_seed(0)
    return env.rollout(300)["next", "agents"]


def in_turns(envs, rows, episodes):
    """Returns each env's seconds for a step. They take turns, so a busy host slows all alike."""
    batches = {
        case: iter(Collector(env, frames_per_batch=BATCH * rows)) for case, env in envs.items()
    }
    seconds, count = dict.fromkeys(envs, 0.0), episodes * EPISODE // BATCH
    for turn in range(-2, count):  # The first ones get their memory.
        for case in envs:
            torch.manual_seed(turn)
            start = time.perf_counter()
            next(batches[case])
            seconds[case] += (time.perf_counter() - start) * (turn >= 0)
    return {case: total / (count * BATCH * rows) for case, total in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=4)
    episodes = parser.parse_args().episodes
    torch.set_num_threads(1)
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict(os.environ, TORCHRL_ENVS_CACHE=empty),
    ):
        start = time.perf_counter()
        compile_rules(RULES)
        print(f"Compiling {RULES.name}: {time.perf_counter() - start:.1f} s")
    cases = {
        "Built in": (GAME, {}),
        "As a user's rule": (with_our_rule_rewritten(), {"rules": RULES}),
        "Watching the apples": (GAME, {"watch": ["apple"]}),
    }
    forms = {"256 envs, tiles": (256, "tiles"), "64 envs, pixels": (64, "rgb")}
    seconds = {}
    for form, (rows, observations) in forms.items():
        shared = {"seed": 0, "num_envs": rows, "observations": observations, "max_steps": EPISODE}
        envs = {case: MeltingpotEnv(game, **shared, **own) for case, (game, own) in cases.items()}
        if observations == "tiles":
            assert (play(envs["Built in"]) == play(envs["As a user's rule"])).all()
        seconds[form] = in_turns(envs, rows, episodes)
    with table("", *(f"{form} (µs)" for form in forms)) as row:
        for case in cases:
            pairs = [(seconds[form][case], seconds[form]["Built in"]) for form in forms]
            row(case, *(f"{own * 1e6:.2f} ({own / base - 1:+.0%})" for own, base in pairs))


if __name__ == "__main__":
    main()
