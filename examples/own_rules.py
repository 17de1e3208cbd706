"""Plays commons_harvest__open at random, with each of two rules that stock lacks."""

from pathlib import Path

import torch

from torchrl_envs_ext import MeltingpotEnv

RULES = Path(__file__).with_name("rules")


def with_banishing(**options):
    added = {
        "avatar": {"Banish": {"cooldown": 20}},
        "wall": {"BeamBlocker": {"beamType": "banishHit"}},
    }
    return MeltingpotEnv(
        "commons_harvest__open", rules=RULES / "banish.cc", add_components=added, **options
    )


def with_giving(**options):
    added = {"avatar": {"Give": {"cost": 1, "benefit": 2}}}
    return MeltingpotEnv(
        "commons_harvest__open", rules=RULES / "give.cc", add_components=added, **options
    )


def main():
    torch.manual_seed(0)
    for make, event in (with_banishing, "banish"), (with_giving, "give"):
        with make(seed=0, num_envs=16, observations="tiles", events=True) as env:
            count = env.rollout(300)["next", "agents", "events", event].sum() / 16
            print(f"{env.action_names[-1]}, on the {env.engine} engine: {count:.1f} in 300 steps")


if __name__ == "__main__":
    main()
