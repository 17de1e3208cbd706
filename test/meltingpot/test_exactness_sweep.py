"""All 49 substrates against the reference: whole episodes, and on across a reset."""

import pytest
from playing import compare

from torchrl_envs_ext.meltingpot import catalogue

pytestmark = pytest.mark.sweep


@pytest.mark.parametrize("name", catalogue.substrates())
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_whole_episodes_equal_the_reference(name, seed):
    compare(name, seed, [None, 50])
