"""Measures MetaDriveEnv beside raw MetaDrive, resets included.

Every contender replays the same actions in the same scenarios, so all do the same
physics. They take turns, so that a change in the machine's load meets them all.
"""

import argparse
import contextlib
import logging
import time

import metadrive
import psutil
import torch

from torchrl_envs_ext import MetaDriveEnv, MetaDriveWrapper
from torchrl_envs_ext.driving.metadrive import engine

CONTENDERS = {
    "`MetaDriveEnv()`": {},
    '`observation="vectorized"`': {"observation": "vectorized"},
    '`observation="birdeye"`': {"observation": "birdeye"},
    "`num_envs=2`": {"num_envs": 2},
}


def record(env, scenario, steps):
    """Returns the rule-based driver's actions."""
    start = env.reset(scenario=scenario)
    data = env.rollout(steps, env.rule_based_policy, auto_reset=False, tensordict=start)
    return data["action"]


def raw_player(env):
    def play(scenario, actions):
        env.reset(seed=scenario)
        for action in actions.tolist():
            env.step(action)

    return play, 1


def our_player(env):
    def play(scenario, actions):
        data = env.reset(scenario=scenario)
        for action in actions:
            data.set("action", action.expand(*env.batch_size, 2))
            data = env.step_mdp(env.step(data))

    return play, env.batch_size.numel()


def cpu_seconds():
    workers = psutil.Process().children()
    return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200, help="the most steps of an episode")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="of all processes together")
    args = parser.parse_args()
    clock = cpu_seconds if args.cpu_time else time.perf_counter
    torch.set_num_threads(1)

    with contextlib.ExitStack() as stack:
        # The wrapper sets `force_destroy` on it: without that, replays would drift.
        raw = metadrive.MetaDriveEnv({"num_scenarios": 100, "log_level": logging.ERROR})
        wrapper = stack.enter_context(contextlib.closing(MetaDriveWrapper(raw)))
        stack.enter_context(engine.no_download(raw))
        episodes = [(s, record(wrapper, s, args.steps)) for s in range(args.scenarios)]
        players = {
            "Raw `metadrive.MetaDriveEnv`": raw_player(raw),
            "`MetaDriveWrapper(raw)`": our_player(wrapper),
        }
        for name, options in CONTENDERS.items():
            env = stack.enter_context(contextlib.closing(MetaDriveEnv(**options)))
            players[name] = our_player(env)
            for scenario, _ in episodes:
                env.reset(scenario=scenario)  # Builds the maps, as `record` did for raw.
        seconds = dict.fromkeys(players, 0.0)
        for episode in episodes * args.rounds:
            for name, (play, _) in players.items():
                start = clock()
                play(*episode)
                seconds[name] += clock() - start

    steps, baseline = args.rounds * sum(len(a) for _, a in episodes), next(iter(seconds.values()))
    print("| Env | Steps/s | Per env, against raw |")
    print("| --- | ---: | ---: |")
    for name, (_, rows) in players.items():
        print(f"| {name} | {rows * steps / seconds[name]:,.0f} | {baseline / seconds[name]:.0%} |")


if __name__ == "__main__":
    main()
