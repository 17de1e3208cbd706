"""`optimizer="soap"`."""

import pytest
import torch
from pieces import Predicting, Torso
from training_runs import KITCHEN, QUIET, SMALL, TWO_ROLES, bare_trainer, outcome

from torchrl_envs_ext import train
from torchrl_envs_ext.training.soap import Soap

pytestmark = pytest.mark.usefixtures("no_plots")


def descend(make, loss, shape, steps):
    weight = torch.zeros(shape, requires_grad=True)
    optimizer = make(weight)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(weight).backward()
        optimizer.step()
    return weight.detach()


def adam(weight):
    return torch.optim.Adam([weight], 0.01, betas=(0.9, 0.99), eps=1e-7)


@pytest.mark.parametrize("shape", [(5,), (1, 5), (513, 513)], ids=str)
def test_it_is_adam_where_it_has_no_basis(shape):
    goal = 2 + torch.rand(shape, generator=torch.manual_seed(0))
    moved = [
        descend(make, lambda weight: (weight - goal).square().sum(), shape, 20)
        for make in (adam, lambda weight: Soap([weight], 0.01, {}))
    ]
    torch.testing.assert_close(*moved)


@pytest.mark.parametrize("axes", [(4, 12), (4, 3, 4)], ids=str)
def test_it_learns_from_inputs_that_are_nearly_alike_where_adam_stalls(axes):
    torch.manual_seed(0)
    inputs, goal = torch.randn(64, 1) + 0.03 * torch.randn(64, 12), torch.randn(4, 12)

    def loss(weight):
        return (inputs @ (weight - goal).T).square().mean()

    ours = descend(lambda weight: Soap([weight], 0.01, {weight: axes}), loss, (4, 12), 400)
    assert loss(ours) < 0.3 * loss(descend(adam, loss, (4, 12), 400))


@pytest.mark.parametrize("observations", ["tiles", "rgb"])
def test_a_views_cells_and_their_features_are_axes_of_their_own(closing, observations):
    options = {"optimizer": "soap", "observations": observations, "cell_features": 3, **SMALL}
    trainer = bare_trainer(closing, KITCHEN, options)
    trainer.advance()
    state = trainer.state_dict()["optimizer"]["state"].values()
    axes = (8, 25, 3) if observations == "tiles" else (8, 3, 25)
    assert [each["mean"].shape for each in state if each["mean"].ndim == 3] == [axes]


@pytest.mark.oldest
@pytest.mark.parametrize("code", [{}, {"network": Torso, "algorithm": Predicting}], ids=len)
def test_a_resumed_run_is_one_that_never_stopped(tmp_path, code):
    options = {"optimizer": "soap", "lstm": True, **code, **SMALL, **QUIET}
    whole = train(TWO_ROLES, tmp_path / "whole", frames=120, **options)
    train(TWO_ROLES, tmp_path, frames=48, **options)
    parts = train(out=tmp_path, resume=True, frames=120, **code, **QUIET)
    assert outcome(parts) == outcome(whole)
