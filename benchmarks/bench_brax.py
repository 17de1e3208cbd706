"""Measures BraxEnv beside raw jitted Brax and TorchRL's BraxEnv, taking turns.

Most of the run is compiling, which is not timed. Each contender steps on random actions
drawn beforehand, restarts ended episodes in its own way, and waits for each step's result.
"""

import argparse
import itertools
import os
import statistics
import time
from importlib import metadata

import jax
import torch
from brax import envs
from torchrl.envs import BraxWrapper as TorchRLBraxWrapper

from torchrl_envs_ext import BraxEnv

RAW, INCUMBENT = "raw jitted Brax", "TorchRL's wrapper, cache clearing off"


def random_actions(size, width):
    return torch.rand(64, size, width, generator=torch.Generator().manual_seed(0)) * 2 - 1


def raw_steps(name, backend, size):
    env = envs.create(name, backend=backend, batch_size=size)
    state, step = jax.jit(env.reset)(jax.random.PRNGKey(0)), jax.jit(env.step)
    actions = [jax.numpy.asarray(a.numpy()) for a in random_actions(size, env.action_size)]
    for action in itertools.cycle(actions):
        state = step(state, action)
        yield state.obs.block_until_ready()


def torchrl_steps(env):
    env.set_seed(0)
    data = env.reset()
    for action in itertools.cycle(random_actions(*env.action_spec.shape)):
        _, data = env.step_and_maybe_reset(data.set("action", action))
        yield data


def calls_per_second(steps, seconds, clock):
    start, calls = clock(), 0
    while (elapsed := clock() - start) < seconds:
        next(steps)
        calls += 1
    return calls / elapsed


def compare(args, size, peer, peer_steps):
    contenders = {peer: peer_steps}
    for mode in ("normal", "fast"):
        env = BraxEnv(args.name, backend=args.backend, num_envs=size, autoreset=mode)
        contenders[f'BraxEnv, autoreset="{mode}"'] = torchrl_steps(env)
    for steps in contenders.values():
        for _ in range(30):
            next(steps)
    clock = time.process_time if args.cpu_time else time.perf_counter
    rates = {label: [] for label in contenders}
    for _ in range(args.rounds):
        for label, steps in contenders.items():
            rates[label].append(size * calls_per_second(steps, args.seconds, clock))
    for label, values in rates.items():
        rate = statistics.median(values)
        ratio = rate / statistics.median(rates[peer])
        print(f"| {size} | {label} | {rate:,.0f} | {ratio:.2f}x |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default="ant")
    parser.add_argument("--backend", default="spring")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="a turn's length")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    torch.set_num_threads(1)
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("brax", "jax", "torchrl"))
    machine = f"{jax.default_backend()}, {os.cpu_count()} cores"
    print(f"{args.name} ({args.backend}) on {machine}; {versions}; median of {args.rounds}\n")
    second = "CPU-second" if args.cpu_time else "second"
    print(f"| Envs | Contender | Env steps a {second} | Ratio |\n| ---: | --- | ---: | ---: |")
    compare(args, 256, RAW, raw_steps(args.name, args.backend, 256))
    # TorchRL's BraxEnv is this wrapper round the default backend, and takes no other.
    bare = envs.get_environment(args.name, backend=args.backend)
    incumbent = TorchRLBraxWrapper(bare, batch_size=[16], cache_clear_frequency=False)
    compare(args, 16, INCUMBENT, torchrl_steps(incumbent))


if __name__ == "__main__":
    main()
