"""Transfers, and an env's outputs on a device."""

import io
import pickle

import cases
import numpy as np
import pytest
import second_device
import torch
from collecting import assert_collects_alike
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import check_env_specs
from toy_env import WalkEnv, act, play

from torchrl_envs_ext import MeltingpotEnv, collector_state_dict, load_collector_state_dict
from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.oldest
DEVICES = ["cpu", *second_device.DEVICES]


def awkward_arrays():
    return [
        np.array([True, False, True]),
        np.arange(6.0).reshape(2, 3).T,
        np.array(7, np.int64),
        np.zeros((0, 2), np.float32),
        np.arange(5, dtype=np.uint8)[::-1],
        np.array([1.5], np.float16),
        np.arange(6, dtype=np.int32).reshape(3, 2)[:1, 0],
    ]


def assert_equal_arrays(results, expected):
    for result, array in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, array, strict=True)


@pytest.mark.parametrize("device", DEVICES)
def test_upload_makes_independent_copies(device):
    arrays = awkward_arrays()
    tensors = transfer.upload(arrays, torch.device(device))
    for array in arrays:
        array[...] = 0
    assert {str(tensor.device) for tensor in tensors} == {device}
    assert_equal_arrays([tensor.cpu().numpy() for tensor in tensors], awkward_arrays())
    torch.save(tensors, io.BytesIO())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("download", [transfer.download, transfer.download_packed])
def test_download(device, download):
    tensors = [torch.tensor(array.copy(), device=device) for array in awkward_arrays()]
    grid = torch.arange(6.0, device=device, requires_grad=True).reshape(2, 3)
    tensors += [grid.T, grid[:1, 0], grid[0, :1].expand(2)]
    assert_equal_arrays(download(tensors), [tensor.numpy(force=True) for tensor in tensors])


def test_bfloat16_goes_both_ways(closing):
    assert transfer.download([torch.tensor([1.5], dtype=torch.bfloat16)])[0].tolist() == [1.5]
    env = closing(WalkEnv(float_dtype=torch.bfloat16))
    assert env.reset()["position"].dtype == torch.bfloat16
    check_env_specs(env)


def test_to_moves_specs_and_outputs_in_mid_episode(closing):
    env, twin = (closing(WalkEnv(seed=0, num_envs=2, num_workers=0)) for _ in range(2))
    env.reset(), twin.reset()
    assert env.to("meta") is env
    assert env.action_spec.device.type == "meta"
    assert {value.device.type for value in env.observe().values()} == {"meta"}
    assert closing(pickle.loads(pickle.dumps(env))).device.type == "meta"
    after = env.to("cpu").step(act(env, 1, 2))["next"]
    assert after.device.type == "cpu"
    assert_same(after, twin.step(act(twin, 1, 2))["next"])


@pytest.mark.parametrize("device", DEVICES)
def test_a_device_changes_no_value(closing, device):
    batch = {"seed": 0, "picture": 2**20, "num_envs": 2, "num_workers": 0}
    plain, built, moved = (closing(WalkEnv(device=d, **batch)) for d in (None, device, None))
    expected = play(plain, plain.reset(), 12)
    for env in (built, moved.to(device)):
        data = play(env, env.reset(), 12)
        assert {str(value.device) for value in data.values(True, True)} == {device}
        assert_same(data, expected)


@pytest.mark.parametrize("device", DEVICES)
def test_actions_come_from_any_device(closing, device):
    envs = [closing(WalkEnv(seed=0, device=d)) for d in ("cpu", device)]
    results = []
    for env, source in zip(envs, (device, "cpu"), strict=True):
        env.reset()
        results.append(env.step(TensorDict(action=torch.tensor([1, 2], device=source)))["next"])
    assert_same(*results)


@pytest.fixture
def uploads(monkeypatch):
    """Makes the CPU count as a remote device, and lists the bytes of each upload."""
    sizes, send = [], transfer.StagingBuffer.send

    def counting(staged):
        sizes.append(sum(array.nbytes for array in staged.arrays))
        return send(staged)

    monkeypatch.setattr(transfer, "is_remote", lambda device: device is not None)
    monkeypatch.setattr(transfer.StagingBuffer, "send", counting)
    return sizes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("coins", {"num_envs": 3}),
        ("clean_up", {"num_envs": 40, "num_threads": 2, "events": True}),
        ("collaborative_cooking__cramped", {"group_map": {"a": ["player_1"], "b": ["player_0"]}}),
        ("paintball__king_of_the_hill", {}),
    ],
)
def test_pixels_are_drawn_on_the_device_from_codes(closing, uploads, device, name, options):
    plain, remote = (
        closing(MeltingpotEnv(name, seed=0, max_steps=6, device=d, **options))
        for d in (None, device)
    )
    data, shown = plain.reset(), remote.reset()
    assert_same(shown, data)
    for _ in range(8):
        action = plain.full_action_spec.rand()
        step, data = plain.step_and_maybe_reset(data.update(action))
        remote_step, shown = remote.step_and_maybe_reset(shown.update(action))
        assert_same(remote_step, step)
    uploads.clear()
    remote.observe()
    (size,) = uploads
    assert size < data.bytes() / 30


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("observations", ["rgb", "tiles"])
def test_both_collectors_agree_on_a_device(uploads, device, observations):
    options = {"seed": 0, "max_steps": 5, "num_envs": 2, "observations": observations}
    assert_collects_alike(lambda: MeltingpotEnv("coins", device=device, **options))


@pytest.mark.cuda
def test_a_step_waits_for_the_gpu_only_to_read_the_actions(closing):
    env = closing(MeltingpotEnv("coins", seed=0, num_envs=2, device="cuda:0"))
    data = env.rand_action(env.reset())
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as caught:
            env.step_and_maybe_reset(data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing CUDA" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize("check", cases.QUICK_CHECKS)
def test_an_env_on_a_device_conforms(device, check):
    check(lambda **kwargs: WalkEnv(device=device, num_workers=0, **kwargs), 12)


@pytest.mark.parametrize("device", DEVICES)
def test_a_collector_on_a_device_resumes(closing, device):
    first, second = (
        Collector(closing(WalkEnv(device=device)), frames_per_batch=9) for _ in range(2)
    )
    first.next()
    state = collector_state_dict(first)
    expected = first.next().clone()
    load_collector_state_dict(second, state)
    assert_same(second.next(), expected)
