"""The agents in the package."""

import statistics

import pytest
import torch
from training_runs import QUIET

from torchrl_envs_ext import MeltingpotScenarioEnv, cross_play, evaluate, load_policy, train
from torchrl_envs_ext.benchmarking.recipe import MINUTES, RECIPE
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.evaluation.selection import without_bots
from torchrl_envs_ext.evaluation.stored import RETURN
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.policies import pretrained
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS

pytestmark = pytest.mark.usefixtures("no_plots")
KITCHEN, MATRIX = "collaborative_cooking__cramped", "bach_or_stravinsky_in_the_matrix__repeated"
COOK, TWO_ROLES = f"pretrained:{KITCHEN}", f"pretrained:{MATRIX}"
TINY = {"num_envs": 2, "steps": 4, "frames": 8, **QUIET}


def members(policy):
    return list(policy.values()) if hasattr(policy, "places") else [policy]


def test_all_substrates_have_one_and_they_fit_in_25_mb():
    assert {*pretrained.names()} == {f"pretrained:{n}" for n in catalogue.substrates()}
    assert sum(path.stat().st_size for path in pretrained.FOLDER.iterdir()) < 25e6


@pytest.mark.parametrize("name", pretrained.names())
def test_each_records_the_one_recipe_and_its_scores(name):
    policy, substrate = load_policy(name), name.removeprefix("pretrained:")
    record = policy.training_state
    assert policy.game.substrate == substrate
    for member in members(policy):
        assert {"RGB"} <= {*member.network.observation_names} <= PERMITTED_OBSERVATIONS
    players, has_events = catalogue.describe(substrate)["players"], "factory" not in name
    given = RECIPE.for_game(players, has_events, {"minutes": MINUTES}, {})
    assert record["recipe"] == given and record["seed"] == 0 and record["frames"] > 0
    assert 60 * MINUTES <= record["seconds"] < 60 * MINUTES + 2
    scores = [
        (statistics.fmean(each["returns"]) - each["range"][0])
        / (each["range"][1] - each["range"][0])
        for each in record["scenarios"].values()
        if each["range"]
    ]
    assert record["score"] == (pytest.approx(statistics.fmean(scores)) if scores else None)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=pytest.mark.oldest if n in (COOK, TWO_ROLES) else pytest.mark.sweep)
        for n in pretrained.names()
    ],
)
def test_the_recorded_episodes_are_those_that_it_plays(name):
    record = load_policy(name).training_state
    absent = without_bots([*record["scenarios"]])
    playable = [(n, each["returns"]) for n, each in record["scenarios"].items() if n not in absent]
    for game, returns in (name.removeprefix("pretrained:"), record["self_play"]), *playable[-1:]:
        played = evaluate(name, game, episodes=2, seed=record["evaluation_seed"], progress=False)
        assert played.episodes[RETURN].tolist() == returns[:2]


def test_a_name_is_a_population_in_python():
    table = cross_play([COOK, "random"], KITCHEN, episodes=2, max_steps=200, progress=False)
    means = table.episodes.groupby(["policy", "partner"])["return"].mean()
    assert means[COOK, COOK] > 40 > means["random", "random"]
    with MeltingpotScenarioEnv(KITCHEN, background=COOK, is_focal=[True, False], seed=0) as env:
        assert env.rollout(200)["next", "agents", "reward"].sum() > 0


def test_training_starts_from_one_and_goes_on_beside_one(tmp_path):
    start = load_policy(COOK)
    partners = {"background": COOK, "is_focal": [True, False]}
    train(KITCHEN, tmp_path, init=COOK, lr=0, **partners, **TINY)
    run = train(out=tmp_path, resume=True, frames=16, **QUIET)
    torch.testing.assert_close(run.policy.state_dict(), start.state_dict())
    critics, key = (
        load_policy(run.checkpoint).training_state["trainer"]["critics"],
        "members.0.critic.0.weight",
    )
    assert critics[key].equal(start.training_state["critics"][key])


def test_training_refuses_to_start_from_a_later_release(tmp_path):
    trained = load_policy(train(KITCHEN, tmp_path / "first", **TINY).checkpoint)
    for start in load_policy(COOK), trained:
        start.training_state["version"] = 99
        with pytest.raises(ValueError, match=r"of init has format version 99.*Upgrade"):
            train(KITCHEN, tmp_path / "second", init=start, **TINY)


def test_changing_a_loaded_agent_leaves_its_name_alone():
    options = {"episodes": 1, "max_steps": 200, "progress": False}
    before = evaluate(COOK, KITCHEN, **options).episodes[RETURN].item()
    for parameter in load_policy(COOK).parameters():
        parameter.detach().zero_()
    assert evaluate(COOK, KITCHEN, **options).episodes[RETURN].item() == before > 0


def test_its_recipe_is_arguments_of_train(tmp_path):
    record = load_policy(TWO_ROLES).training_state
    options = record["recipe"] | TINY | {"processes": 1, "seed": record["seed"]}
    run = train(MATRIX, tmp_path, **options)
    assert (
        run.policy["bach_fan"].network.config == load_policy(TWO_ROLES)["bach_fan"].network.config
    )


@pytest.mark.parametrize(
    "words",
    [
        f"evaluate {COOK} --scenarios {KITCHEN}_2",
        f"evaluate random --scenarios {KITCHEN} --background {COOK} -o is_focal=[True,False]",
        f"evaluate {TWO_ROLES} --role bach_fan {TWO_ROLES} --scenarios {MATRIX}",
        f"cross-play {KITCHEN} {COOK} random",
        f"train {KITCHEN} --init {COOK}",
        f"train {KITCHEN} --background {COOK} --is-focal 1 0",
    ],
)
def test_commands_take_the_name_and_correct_a_misspelt_one(tmp_path, capsys, words):
    brief = "--episodes 1 --max-steps 2"
    if words.startswith("train"):
        brief = f"--out {tmp_path} --frames 8 --num-envs 2 --steps 4 --video-steps 0"
    assert main([*words.replace("pretrained:", "pretrained:x").split(), *brief.split()]) == 2
    assert "Did you mean 'pretrained:" in capsys.readouterr().err
    assert main([*words.split(), *brief.split()]) == 0


def test_a_path_is_never_taken_for_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / COOK).write_bytes(pretrained.located(TWO_ROLES).read_bytes())
    assert load_policy(COOK).game.substrate == KITCHEN != load_policy(f"./{COOK}").game.substrate
    with pytest.raises(ValueError, match="Unknown agent"):
        load_policy(f"pretrained:../agents/{KITCHEN}")
