"""Measures `evaluate` beside stock's own evaluation, with a random focal policy and the real bots.

Both run on one core, and are timed in CPU seconds. Ours is a whole call of 100 episodes. Stock
plays one episode after another, so one gives its speed; its models are loaded and compiled before.
Then one command evaluates every playable scenario, and its peak memory is read.
"""

import argparse
import dataclasses
import os
import random
import subprocess
import sys
import time

import psutil
from check_bots import playable, real_bots
from timing import table

from torchrl_envs_ext import evaluate
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.scenarios import catalogue

SCENARIOS = [
    "commons_harvest__open_0",
    "clean_up_3",
    "coins_1",
    "prisoners_dilemma_in_the_matrix__repeated_5",
    "collaborative_cooking__asymmetric_0",
]


def our_speed(name, episodes):
    start = time.process_time()
    results = evaluate("random", name, episodes=episodes, num_workers=0, progress=False)
    return results.episodes["steps"].sum() / (time.process_time() - start)


def stock_speed(name, episodes):
    import meltingpot
    from meltingpot.utils.evaluation import evaluation
    from meltingpot.utils.policies import policy
    from meltingpot.utils.scenarios import population, scenario

    class RandomPolicy(policy.Policy):
        def initial_state(self):
            return ()

        def step(self, timestep, prev_state):
            return random.randrange(actions), ()

        def close(self):
            pass

    def build_bot(bot):
        config = dataclasses.replace(
            meltingpot.bot.get_config(bot), model_path=str(models.locate(bot))
        )
        return meltingpot.bot.build_from_config(config)

    random.seed(0)
    config = meltingpot.scenario.get_config(name)
    substrate = meltingpot.substrate.build(config.substrate, roles=config.roles)
    actions, first = substrate.action_spec()[0].num_values, substrate.reset()
    bots = {bot: build_bot(bot) for bot in real_bots(name)}
    for bot in bots.values():
        bot.step(
            first._replace(observation=first.observation[0], reward=first.reward[0]),
            bot.initial_state(),
        )
    roles = [role for role, focal in zip(config.roles, config.is_focal, strict=True) if focal]
    focal = population.Population(
        policies={"random": RandomPolicy()},
        names_by_role={role: ["random"] for role in roles},
        roles=roles,
    )
    with scenario.build_scenario(
        substrate=substrate,
        bots=bots,
        bots_by_role=config.bots_by_role,
        roles=config.roles,
        is_focal=config.is_focal,
        permitted_observations=meltingpot.scenario.PERMITTED_OBSERVATIONS,
    ) as env:
        steps = []
        env.observables().action.subscribe(steps.append)
        start = time.process_time()
        evaluation.run_and_observe_episodes(focal, env, episodes)
        return len(steps) / (time.process_time() - start)


def compare_speed(args):
    if hasattr(os, "sched_setaffinity"):  # Threads that wait for each other would cost stock more.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    # Imports and the models' conversion are left out, as stock's loading is.
    evaluate("random", args.scenarios, episodes=1, max_steps=1, num_workers=0, progress=False)
    with table("Scenario", "Stock (steps/s)", "Ours (steps/s)", "Ratio") as row:
        for name in args.scenarios:
            ours, theirs = our_speed(name, args.episodes), stock_speed(name, args.stock_episodes)
            row(name, f"{theirs:,.0f}", f"{ours:,.0f}", float(ours / theirs))


def measure_memory(args):
    names = [*playable(), *(name for name in catalogue.scenarios() if not real_bots(name))]
    options = {"episodes": args.episodes, "max_steps": args.memory_steps or None, "progress": False}
    program = f"from torchrl_envs_ext import evaluate; evaluate('random', {names}, **{options})"
    child, peak, most = psutil.Popen([sys.executable, "-c", program]), 0, 0
    while child.poll() is None:
        try:
            family = [child, *child.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
            most = max(most, len(family))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.1)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, "evaluate")
    print(f"\n{len(names)} scenarios in one call: at most {peak / 1e9:.2f} GB, in {most} processes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=("speed", "memory"))
    add("--scenarios", nargs="+", default=SCENARIOS)
    add("--episodes", type=int, default=100)
    add("--stock-episodes", type=int, default=1)
    add("--memory-steps", type=int, default=20, help="of each episode; 0 plays them whole")
    args = parser.parse_args()
    if args.only != "speed":
        measure_memory(args)
    if args.only != "memory":
        compare_speed(args)


if __name__ == "__main__":
    main()
