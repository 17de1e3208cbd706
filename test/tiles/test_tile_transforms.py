import functools
import pickle

import pytest
import torch
from tensordict import TensorDict
from tile_samples import by_the_formula, make_atlas, make_tiles
from torchrl.collectors import Collector
from torchrl.data import LazyMemmapStorage, LazyTensorStorage, ListStorage, TensorDictReplayBuffer
from torchrl.envs import Compose, ParallelEnv, SerialEnv, StepCounter, TransformedEnv
from torchrl.envs.utils import check_env_specs

from torchrl_envs_ext import MeltingpotEnv, RenderTiles, TileRenderer, ToImage

GAME = "collaborative_cooking__cramped"
VIEW, TILED = ("agents", "observation", "RGB"), ("agents", "observation", "TILES")
ATLAS = make_atlas()
RENDERER = TileRenderer(ATLAS)
NETWORK = {"channels_first": True, "dtype": torch.float32}


@pytest.fixture
def make(closing):
    def make(observations="tiles", game=GAME, **options):
        if observations == "tiles":
            options["observations"] = observations
        return closing(MeltingpotEnv(game, seed=3, **options))

    return make


def play(env, steps=6):
    torch.manual_seed(0)
    return env.rollout(steps, break_when_any_done=False)


def leaves(data):
    return set(data.keys(True, True))


def assert_same(data, expected):
    assert leaves(data) == leaves(expected)
    for key, value in expected.items(True, True):
        assert data[key].dtype == value.dtype and data[key].equal(value), key


def for_network(pictures):
    return pictures.movedim(-1, -3) / 255


def stored_steps():
    def step(seed):
        view = {"TILES": make_tiles(ATLAS, (4, 2, 3, 5), seed), "other": torch.ones(4, 2, 3, 3, 3)}
        return {"TILES": make_tiles(ATLAS, (4, 6, 7), seed), "team": TensorDict(view, (4, 2))}

    return TensorDict({**step(0), "next": step(1), "row": torch.arange(4)}, 4)


@pytest.mark.oldest
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_envs": 2, "num_workers": 0, "max_steps": 4},
        {"group_map": {"cook": ["player_1"], "waiter": ["player_0"]}},
    ],
    ids=["single", "batch", "groups"],
)
def test_a_tile_env_becomes_the_rgb_env(make, options):
    env = TransformedEnv(make(**options), RenderTiles(keep_tiles=False))
    assert_same(play(env), play(make("rgb", **options)))
    check_env_specs(env)


@pytest.mark.oldest
def test_every_way_to_network_input_agrees(make):
    plain = play(make("rgb"))
    for key in "RGB", VIEW, ("next", "RGB"), ("next", *VIEW):
        plain[key] = for_network(plain[key])
    for env in (
        TransformedEnv(make(), RenderTiles(keep_tiles=False, **NETWORK)),
        TransformedEnv(make(), Compose(RenderTiles(keep_tiles=False), ToImage())),
        TransformedEnv(make("rgb"), ToImage()),
    ):
        assert_same(play(env), plain)
        check_env_specs(env)
        assert env.observation_spec[VIEW].high.max() == 1


def test_partial_resets_and_steps_leave_other_rows(make):
    env = TransformedEnv(make(num_envs=2, num_workers=0), RenderTiles(**NETWORK))
    before = env.step_mdp(play(env, 12)[:, -1])
    after = env.reset(before.clone().set("_reset", torch.tensor([[True], [False]])))
    stepped = env.step(env.rand_action(after.clone()).set("_step", torch.tensor([True, False])))
    assert not after["RGB"][0].equal(before["RGB"][0])
    for data in after, stepped["next"]:
        assert data["RGB"][1].equal(before["RGB"][1])
        assert data[VIEW].equal(for_network(env.tile_renderer()(data[TILED])))


@pytest.mark.parametrize(
    "kind", [SerialEnv, functools.partial(ParallelEnv, mp_start_method="fork")]
)
def test_finds_the_renderer_through_torchrl_batches(make, closing, kind):
    batch = kind(2, functools.partial(MeltingpotEnv, GAME, observations="tiles", max_steps=3))
    data = play(closing(TransformedEnv(batch, Compose(StepCounter(), RenderTiles()))))
    assert data[VIEW].equal(make().tile_renderer()(data[TILED]))


def test_a_clone_serves_a_buffer_or_another_substrate(make):
    env = TransformedEnv(make(), RenderTiles())
    clone = env.transform.clone()
    data = play(env)
    assert_same(clone(data.exclude("RGB", VIEW)), data)
    other = TransformedEnv(make(game="coins"), clone)
    assert other.reset()["RGB"].equal(other.base_env.render())


def test_env_state_dicts_do_not_depend_on_use(make):
    used, fresh = (TransformedEnv(make(), RenderTiles()) for _ in range(2))
    state = fresh.state_dict()
    used.reset()
    assert state.keys() == used.state_dict().keys()


