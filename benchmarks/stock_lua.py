"""Prints the CPU seconds that stock's Lua takes to build a substrate's world, and to play a frame.

It runs alone and imports neither torch nor TensorFlow, beside which LuaJIT may fail to compile.
"""

import argparse
import importlib.util
import json
import sys
import time

import dmlab2d
import numpy as np

FRAMES = 500


def measure(name):
    # The package without its __init__, which imports TensorFlow.
    spec = importlib.util.find_spec("meltingpot")
    if spec is None:
        sys.exit("This needs the stock dm-meltingpot package: see docs/performance.md.")
    sys.modules["meltingpot"] = importlib.util.module_from_spec(spec)
    from meltingpot.configs import substrates
    from meltingpot.utils.substrates import builder

    config = substrates.get_config(name)
    roles, start = config.default_player_roles, time.process_time()
    env = builder.builder(config.lab2d_settings_builder(roles=roles, config=config), env_seed=1)
    env.reset()
    building = time.process_time() - start

    lab, times = env._env._env, []  # Below dm_env's layer, which would draw every observation.
    controls = [each.split(".", 1) for each in lab.action_discrete_names()]
    choices = config.action_set
    for actions in np.random.default_rng(0).integers(len(choices), size=(FRAMES, len(roles))):
        values = [choices[actions[int(player) - 1]][control] for player, control in controls]
        values, start = np.array(values, np.int32), time.process_time()
        lab.act_discrete(values)
        status, _ = lab.advance()
        times.append(time.process_time() - start)
        if status != dmlab2d.RUNNING:
            break
    return {"build": building, "frame": np.mean(times[len(times) // 5 :])}  # Once the JIT is warm.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substrate")
    print(json.dumps(measure(parser.parse_args().substrate)))
