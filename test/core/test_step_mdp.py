"""The quick step_mdp gives what TorchRL's own does."""

import pytest
import torch
from tensordict import lazy_stack
from torchrl.envs import MarlGroupMapType

from torchrl_envs_ext import MeltingpotEnv, testing


@pytest.mark.oldest
@pytest.mark.parametrize(
    "arguments",
    [{}, {"group_map": MarlGroupMapType.ONE_GROUP_PER_AGENT, "truncate": True, "events": True}],
)
def test_it_equals_the_general_code(arguments, closing):
    env = closing(MeltingpotEnv("coins", seed=0, num_envs=2, num_workers=0, **arguments))
    group = next(iter(env.group_map))
    data = env.rand_step(env.reset())
    data[group, "logits"] = torch.rand(*data[group].shape, 7)
    data[group, "reward"] = data["next", group, "reward"]
    data["collector", "ids"] = torch.arange(2)
    data["_reset"] = data["done"]
    data["next", "unknown"] = torch.ones(2)
    carry = env._step_mdp
    variants = [data, data.exclude((group, "observation")), lazy_stack(data.unbind(0))]
    for variant in [*variants, data.clone().refine_names("env")]:
        quick, general = carry(variant), carry.general(variant)
        testing.assert_same(quick, general)
        assert quick.names == general.names and quick[group].shape == general[group].shape
    carry(data)["collector", "more"] = torch.ones(2)
    assert "more" not in data["collector"]