def test_a_policy_sees_pictures_and_the_buffer_keeps_tiles(make):
    env = TransformedEnv(make(max_steps=5), RenderTiles(in_keys=TILED, **NETWORK))
    collector = Collector(env, env.rand_action, frames_per_batch=8, total_frames=8)
    (data,) = collector
    buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(8), transform=env.transform.clone())
    buffer.extend(data.exclude(VIEW, ("next", *VIEW)))
    collector.shutdown()
    assert_same(buffer[:].exclude("index"), data.exclude("index"))


@pytest.mark.oldest
@pytest.mark.parametrize("storage", [LazyTensorStorage, LazyMemmapStorage, ListStorage])
def test_buffers_draw_on_sampling_and_keep_only_tiles(storage):
    steps, storage = stored_steps(), storage(4)
    transform = Compose(RenderTiles(RENDERER, keep_tiles=False), ToImage())
    buffer = TensorDictReplayBuffer(storage=storage, transform=transform, batch_size=6)
    buffer.extend(steps.clone())
    for _ in range(2):
        sample = buffer.sample().exclude("index")
        expected = steps[sample["row"]]
        for node in (), ("team",), ("next",), ("next", "team"):
            tiles = expected.pop((*node, "TILES"))
            expected[*node, "RGB"] = for_network(by_the_formula(ATLAS, tiles))
        assert_same(sample, expected)
    assert leaves(storage[0]) - {"index"} == leaves(steps)


def test_a_saved_buffer_brings_its_sprites(tmp_path):
    saved, loaded = (
        TensorDictReplayBuffer(storage=LazyTensorStorage(4), transform=RenderTiles(renderer))
        for renderer in (RENDERER, TileRenderer(make_atlas(seed=1)))
    )
    saved.extend(stored_steps())
    saved.dumps(tmp_path)
    loaded.loads(tmp_path)
    assert loaded[:]["RGB"].equal(by_the_formula(ATLAS, stored_steps()["TILES"]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("scale", [None, False])
def test_named_keys_dtypes_and_scaling(dtype, scale):
    transform = RenderTiles(RENDERER, ("team", "TILES"), ("team", "x"), dtype=dtype, scale=scale)
    data = pickle.loads(pickle.dumps(transform))(stored_steps())
    assert leaves(data) - leaves(stored_steps()) == {("team", "x"), ("next", "team", "x")}
    expected = by_the_formula(ATLAS, data["next", "team", "TILES"]).double()
    expected = (expected if scale is False else expected / 255).to(dtype)
    assert data["next", "team", "x"].dtype == dtype and data["next", "team", "x"].equal(expected)


def test_to_image_keeps_its_input_when_given_out_keys():
    pictures = by_the_formula(ATLAS, make_tiles(ATLAS, (2, 3, 4)))
    data = ToImage(["pixels"], ["image"])(TensorDict(pixels=pictures.clone(), batch_size=2))
    assert data["pixels"].equal(pictures)
    assert data["image"].is_contiguous() and data["image"].equal(for_network(pictures))


def test_an_error_leaves_the_data_as_it_was():
    data = stored_steps()
    data["next", "team", "TILES"][-1] = 77
    with pytest.raises(ValueError, match="id 77"):
        RenderTiles(RENDERER, keep_tiles=False)(data)
    assert leaves(data) == leaves(stored_steps())


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: RenderTiles(), RuntimeError, r"RenderTiles\(env.tile_renderer\(\)\)"),
        (lambda: RenderTiles(["TILES"]), TypeError, "must be a TileRenderer"),
        (lambda: RenderTiles(RENDERER, "TILE"), KeyError, "no key 'TILE' among"),
        (lambda: RenderTiles(RENDERER, None, "x"), ValueError, "one distinct key for each"),
        (lambda: RenderTiles(RENDERER, ["TILES", "y"]), ValueError, "one distinct key for each"),
        (lambda: RenderTiles(RENDERER, scale=True), ValueError, "needs a floating dtype"),
        (lambda: ToImage(dtype=torch.int32), ValueError, "uint8 or a floating"),
        (lambda: ToImage([]), ValueError, "in_keys is empty"),
        (lambda: ToImage(RENDERER), TypeError, "a key or a list of keys"),
        (lambda: ToImage(), KeyError, "for tiles, use RenderTiles"),
        (lambda: ToImage(("team", "other")), ValueError, "converted already"),
    ],
)
def test_mistakes_are_named(build, error, message):
    with pytest.raises(error, match=message):
        build()(stored_steps())


@pytest.mark.oldest
def test_a_buffer_needs_to_be_given_a_renderer():
    buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(4), transform=RenderTiles())
    buffer.extend(stored_steps())
    with pytest.raises(RuntimeError, match="has no renderer"):
        buffer.sample(2)


def test_an_rgb_env_is_refused(make):
    with pytest.raises(KeyError, match="observations='tiles'"):
        TransformedEnv(make("rgb"), RenderTiles()).reset()


@pytest.mark.cuda
def test_an_env_on_cuda_draws_there(make):
    env = TransformedEnv(make(device="cuda"), RenderTiles(**NETWORK))
    check_env_specs(env)
    data = play(env)
    assert data[VIEW].is_cuda
    expected = for_network(env.tile_renderer().cpu()(data[TILED].cpu()))
    torch.testing.assert_close(data[VIEW].cpu(), expected)
