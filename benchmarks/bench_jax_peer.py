"""Times SocialJax's Clean Up or Harvest beside our engine, on the same CPU cores.

SocialJax is another game: a JAX rewrite with its own rules, whose players see one-hot cells.
It is made for GPUs, and this says nothing of its speed there. It is not on PyPI:

    pip install ".[gymnasium]" jax flax chex
    git clone https://github.com/cooperativex/SocialJax build/SocialJax
    git -C build/SocialJax checkout 9df972d
    PYTHONPATH=build/SocialJax python benchmarks/bench_jax_peer.py

Both sides draw random actions, and compute every player's observation in every step. SocialJax is
jitted, vmapped and scanned, and its compilation is not timed. Each batch size is tried alone and
once on every core, and the best time counts. Ours is `gymnasium_vector_env` in a Python loop, for
a reset and 1,000 steps.
"""

import argparse
import contextlib
import importlib.util
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from timing import EPISODE, seconds_each, table

from torchrl_envs_ext import gymnasium_vector_env
from torchrl_envs_ext.pool.cores import usable_cores

PEERS = {"clean_up": "clean_up", "commons_harvest__open": "harvest_common_open"}
OURS = {"tiles": 256, "rgb": 64}
SCANNED = 1024  # Env-steps in one call, at least.
ROUNDS = 2


def peer_play(env, games):
    """Returns a compiled function that plays some steps of a batch, and the env-steps in it."""
    import jax

    def one_step(carry, key):
        choosing, playing = jax.random.split(key)
        actions = jax.random.randint(choosing, (games, env.num_agents), 0, env.num_actions)
        # `step_env` starts the next episode itself. `step` would compute another reset on top.
        keys = jax.random.split(playing, games)
        return jax.vmap(env.step_env)(keys, carry[1], actions)[:3], None

    def play(carry, key):
        # Observations and rewards are carried and returned, so XLA cannot leave them out.
        return jax.lax.scan(one_step, carry, jax.random.split(key, steps))[0]

    key, steps = jax.random.key(0), max(SCANNED // games, 4)
    observations, state = env.reset(key)
    one = observations, state, np.zeros(env.num_agents, np.float32)
    first = jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], games, 0), one)
    compiled, first = jax.jit(play).lower(first, key).compile(), jax.device_put(first)
    return lambda _: jax.block_until_ready(compiled(first, key)), steps * games


def peer_times(name, sizes, cores):
    """Returns the seconds of an env-step, by the number of batches at once and their size."""
    import jax
    import socialjax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Each thread runs its own call.
    env, times = socialjax.make(PEERS[name]), {}
    with ThreadPoolExecutor(cores) as threads:
        for games in sizes:
            play, steps = peer_play(env, games)
            for batches in sorted({1, cores}):

                def together(play=play, batches=batches):
                    list(threads.map(play, range(batches)))

                best = min(seconds_each(together, 1) for _ in range(ROUNDS))
                times[batches, games] = best / steps / batches
    return times


def our_time(name, games, observations):
    draws = np.random.default_rng(0)
    envs = gymnasium_vector_env(name, games, seed=0, observations=observations)

    def play():
        envs.reset()
        for _ in range(EPISODE):
            envs.step(draws.integers(envs.single_action_space.n, size=envs.num_envs))

    with contextlib.closing(envs):
        return min(seconds_each(play, 1) for _ in range(ROUNDS)) / EPISODE / games


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("substrate", nargs="?", choices=PEERS, default="clean_up")
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 64, 512], help="the peer's")
    args = parser.parse_args()
    if importlib.util.find_spec("socialjax") is None:
        parser.error("SocialJax is not on PYTHONPATH. --help says how to install it.")
    start, name, cores = time.perf_counter(), args.substrate, usable_cores()
    peer = peer_times(name, args.sizes, cores)
    ours = {form: our_time(name, games, form) for form, games in OURS.items()}
    best = min(peer.values())
    print(f"{name} on {cores} CPU cores. SocialJax's is another game, with rules of its own.")
    with table("Simulator", "Games", "µs an env-step", "Against SocialJax's best") as row:
        for (batches, games), seconds in peer.items():
            row("SocialJax", f"{batches} x {games}", f"{seconds * 1e6:.1f}", "")
        for form, seconds in ours.items():
            row(f"Ours, {form}", OURS[form], f"{seconds * 1e6:.1f}", f"{best / seconds:.1f}x")
    if min(peer, key=peer.get)[1] in (min(args.sizes), max(args.sizes)):
        print("\nSocialJax's best size is at an end of --sizes. Try one beyond it.")
    print(f"\nThe run took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
