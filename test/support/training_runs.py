"""Small runs of `train`, and the PPO example as a module."""

import importlib

import pytest
from paths import PROJECT

from torchrl_envs_ext import PlayerPolicy, load_policy
from torchrl_envs_ext.training.arguments import RunArguments
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.trainer import Trainer
from torchrl_envs_ext.training.worlds import Worlds

HARVEST = "commons_harvest__open"
TWO_ROLES = "bach_or_stravinsky_in_the_matrix__repeated"
KITCHEN = "collaborative_cooking__cramped"  # The quickest substrate to build.
ORCHARD = """
    WWWWWWWWW
    WP AAA QW
    W AAAAA W
    WQ AAA PW
    WWWWWWWWW
"""
QUIET = {"video_steps": 0, "progress": False}
SMALL = {"num_envs": 4, "steps": 6, "hidden": 8, "max_steps": 16}
GAME = {"ascii_map": ORCHARD, "num_players": 2}
TINY_EXAMPLE = (
    f"--substrate {KITCHEN} --envs 2 --steps 8 --minibatch 6 --hidden 8 --cell-features 2"
)


def outcome(run):
    """Returns all of a `TrainingRun` but its times."""
    policies = [run.policy] if isinstance(run.policy, PlayerPolicy) else run.policy.values()
    weights = [each.tolist() for policy in policies for each in policy.parameters()]
    curve = run.curve.drop(columns=run.curve.filter(like="seconds").columns)
    return weights, curve.to_csv(), run.measures.to_csv()


def bare_trainer(closing, substrate, options, device="cpu"):
    arguments = RunArguments(substrate, options)
    closing((worlds := Worlds(arguments, device, 1, 0)).env)
    return Trainer(worlds, arguments, Peers())


def example(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PROJECT / "examples")
        return importlib.import_module(name)


def run_example(out, options):
    example("ppo").main(["--out", str(out), "--video-steps", "0", *options.split()])
    return load_policy(out / "checkpoint.pt")
