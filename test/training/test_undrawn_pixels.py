"""A pixel run draws no pixels for pieces that say `reads_pixels = False`."""

import pytest
import torch
from pieces import Blind, Bonus, LastAction, Predicting, Torso
from torchrl.envs import Compose
from training_runs import GAME, HARVEST, QUIET, SMALL, outcome

from torchrl_envs_ext import PPO, evaluate, load_policy, train
from torchrl_envs_ext.training.arguments import Pieces

pytestmark = pytest.mark.usefixtures("no_plots")


def declared(piece, reads=False):
    return type(piece.__name__, (piece,), {"reads_pixels": reads})


def both():
    return Compose(declared(Bonus)(), declared(LastAction)())


@pytest.fixture
def run(tmp_path):
    folders = (tmp_path / str(number) for number in range(99))
    usual = {"frames": 48, "observations": "rgb", **GAME, **SMALL, **QUIET}
    return lambda **options: train(HARVEST, next(folders), **usual | options)


@pytest.mark.parametrize(
    ("options", "picture"),
    [
        ({}, "TILES"),
        ({"transform": both}, "TILES"),
        ({"transform": Bonus}, "RGB"),
        ({"transform": lambda: Compose(declared(Bonus)(), LastAction())}, "RGB"),
        ({"network": Torso}, "RGB"),
    ],
)
def test_pixels_are_drawn_unless_every_piece_does_without(run, options, picture):
    seen = set()

    class Watching(PPO):
        reads_pixels = False

        def advantage(self, batch):
            seen.update(batch["observation"].keys())
            return super().advantage(batch)

    run(algorithm=Watching, frames=24, **options)
    assert seen & {"RGB", "TILES"} == {picture}


@pytest.mark.oldest
@pytest.mark.parametrize("options", [{}, {"lstm": True, "downsample": 2}], ids=str)
def test_it_learns_the_pixel_policy_that_real_pixels_give(run, options):
    def undeclared():
        return Compose(Bonus(), LastAction())

    fast = run(transform=both, algorithm=declared(Predicting), **options)
    real = run(transform=undeclared, algorithm=Predicting, **options)
    assert fast.curve["reward_per_1000"].equals(real.curve["reward_per_1000"])
    policy = load_policy(fast.checkpoint)
    assert policy.network.config == real.policy.network.config
    torch.testing.assert_close(policy.state_dict(), real.policy.state_dict(), atol=1e-4, rtol=0)
    played = evaluate(policy, HARVEST, transform=both, episodes=2, max_steps=5, progress=False)
    assert len(played.episodes) == 2


@pytest.mark.parametrize(("before", "after"), [(False, False), (False, True), (True, False)])
def test_a_resumed_run_keeps_its_pictures(run, before, after):
    def code(reads):
        return {"transform": declared(LastAction, reads), "algorithm": declared(Predicting, reads)}

    whole, first = run(frames=96, **code(before)), run(**code(before))
    parts = train(out=first.checkpoint.parent, resume=True, frames=96, **code(after), **QUIET)
    assert outcome(parts) == outcome(whole)


def test_a_piece_that_says_so_wrongly_is_named(run):
    class Looking(PPO):
        reads_pixels = False

        def advantage(self, batch):
            return batch["observation", "RGB"].float().mean((-3, -2, -1))

    with pytest.raises(ValueError, match=r"algorithm Looking failed in `advantage`.*RGB"):
        run(algorithm=Looking)
    with pytest.raises(ValueError, match=r"Blind changes the pixels.*Remove its `reads_pixels`"):
        run(transform=declared(Blind))
    with pytest.raises(ValueError, match="reads_pixels must be True or False, got 'no'"):
        run(transform=declared(Bonus, "no"))


def test_asking_a_transform_leaves_the_seed_alone():
    def drawing():
        torch.rand(1)
        return Bonus()

    before = torch.get_rng_state()
    assert Pieces(drawing, None, None).read_pixels()
    assert torch.get_rng_state().equal(before)
