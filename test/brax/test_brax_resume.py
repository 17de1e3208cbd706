import functools
import pickle

import pytest
import torch
from paths import FIXTURES
from resuming import assert_collector_goes_on, assert_go_on_alike, played, through_a_file
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import EnvCreator, RewardSum, TransformedEnv

from torchrl_envs_ext import (
    BraxEnv,
    BraxWrapper,
)
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.testing import assert_same

Tank = pytest.importorskip("brax_envs").Tank

pytestmark = pytest.mark.filterwarnings("ignore:Brax System")
tank = functools.partial(
    BraxEnv, "tank", num_envs=2, episode_length=4, action_bounds=(0, 3), discount=0.99
)


@pytest.mark.parametrize("steps", [1, 4, 6])
@pytest.mark.parametrize("mode", ["normal", "fast", "envpool", "disabled"])
def test_a_restored_env_goes_on_alike(mode, steps):
    first, second = played(tank(autoreset=mode, seed=2**70), steps), tank(autoreset=mode)
    if steps == 6:
        played(second)
    second.load_state_dict(through_a_file(first.state_dict()))
    assert pickle.loads(pickle.dumps(second)).seeds == first.seeds
    assert_go_on_alike(first, second)


def test_physics_goes_on_alike():
    make = functools.partial(BraxEnv, "inverted_pendulum", backend="spring", num_envs=2)
    first, second = played(make(seed=0)), make()
    second.load_state_dict(through_a_file(first.state_dict()))
    assert_go_on_alike(first, second)


def test_rows_that_were_not_reset():
    first, second = tank(seed=3), played(tank())
    second.load_state_dict(first.state_dict())
    with pytest.raises(RuntimeError, match="Call reset"):
        second.observe()
    assert_same(second.reset(), tank(seed=3).reset())
    first.reset(TensorDict({"_reset": torch.tensor([[True], [False]])}, [2]))
    second.load_state_dict(first.state_dict())
    with pytest.raises(RuntimeError, match=r"Row 1 .* not been reset"):
        second.rand_step()
    assert_same(first.reset(), second.reset())


def test_a_state_goes_from_a_multi_process_collector_to_a_differentiable_wrapper():
    first = played(tank(seed=0))
    second = BraxWrapper(Tank(), num_envs=2, episode_length=4, discount=0.99, requires_grad=True)
    second.load_state_dict(TensorDict(first.state_dict()).clone().to_dict())
    assert_same(first.observe(), second.observe().exclude("state"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: {**state, "version": 3}, "format version 3"),
        (lambda state: {**state, "physics": state["physics"].flip(0)}, "checksum does not match"),
        (lambda state: {**state, "physics": None}, "'physics' is missing"),
        (lambda _: tank(leak=0.25).state_dict(), r"Tank\.leak is '0\.25' in the state"),
        (lambda _: tank(autoreset="fast").state_dict(), "autoreset is 'fast'"),
        (lambda _: tank(num_envs=None).state_dict(), r"batch_size is \[\]"),
        (lambda _: BraxEnv("fuse", num_envs=2).state_dict(), "env is 'Fuse'"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(damage, message):
    env, twin = played(tank(seed=0)), played(tank(seed=0))
    with pytest.raises(ValueError, match=message):
        env.load_state_dict(damage(played(tank(seed=5)).state_dict()))
    assert_go_on_alike(env, twin)


def test_empty_states_and_holders_carry_no_episode():
    creator = EnvCreator(tank)
    assert creator().seeds != creator().seeds
    env, twin = played(tank(seed=0)), played(tank(seed=0))
    assert not torch.nn.ModuleDict({"env": env}).state_dict()
    env.load_state_dict({})
    assert_go_on_alike(env, twin)


@pytest.mark.oldest
def test_a_collector_goes_on_exactly():
    def build(seed):
        env = TransformedEnv(tank(seed=seed), RewardSum())
        return Collector(env, frames_per_batch=10, total_frames=30)

    assert_collector_goes_on(build)


def test_the_replay_command_says_what_a_state_is_for(tmp_path, capsys):
    torch.save(played(tank()).state_dict(), tmp_path / "state.pt")
    assert main(["replay", str(tmp_path / "state.pt")]) == 2
    assert "env.load_state_dict(state)" in capsys.readouterr().err


def test_opens_version_1():
    """The state is of seed 7, after three steps that pushed row 0 alone."""
    env = BraxEnv("fast", num_envs=2)
    env.load_state_dict(torch.load(FIXTURES / "brax_state_v1.pt", weights_only=True))
    assert env.seeds[0] == 7
    after = env.step(env.observe().set("action", torch.ones(2, 1)))["next"]
    assert after["observation"][:, 1].tolist() == pytest.approx([0.08, 0.02])
