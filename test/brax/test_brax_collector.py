import pytest
from collecting import assert_collects_alike

from torchrl_envs_ext import BraxEnv


@pytest.mark.oldest
@pytest.mark.parametrize("mode", ["normal", "envpool"])
def test_our_collector_gives_torchrl_s_batches(mode):
    assert_collects_alike(lambda: BraxEnv("fuse", num_envs=2, seed=0, autoreset=mode))
