"""Each conformance check passes on a sound env, and fails on one that is broken for it."""

import functools
import os

import pytest
import torch
from cases import ALL_CHECKS, QUICK_CHECKS
from toy_env import WalkEnv

from torchrl_envs_ext import testing


class WrongDtype(WalkEnv):
    def _emit(self, stepped, drawing=None):
        return (
            super()
            ._emit(stepped, drawing)
            .apply(lambda x: x.float() if x.is_floating_point() else x)
        )


class NeverBatched(WalkEnv):
    def __init__(self, num_envs=None, **kwargs):
        super().__init__(**kwargs)


class DeafToSetSeed(WalkEnv):
    def set_seed(self, seed=None, static_seed=False):
        return seed


class DeafToResetSeed(WalkEnv):
    def _reset(self, tensordict=None, seed=None):
        return super()._reset(tensordict)


class OneSeed(WalkEnv):
    def _restart_streams(self, seed, static):
        super()._restart_streams(7, static)


class SeededByProcess(WalkEnv):
    def __init__(self, seed, **kwargs):
        super().__init__(seed=seed + os.getpid(), **kwargs)


class Endless(WalkEnv):
    def __init__(self, **kwargs):
        super().__init__(length=10**6, **kwargs)


class DoneWithoutCause(WalkEnv):
    def _step(self, tensordict):
        return super()._step(tensordict).set("terminated", torch.tensor([False]))


class ResetsEveryRow(WalkEnv):
    def _reset_rows(self, rows, options):
        super()._reset_rows(range(2), options)


class ResetsNoRow(WalkEnv):
    def _reset_rows(self, rows, options):
        super()._reset_rows(rows if len(rows) == 2 else [], options)


class Aliased(WalkEnv):
    def _emit(self, stepped, drawing=None):
        data = super()._emit(stepped, drawing)
        kept = self.__dict__.setdefault("kept", data["position"])
        return data.set("position", kept.copy_(data["position"]))


class KeepsWorkers(WalkEnv):
    def __init__(self, **kwargs):
        super().__init__(**kwargs | {"num_workers": 1})

    def close(self, *, raise_if_closed=True):
        self.is_closed = True


class StepsWhenClosed(WalkEnv):
    def _ready(self, doing):
        pass

    def close(self, *, raise_if_closed=True):
        self.is_closed = True


class NeverClosed(WalkEnv):
    def close(self, *, raise_if_closed=True):
        pass


class NeverSkips(WalkEnv):
    def __init__(self, frame_skip=1, **kwargs):
        super().__init__(**kwargs)


class StepsEveryRow(WalkEnv):
    def _step_rows(self, rows, outs=()):
        super()._step_rows(range(2))


class CopiesForgetTheSeed(WalkEnv):
    def __reduce_ex__(self, protocol):
        return WalkEnv, ()


BROKEN = {
    NeverSkips: (testing.check_frame_skip, "not the sum"),
    StepsEveryRow: (testing.check_partial_steps, "the row that waited"),
    CopiesForgetTheSeed: (testing.check_copies, "its copy"),
    WrongDtype: (testing.check_specs, "(?i)dtype"),
    NeverBatched: (testing.check_specs, "batch_size"),
    DeafToSetSeed: (testing.check_seeds, "set_seed"),
    DeafToResetSeed: (testing.check_seeds, "reset"),
    OneSeed: (testing.check_seeds, "play the same"),
    SeededByProcess: (testing.check_seeds_across_processes, "Two processes"),
    Endless: (testing.check_episode_ends, "No episode ended"),
    DoneWithoutCause: (testing.check_episode_ends, "done is not"),
    ResetsEveryRow: (testing.check_partial_resets, "kept row"),
    ResetsNoRow: (testing.check_partial_resets, "as if it had not been"),
    Aliased: (testing.check_no_aliasing, "then and later"),
    KeepsWorkers: (testing.check_closing, "outlived"),
    StepsWhenClosed: (testing.check_closing, "closed env stepped"),
    NeverClosed: (testing.check_closing, "is_closed"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_env_fails_its_check(kind):
    check, message = BROKEN[kind]
    with pytest.raises(AssertionError, match=message):
        testing.check_env(functools.partial(kind, num_workers=0), 12, [check])


def test_every_check_is_shown_to_fail():
    assert {check for check, _ in BROKEN.values()} == {*ALL_CHECKS}


@pytest.mark.oldest
@pytest.mark.parametrize("check", QUICK_CHECKS)
def test_a_sound_env_passes(check):
    check(WalkEnv, 12)
