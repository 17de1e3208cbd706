import networkx
import numpy as np
import pytest

from torchrl_envs_ext import MeltingpotScenarioEnv, cross_play, evaluate
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.bots import walking

QUIET = {"num_workers": 0, "progress": False}
RETURN = "focal_per_capita_return"
PRISONERS = "prisoners_dilemma_in_the_matrix__repeated"


def test_first_steps_start_shortest_paths():
    draws = np.random.default_rng(0)
    goals, passable = draws.random((2, 60, 5, 7)) < np.array([0.06, 0.75])[:, None, None, None]
    places = draws.integers((5, 7), size=(60, 2))
    steps = walking.first_steps(goals, passable, places)
    for own, goal, free, (row, column) in zip(steps, goals, passable, places, strict=True):
        grid = networkx.grid_2d_graph(5, 7).subgraph(map(tuple, np.argwhere(free)))
        ends = {cell for cell in grid if goal[cell]}
        lengths = networkx.multi_source_dijkstra_path_length(grid, ends) if ends else {}
        sides = (row - 1, column), (row, column + 1), (row + 1, column), (row, column - 1)
        beside = np.array([lengths.get(side, 99) for side in sides])
        assert own.tolist() == ((beside == beside.min()) & (beside < 99)).tolist()
    assert 20 < steps.any(1).sum() < 60


def test_a_wall_stops_a_line_of_fire():
    row = np.array(list("....T.W."))[None, None]
    north, east, _, west = walking.lines_of_fire(row == "T", row == "W", 3)[:, 0, 0]
    assert (north.sum(), np.flatnonzero(east).tolist(), np.flatnonzero(west).tolist()) == (
        0,
        [1, 2, 3],
        [5, 6],
    )


def test_greedy_players_strip_the_orchard_and_sustainable_ones_do_not():
    def returns(name, steps):
        return evaluate(
            f"scripted:{name}", "commons_harvest__open", episodes=2, max_steps=steps, **QUIET
        ).episodes[RETURN]

    assert returns("greedy", 100).equals(greedy := returns("greedy", 300))
    assert greedy.min() >= 64 / 7 and returns("sustainable", 300).min() > 2 * greedy.max()


def test_cleaners_feed_the_free_riders():
    sides = ["scripted:cleaner", "scripted:free_rider"]
    result = cross_play(sides, "clean_up", episodes=1, max_steps=250, **QUIET)
    (all_clean, exploited), (exploiting, none_clean) = result.matrix().to_numpy()
    assert none_clean == 0 < 10 < min(all_clean, exploited) and exploiting > all_clean


def test_tit_for_tat_cooperates_first_and_then_answers_in_kind():
    sides = [f"scripted:{name}" for name in ("pure_0", "pure_1", "tit_for_tat")]
    matrix = cross_play(sides, PRISONERS, episodes=2, max_steps=300, **QUIET).matrix().to_numpy()
    (reward, sucker, _), (temptation, punishment, once_tempted), (kind, wary, mutual) = matrix
    assert temptation > reward > punishment > sucker > 0
    assert kind == mutual == reward and wary > 1.5 * sucker and once_tempted < temptation / 2


def test_rock_paper_and_scissors_beat_each_other_in_turn():
    sides = [f"scripted:pure_{k}" for k in range(3)]
    result = cross_play(
        sides, "running_with_scissors_in_the_matrix__repeated", episodes=1, max_steps=150, **QUIET
    )
    matrix = result.matrix().to_numpy()
    assert all(matrix[(k + 1) % 3, k] > 2 > -2 > matrix[k, (k + 1) % 3] for k in range(3))


@pytest.mark.parametrize(
    ("name", "substrate"), [("cleaner", "clean_up"), ("tit_for_tat", PRISONERS)]
)
def test_an_episode_depends_on_neither_the_engine_nor_the_batch(closing, name, substrate):
    players = len(catalogue.get_config(substrate).default_player_roles)
    game = {"is_focal": [True] + [False] * (players - 1), "background": f"scripted:{name}"}
    batch = closing(MeltingpotScenarioEnv(substrate, num_envs=3, seed=0, **game))
    alone = closing(MeltingpotScenarioEnv(substrate, engine="lua", seed=batch.seeds[1], **game))
    for env in batch, alone:
        env.rollout(60, lambda td, env=env: td.update(env.full_action_spec.zero()))
    assert batch.render()[1].equal(alone.render())
    saved, picture = batch.state_dict(), batch.render()
    batch.reset()
    batch.load_state_dict(saved)
    assert batch.render().equal(picture)


@pytest.mark.parametrize(
    ("name", "substrate", "words"),
    [
        ("scripted:gredy", "coins", "Did you mean 'scripted:greedy'"),
        ("greedy", "coins", "'scripted:greedy'"),
        ("scripted:greedy", "coins", "no scripted players"),
        ("scripted:greedy", "clean_up", "has scripted:cleaner, scripted:free_rider"),
        ("scripted:pure_2", PRISONERS, "has 2 resources"),
    ],
)
def test_refusals(name, substrate, words):
    with pytest.raises(ValueError, match=words):
        evaluate(name, substrate, episodes=1, **QUIET)


def test_missing_actions_are_named():
    config = catalogue.get_config("clean_up").unlock()
    config.action_set = config.action_set[:-1]
    with pytest.raises(ValueError, match="needs the actions FIRE_CLEAN"):
        evaluate("scripted:cleaner", config, episodes=1, **QUIET)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "substrate",
    [
        s
        for s in catalogue.substrates()
        if "matrix" in s or ("harvest__" in s and "allelo" not in s)
    ],
)
def test_they_earn_something_on_every_substrate_of_their_levels(substrate):
    names = ("pure_0", "pure_1") if "matrix" in substrate else ("greedy", "sustainable")
    result = cross_play(
        [f"scripted:{n}" for n in names], substrate, episodes=2, max_steps=250, **QUIET
    )
    assert result.episodes["return"].abs().max() > 0.3
