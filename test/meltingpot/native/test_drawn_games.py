"""Maps, parameters, players and actions that are drawn from a seed, on both engines."""

import random

import both_engines
import players
import pytest
import recordings
import variations
from cases import pick
from samples import LEVELS

from torchrl_envs_ext import MeltingpotEnv, testing
from torchrl_envs_ext.meltingpot import catalogue

SLOW_IN_LUA = {"chemistry__two_metabolic_cycles", "fruit_market__concentric_rivers"}


def compare_some(name, first_seed, wanted, frames):
    """Only a draw that plays to the end counts. Others must fail on both engines, or be refused."""
    for seed in range(first_seed, first_seed + 10 * wanted):
        config, roles = variations.draw(name, seed)
        try:
            MeltingpotEnv(config, roles=roles, seed=seed, engine="native").close()
        except ValueError as error:
            if "native engine cannot play" not in str(error):
                with pytest.raises(ValueError):
                    MeltingpotEnv(config, roles=roles, seed=seed, engine="lua")
            continue
        try:
            both_engines.compare(config, frames, seed=seed, roles=roles)
        except both_engines.BothRaised:
            continue
        wanted -= 1
        if not wanted:
            return
    pytest.fail("Too few of the draws are games that the native engine plays.")


@pytest.mark.parametrize("name", pick(LEVELS, {*LEVELS} - SLOW_IN_LUA))
def test_both_engines_play_a_drawn_game_alike(name):
    compare_some(name, 0, wanted=1, frames=120)


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalogue.substrates())
def test_both_engines_play_many_drawn_games_alike(name):
    compare_some(name, 100, wanted=6 if name in LEVELS else 2, frames=300)


@pytest.mark.parametrize("name", LEVELS)
def test_restoring_a_state_at_any_frame_changes_nothing(name):
    options = {"observations": "tiles", "events": True, "max_steps": 25}
    with (
        MeltingpotEnv(name, seed=1, **options) as env,
        MeltingpotEnv(name, seed=2, **options) as restored,
    ):
        policy, data = (
            players.policy("biased", env, random.Random(name).getrandbits(32)),
            env.reset(),
        )
        for _ in range(40):
            restored.load_state_dict(env.state_dict())
            if data["done"]:
                data, again = env.reset(), restored.reset()
            else:
                action = policy(env, data)
                again = recordings.step(restored, restored.observe(), action)
                data = recordings.step(env, data, action)
            testing.assert_same(again, data)
