import pytest
import torch
from tensordict import TensorDict
from tile_samples import make_atlas, make_tiles

from torchrl_envs_ext import TileEncoder, TileRenderer

ATLAS = make_atlas(300)
RENDERER = TileRenderer(ATLAS)
TILES = make_tiles(ATLAS, (2, 3, 5, 4))


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return TileEncoder(RENDERER, 32, grid=(5, 4))


def test_any_leading_dimensions(encoder):
    features = encoder(TILES)
    assert features.shape == (2, 3, 32)
    torch.testing.assert_close(encoder(TILES[1, 2]), features[1, 2])
    assert encoder(TILES[:, :0]).shape == (2, 0, 32)
    assert encoder.double()(TILES).dtype == torch.float64


def test_the_first_call_or_a_state_dict_sets_the_grid(encoder):
    lazy = TileEncoder(RENDERER, 32)
    lazy.load_state_dict(encoder.state_dict())
    assert lazy(TILES).equal(encoder(TILES))
    assert TileEncoder(RENDERER, channels=())(TILES).shape == (2, 3, 256)
    with pytest.raises(ValueError, match="grids of 20 cells, got 5x3"):
        lazy(TILES[..., :3, :])


def test_learns_where_a_sprite_is_under_others(encoder):
    def batch(seed):
        tiles = make_tiles(make_atlas(6), (128, 5, 4), seed).short()
        rows = torch.arange(128) % 5
        tiles[torch.arange(128), rows, 1] = torch.tensor([1, 299, 2, 0], dtype=torch.int16)
        return tiles, rows

    network = torch.nn.Sequential(encoder, torch.nn.Linear(32, 5))
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for seed in range(40):
        tiles, rows = batch(seed)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(tiles), rows).backward()
        optimizer.step()
    tiles, rows = batch(1000)
    assert (network(tiles).argmax(-1) == rows).float().mean() > 0.95
    assert not encoder.embedding.weight[0].any()


def test_vmap_over_parameters_and_tiles_as_torchrl_does(encoder):
    def call(parameters, tiles):
        with parameters.to_module(encoder):
            return encoder(tiles)

    features = torch.vmap(call)(TensorDict.from_module(encoder).expand(2), TILES)
    torch.testing.assert_close(features, encoder(TILES))


def test_compiles_to_one_graph(encoder):
    compiled = torch.compile(encoder, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(TILES), encoder(TILES))


def test_bad_input_is_refused(encoder):
    with pytest.raises(ValueError, match="id 300"):
        encoder(torch.full_like(TILES, 300))
    with pytest.raises(ValueError, match=r"dtype torch\.int16"):
        encoder(TILES.float())
    with pytest.raises(TypeError, match=r"env\.tile_renderer"):
        TileEncoder(300)
    with pytest.raises(ValueError, match="grid must be"):
        TileEncoder(RENDERER, grid=(5, 4, 4))


@pytest.mark.cuda
def test_cuda_agrees_with_cpu(encoder):
    expected = encoder(TILES)
    torch.testing.assert_close(encoder.cuda()(TILES.cuda()).cpu(), expected, atol=1e-2, rtol=1e-2)
