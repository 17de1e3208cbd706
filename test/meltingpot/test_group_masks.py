"""Reset masks under a group's key, and what else users reach for."""

import numpy as np
import pytest
import torch
from torchrl.envs import StepCounter

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.core import streams

pytestmark = pytest.mark.oldest


def under_way(env):
    return env.step_mdp(env.rollout(4)[:, -1])


def by_player(*rows):
    return torch.tensor(rows).view(3, -1, 1).expand(3, 2, 1)


@pytest.mark.parametrize(("group_done", "wrapped"), [(True, False), (True, True), (False, False)])
def test_a_groups_mask_restarts_only_its_rows(group_done, wrapped):
    env = MeltingpotEnv("coins", num_envs=3, group_done=group_done, seed=0)
    env = env.append_transform(StepCounter()) if wrapped else env
    data = under_way(env)
    before = data.clone()
    data = env.reset(data.set(("agents", "_reset"), by_player(True, False, False)))
    assert env.num_cycles == [0, 4, 4]
    assert data["RGB"][1:].equal(before["RGB"][1:])
    assert not {"_reset", ("agents", "_reset")} & {*data.keys(True)}
    if wrapped:
        assert data["step_count"].flatten().tolist() == [0, 4, 4]


def test_masks_that_disagree_are_refused():
    env = MeltingpotEnv("coins", num_envs=3, group_done=True, seed=0)
    data = under_way(env)
    data["agents", "_reset"] = by_player([False, False], [True, False], [False, False])
    with pytest.raises(ValueError, match="some of those in row 1"):
        env.reset(data)
    data["agents", "_reset"] = by_player(False, True, False)
    with pytest.raises(ValueError, match="the root's leaves out"):
        env.reset(data.set("_reset", torch.tensor([[True], [False], [False]])))
    assert env.num_cycles == [4, 4, 4]


def test_players_are_counted_and_rendered_in_each_mode():
    env = MeltingpotEnv("coins", num_envs=np.int8(2), seed=np.uint64(0))
    env.rollout(np.int64(2))
    assert env.n_agents == 2
    assert env.render(mode="rgb_array").equal(env.render())
    assert all("\N{UPPER HALF BLOCK}" in text for text in env.render(np.int32(1), mode="ansi"))
    pygame = pytest.importorskip("pygame")
    assert env.render(mode="human") is None
    shown = pygame.surfarray.array3d(pygame.display.get_surface())
    assert shown[0, 0].tolist() == env.render()[0, 0, 0].tolist()
    with pytest.raises(ValueError, match="Unknown mode 'rgb'"):
        env.render(mode="rgb")
    env.close()
    assert pygame.display.get_surface() is None


def test_a_batch_that_cannot_fit_is_refused_before_its_rows_are_seeded(monkeypatch):
    monkeypatch.setattr(streams, "seed_chain", None)
    with pytest.raises(MemoryError, match="1,000,000 envs"):
        MeltingpotEnv("commons_harvest__open", num_envs=1_000_000)
