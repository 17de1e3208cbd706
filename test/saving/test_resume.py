"""Saving and restoring, on the toy simulator. test_resume_meltingpot.py has real games."""

import copy
import io
import pickle

import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import (
    CatFrames,
    Compose,
    EnvCreator,
    ParallelEnv,
    RewardSum,
    SerialEnv,
    StepCounter,
    TransformedEnv,
    VecNormV2,
)
from toy import RAISE
from toy_env import WalkEnv, act, mask, play, reset_rows

from torchrl_envs_ext import collector_state_dict, load_collector_state_dict
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.oldest


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def assert_go_on_alike(first, second):
    assert first.episode_seed == second.episode_seed
    assert_same(play(first, first.observe(), 20), play(second, second.observe(), 20))


def played(steps=11, **kwargs):
    env = WalkEnv(**kwargs)
    play(env, env.reset(), steps)
    return env


@pytest.mark.parametrize(
    ("saver", "loader"),
    [
        ({}, {}),
        ({"frame_skip": 2, "max_steps": 5}, {"frame_skip": 2, "max_steps": 5}),
        ({"num_envs": 3, "num_workers": 0}, {"num_envs": 3, "num_workers": 2}),
    ],
)
def test_a_restored_env_goes_on_alike(closing, saver, loader):
    first, second = closing(played(seed=2**70, **saver)), closing(played(3, **loader))
    second.load_state_dict(through_a_file(first.state_dict()))
    assert second.seeds == first.seeds
    assert closing(pickle.loads(pickle.dumps(second))).seeds == first.seeds
    first.load_state_dict(second.state_dict())  # A restored env can be saved in its turn.
    assert_go_on_alike(first, second)


def test_rows_that_are_done_unstarted_or_failed(closing):
    first, second = (
        closing(WalkEnv(length=2, faults=True, seed=seed, num_envs=4, num_workers=0))
        for seed in (0, 1)
    )
    second.reset()
    reset_rows(first, 1, 1, 1, 0)
    first.step(act(first, 1, 0, 0, 0, _step=mask(1, 0, 0, 0).flatten()))
    with pytest.raises(ZeroDivisionError):
        first.step(act(first, 1, 2, RAISE, 0, _step=mask(1, 1, 1, 0).flatten()))
    second.load_state_dict(first.state_dict())
    for row, reason in {0: "finished", 2: "not been reset", 3: "not been reset"}.items():
        with pytest.raises(RuntimeError, match=f"Row {row} .*{reason}"):
            second.step(act(second, 0, 0, 0, 0, _step=torch.arange(4) == row))
    for env in (first, second):
        reset_rows(env, 1, 0, 1, 1)
    assert_go_on_alike(first, second)


def test_a_new_seed_waits_for_the_next_reset_after_loading_too(closing):
    first, second = closing(played(seed=0)), closing(WalkEnv())
    first.set_seed(9)
    second.load_state_dict(first.state_dict())
    assert second.seeds == [9]
    assert_go_on_alike(first, second)


def test_reset_options_are_saved(closing):
    first, second = closing(WalkEnv(seed=0)), closing(WalkEnv())
    first.reset(start=100.0)
    second.load_state_dict(through_a_file(first.state_dict()))
    assert second.observe()["position"].min() > 90


def test_a_state_is_a_snapshot(closing):
    env = closing(played(seed=0))
    state = env.state_dict()
    expected = play(env, env.observe(), 9)
    env.load_state_dict(state)
    assert_same(expected, play(env, env.observe(), 9))


