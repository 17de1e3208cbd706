"""Rows that must not share seeds, and threads that share an env."""

import threading
from concurrent import futures

import pytest
from toy import Walk
from toy_env import WalkEnv, play

from torchrl_envs_ext import testing
from torchrl_envs_ext._compat import next_seed
from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.core.streams import seed_after, seed_chain


def test_seeds_follow_torchrls_chain_up_to_its_first_repeat_and_never_repeat():
    chain = {5: None}
    while (seed := next_seed(next(reversed(chain)))) not in chain:
        chain[seed] = None
    seeds = seed_chain(5, len(chain) + 100)
    assert seeds[: len(chain)] == list(chain) and len(set(seeds)) == len(seeds)
    assert seed_after(list(chain)) == seeds[len(chain)]


def test_calls_from_two_threads_take_turns(closing):
    env, alone = (closing(WalkEnv(seed=0, num_workers=workers, num_envs=1)) for workers in (1, 0))
    data, stop = env.reset(), threading.Event()

    def ask():
        while not stop.wait(0.0005):
            assert "toy" in env._call("modules")[0]

    with futures.ThreadPoolExecutor() as threads:
        asking = threads.submit(ask)
        try:
            testing.assert_same(play(env, data, 200), play(alone, alone.reset(), 200))
        finally:
            stop.set()
        asking.result()


def test_an_env_that_cannot_resume_says_so(closing, recwarn):
    env = closing(SimulatorEnv(Walk))
    assert not env.state_dict() and not recwarn
    env.reset()
    with pytest.warns(RuntimeWarning, match="cannot resume"):
        env.state_dict()
