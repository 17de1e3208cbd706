"""Every env, both collectors, the transforms and snapshots, on a device that is not the CPU."""

import functools
import io

import pytest
import second_device
import torch
import torchrl.collectors
from collecting import assert_collects_alike
from dm_fakes import SeededAtReset
from driving_envs import CONTROLS, OldStyle
from tensordict.nn import TensorDictModule
from torchrl import envs

import torchrl_envs_ext as ext
from torchrl_envs_ext.testing import assert_same

ROWS = {"seed": 0, "num_envs": 2, "num_workers": 0}
SUITE = ext.BenchmarkSuite("grid", [{"start": 1}, {"start": 2}], [{"weather": 3}])
VIEW, TILES = (("agents", "observation", name) for name in ("RGB", "TILES"))
ACTION = "agents", "action"
kitchen = functools.partial(ext.MeltingpotEnv, "collaborative_cooking__cramped", max_steps=5)
ENVS = {
    "native": lambda **o: kitchen(events=True, group_done=True, **ROWS, **o),
    "tiles": lambda **o: kitchen(observations="tiles", categorical_actions=False, **ROWS, **o),
    "lua": lambda **o: kitchen(engine="lua", **ROWS, **o),
    "workers": lambda **o: kitchen(seed=0, num_envs=2, num_workers=1, **o),
    "scenario": lambda **o: ext.MeltingpotScenarioEnv(
        "collaborative_cooking__cramped_2", max_steps=5, **ROWS, **o
    ),
    "dm_env": lambda **o: ext.DMEnv(SeededAtReset, **ROWS, **o),
    "crafter": lambda **o: ext.CrafterEnv(area=(16, 16), length=5, goals="oracle", **ROWS, **o),
    "driving": lambda **o: ext.DriveEnv(OldStyle, action_space=CONTROLS, **ROWS, **o),
    "benchmark": lambda **o: ext.BenchmarkEnvWrapper(ENVS["driving"](**o), SUITE, "order", seed=0),
    "brax": lambda **o: ext.BraxEnv("fast", episode_length=5, seed=0, num_envs=2, **o),
    "metadrive": lambda **o: ext.MetaDriveEnv(seed=0, max_steps=5, **o),
}


def same_everywhere(env):
    torch.manual_seed(0)
    actions = env.full_action_spec.to("cpu").rand()
    return lambda data: data.update(actions.to(env.device or "cpu"))


def on_host(data):
    return data.to("cpu").clear_device_()


def collected(kind, env, **options):
    frames = 7 * env.batch_size.numel()
    options |= {"frames_per_batch": frames, "total_frames": frames, "trust_policy": True}
    collector = kind(env, same_everywhere(env), **options)
    try:
        return collector.next()
    finally:
        collector.shutdown()


@pytest.mark.parametrize("name", ENVS)
def test_an_env_gives_the_cpus_values_in_both_collectors(device, name):
    expected = collected(ext.Collector, ENVS[name]())
    for kind in ext.Collector, torchrl.collectors.Collector:
        batch = collected(kind, ENVS[name](device=device))
        assert {str(value.device) for value in batch["next"].values(True, True)} == {device}
        assert_same(on_host(batch), expected)


@pytest.mark.parametrize("option", ["device", "env_device", "policy_device", "storing_device"])
def test_the_collectors_agree_wherever_each_part_is(device, option):
    def policy(env):
        return TensorDictModule(lambda view: view.sum((-1, -2, -3)) % 7, [VIEW], [ACTION])

    assert_collects_alike(lambda: kitchen(**ROWS), policy, batches=2, **{option: device})


TRANSFORMS = {
    "none": envs.Compose,
    "pictures": lambda: envs.Compose(ext.RenderTiles(), ext.ToImage()),
    "frames": lambda: envs.Compose(envs.CatFrames(2, -1, [TILES]), envs.InitTracker()),
    "inequity": lambda: envs.Compose(ext.InequityAversion(), envs.RewardSum(), envs.StepCounter()),
    "orientation": ext.SocialValueOrientation,
    "shared": ext.SharedReward,
}


def transformed(name, **options):
    env = kitchen(observations="tiles", **ROWS, **options)
    return env if name == "none" else env.append_transform(TRANSFORMS[name]())


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_give_the_cpus_values(device, name):
    expected = collected(ext.Collector, transformed(name))
    for kind in ext.Collector, torchrl.collectors.Collector:
        batch = on_host(collected(kind, transformed(name, device=device)))
        torch.testing.assert_close(batch.to_dict(), expected.to_dict())


@pytest.mark.parametrize("device", [second_device.SECOND])
@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_between_episode_ends_only_the_actions_are_read_back(device, name, told):
    env = transformed(name, device=device, max_steps=None)
    collector = ext.Collector(env, frames_per_batch=20, **({"device": device} if told else {}))
    collector.next()
    with second_device.counting() as traffic:
        collector.next()
    assert (traffic["download"], traffic["read"], traffic["synchronize"]) == (10, 0, 0)


@pytest.mark.parametrize("name", ["none", "frames"])
def test_a_snapshot_goes_from_one_device_to_another(device, name):
    here, there = transformed(name, device=device), transformed(name)
    there.reset()
    data = here.step_mdp(here.rollout(2)[:, -1])
    there.restore(here.snapshot())
    here.restore(there.snapshot(), rows=torch.tensor([True, True], device=device))
    data = here.rand_action(data)
    assert_same(on_host(here.step(data.clone())), there.step(on_host(data)))
    assert here.describe(0) == there.describe(0)
    assert here.render().equal(there.render())


@pytest.mark.parametrize("kind", [ext.Collector, torchrl.collectors.Collector])
def test_a_collector_resumes_with_the_devices_generator(device, kind):
    def policy(data):
        noise = torch.randint(7, (2, 2), device=device)
        return data.set(ACTION, (data[TILES].sum((-1, -2, -3)) + noise) % 7)

    first, second = (
        kind(transformed("frames", device=device), policy, frames_per_batch=6, trust_policy=True)
        for _ in range(2)
    )
    first.next()
    torch.save(ext.collector_state_dict(first), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=True)
    expected = first.next()
    ext.load_collector_state_dict(second, state)
    assert_same(second.next(), expected)


def test_social_measures_are_the_cpus(device):
    batches = [collected(ext.Collector, ENVS["native"](device=each)) for each in (None, device)]
    measures = [ext.social_measures(batch).to_dict() for batch in batches]
    torch.testing.assert_close(*measures, equal_nan=True)


def test_objects_are_read_and_edited_from_the_device(device, closing):
    there, here = (closing(kitchen(watch=["avatar"], device=d, **ROWS)) for d in (device, None))
    shown = []
    for env in there, here:
        env.reset()
        cooks = env.objects("avatar")
        assert cooks["position"].device.type == (env.device or torch.device("cpu")).type
        shown.append(on_host(env.move("avatar", cooks["position"], where=cooks["mask"])))
    assert_same(*shown)
