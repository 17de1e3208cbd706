"""A policy that meets another game than the one that it was trained on."""

import copy
import dataclasses
import functools

import pytest

from torchrl_envs_ext import (
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    PlayerNetwork,
    PlayerPolicy,
    cross_play,
    evaluate,
    schelling,
)
from torchrl_envs_ext.meltingpot.catalogue import get_config
from torchrl_envs_ext.meltingpot.scenarios.population import make_bots
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.policies.game import TrainedGame

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HARVEST, MATRIX = "commons_harvest__open", "prisoners_dilemma_in_the_matrix__arena"
BRIEFLY = {"episodes": 1, "max_steps": 1, "num_workers": 0, "progress": False}
blueprint = functools.cache(Blueprint)


def trained_on(game, observations="rgb", outputs=None, **recorded):
    with MeltingpotEnv(game, observations=observations) as env:
        network = PlayerNetwork(env, outputs, hidden=4)
    network.game = dataclasses.replace(network.game, **recorded)
    return PlayerPolicy(network)


def check(policy, game):
    game = blueprint(game) if isinstance(game, str) else Blueprint(game)
    make_bots(policy)["policy_0"].check_game(game, "native")


USES = {
    "evaluate": lambda policy, game: evaluate(policy, game, **BRIEFLY),
    "evaluate's background": lambda policy, game: evaluate(
        "random", f"{game}_0", background=policy, **BRIEFLY
    ),
    "cross_play": lambda policy, game: cross_play([policy, "random"], game, **BRIEFLY),
    "schelling": lambda policy, game: schelling(policy, "random", game, **BRIEFLY),
    "background": lambda policy, game: MeltingpotScenarioEnv(
        f"{game}_0", background=policy
    ).close(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_every_use_refuses_other_actions_and_warns_of_other_sprites(use):
    policy = trained_on(HARVEST, "tiles")
    with pytest.raises(ValueError, match=f"on {HARVEST}, .*FIRE_ZAP. It cannot play clean_up, "):
        use(policy, "clean_up")
    policy = trained_on("collaborative_cooking__cramped", "tiles")
    with pytest.warns(UserWarning, match="on collab.*cramped plays collab.*eight, .* no tile id"):
        use(policy, "collaborative_cooking__figure_eight")


@pytest.mark.parametrize("recorded", [{}, {"action_names": None}, {"substrate": None}], ids=str)
def test_as_many_actions_with_other_meanings_are_refused(recorded):
    policy = trained_on(HARVEST, **recorded)
    check(policy, HARVEST)
    with pytest.raises(ValueError, match=f"FIRE_ZAP. It cannot play {MATRIX}, .* INTERACT"):
        check(policy, MATRIX)


def test_a_policy_that_names_no_game_must_have_as_many_actions():
    policy = trained_on(HARVEST, **vars(TrainedGame()))
    check(policy, MATRIX)
    with pytest.raises(
        ValueError, match=r"does not name, with 8 actions\. It cannot play clean_up"
    ):
        check(policy, "clean_up")


def test_a_policy_may_leave_out_its_games_last_actions_but_add_none():
    check(trained_on(HARVEST, outputs=7), HARVEST)
    with pytest.raises(ValueError, match="with 9 actions"):
        check(trained_on(HARVEST, outputs=9), HARVEST)


def test_a_copy_of_a_config_has_the_same_actions_under_other_names():
    config = copy.deepcopy(get_config(HARVEST))
    assert Blueprint(config).action_names != blueprint(HARVEST).action_names
    check(trained_on(HARVEST), config)
    check(trained_on(config), HARVEST)


def test_a_pixel_policy_is_warned_of_other_sprites_only():
    policy = trained_on("collaborative_cooking__figure_eight")
    check(policy, "collaborative_cooking__cramped")
    with pytest.warns(UserWarning, match="figure_eight plays collab.*crowded, .* never seen them"):
        check(policy, "collaborative_cooking__crowded")


def test_observations_of_another_shape_are_named():
    policy = trained_on(MATRIX)
    with (
        pytest.warns(UserWarning, match="other sprites"),
        pytest.raises(ValueError, match=r"'policy_0' takes INVENTORY of shape \(2,\), got \(3,\)"),
    ):
        evaluate(policy, "running_with_scissors_in_the_matrix__arena", **BRIEFLY)