DAMAGE = {
    "format version 4": lambda state: {**state, "version": 4},
    "no 'version'": lambda state: {"weight": torch.zeros(1)},
    "not the state_dict": lambda state: None,
    "'rows' is missing": lambda state: {k: v for k, v in state.items() if k != "rows"},
    "'checksum' is missing": lambda state: {k: v for k, v in state.items() if k != "checksum"},
    "'actions' is missing or has the wrong type": lambda state: {**state, "actions": [1]},
    "wrong dtype": lambda state: {**state, "actions": state["actions"].bfloat16()},
    "checksum does not": lambda state: {**state, "actions": state["actions"][:-8]},
    "checksum does not match": lambda state: {**state, "rows": state["rows"].replace("5", "6")},
    "name is 'run' in the state, but 'walk'": lambda _: played(name="run").state_dict(),
    "frame_skip is 2": lambda _: played(frame_skip=2).state_dict(),
    "max_steps is 4": lambda _: played(max_steps=4).state_dict(),
    "num_envs is 1": lambda _: played(num_envs=1, num_workers=0).state_dict(),
    # These two show only while the actions are played.
    "after the episode's end": lambda _: played(20, length=30).state_dict(),
    "another ending": lambda _: played(8, length=9).state_dict(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_state_is_refused_and_changes_nothing(closing, message):
    env, twin = closing(played(seed=0, length=8)), closing(played(seed=0, length=8))
    with pytest.raises(ValueError, match=message):
        env.load_state_dict(DAMAGE[message](played(seed=5, length=8).state_dict()))
    assert_go_on_alike(env, twin)


def test_empty_states_change_nothing(closing):
    env, twin = closing(played(seed=0)), closing(played(seed=0))
    env.load_state_dict({})
    assert_go_on_alike(env, twin)


def test_env_creator_does_not_hand_on_its_shadow_envs_episode(closing):
    creator = EnvCreator(WalkEnv)
    first, second = closing(creator()), closing(creator())
    assert first.seeds != second.seeds
    assert first.episode_seed is None
    assert_same(closing(creator(seed=3)).reset(), closing(WalkEnv(seed=3)).reset())


def test_a_module_that_holds_an_env_saves_only_its_weights(closing):
    holder = torch.nn.ModuleDict({"env": closing(played()), "layer": torch.nn.Linear(1, 1)})
    assert list(holder.state_dict()) == ["layer.weight", "layer.bias"]
    holder.load_state_dict(holder.state_dict())


def test_a_state_survives_the_trip_out_of_a_multi_process_collector(closing):
    first, second = closing(played(seed=2**70)), closing(WalkEnv())
    second.load_state_dict(TensorDict(first.state_dict()).clone().to_dict())
    assert_go_on_alike(first, second)


def test_a_parallel_env_saves_its_envs(closing):
    env = closing(ParallelEnv(2, WalkEnv, mp_start_method="fork"))
    data = env.reset()
    state = through_a_file(env.state_dict())
    expected = play(env, data.clone(), 10)
    env.load_state_dict(state)
    assert_same(expected, play(env, data, 10))


def test_replay_yields_every_step(closing):
    first, second = (closing(WalkEnv(length=9, num_envs=2, num_workers=0)) for _ in range(2))
    with pytest.raises(ValueError, match="no episode to replay"):
        second.replay(first.state_dict())
    expected = [first.reset()]
    for stepping in ((1, 1), (1, 1), (0, 1)):
        action = act(first, 1, 2, _step=mask(*stepping).flatten())
        expected.append(first.step(action.update(first.observe()))["next"])
    for ours, theirs in zip(second.replay(first.state_dict()), expected, strict=True):
        assert_same(ours, theirs.exclude("_step"))
    first.load_state_dict(second.state_dict())
    assert_go_on_alike(first, second)


class Recurrent(torch.nn.Module):
    """Samples its actions, and carries a memory from step to step."""

    def __init__(self, width=3):
        super().__init__()
        self.layer = torch.nn.Linear(2, width)

    def forward(self, position, memory):
        logits = self.layer(position.float()) + (0 if memory is None else memory)
        action = torch.distributions.Categorical(logits=logits).sample((2,))
        return action.movedim(0, -1), logits.tanh()


def recurrent(width=3):
    return TensorDictModule(
        Recurrent(width), ["position", "memory"], ["action", ("next", "memory")]
    )


def stacked(env):
    frames = CatFrames(2, -1, in_keys=["position"], out_keys=["frames"])
    return TransformedEnv(env, Compose(StepCounter(4), RewardSum(), frames))


WRAPPERS = {
    "plain": lambda env: env,
    "transformed": stacked,
    "nested": lambda env: TransformedEnv(
        stacked(env), StepCounter(None, "cut", "n"), auto_unwrap=False
    ),
    "normalised": lambda env: TransformedEnv(env, VecNormV2(["position"], ["normal"])),
}


@pytest.mark.parametrize("batch", [{}, {"num_envs": 3, "num_workers": 0}])
@pytest.mark.parametrize("policy", [recurrent, lambda: None], ids=["recurrent", "random"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_collector_goes_on_exactly(closing, wrapper, policy, batch):
    def build(seed):
        torch.manual_seed(seed)
        env = WRAPPERS[wrapper](closing(WalkEnv(seed=seed, **batch)))
        return Collector(env, policy(), frames_per_batch=15, total_frames=60)

    first = build(0)
    batches = iter(first)
    next(batches), next(batches)
    state = collector_state_dict(first)
    expected = [data.clone() for data in batches]
    second = build(1)
    load_collector_state_dict(second, through_a_file(state))
    for ours, theirs in zip(second, expected, strict=True):
        assert_same(ours, theirs)


def test_a_refused_collector_state_changes_nothing(closing):
    def build(seed, width=3, wrap=stacked, **kwargs):
        torch.manual_seed(seed)
        env = wrap(closing(WalkEnv(seed=seed, **kwargs)))
        return Collector(env, recurrent(width), frames_per_batch=7)

    def state_of(collector):
        collector.next()
        return collector_state_dict(collector)

    good = state_of(build(1))
    refused = {
        "format version 9": {**good, "version": 9},
        "no 'version'": build(1).state_dict(),
        "it lacks": {**good["env"], "version": 2},
        "is empty": {**good, "env": {}},
        "name is 'run'": state_of(build(1, name="run")),
        "num_envs is 7": state_of(build(1, num_envs=7, num_workers=0)),
        "other transforms": state_of(build(1, wrap=lambda env: env)),
        "size mismatch": state_of(build(1, width=2)),
    }
    expected = copy.deepcopy(build(0).next())
    collector = build(0)
    for message, state in refused.items():
        with pytest.raises((ValueError, RuntimeError), match=message):
            load_collector_state_dict(collector, state)
    assert_same(collector.next(), expected)


def test_what_cannot_be_saved_says_so(closing):
    collector = Collector(closing(SerialEnv(2, WalkEnv)), frames_per_batch=2)
    with pytest.raises(TypeError, match=r"SerialEnv cannot be saved.*num_envs"):
        collector_state_dict(collector)
    with pytest.raises(TypeError, match="single-process Collector"):
        collector_state_dict(collector.env)
