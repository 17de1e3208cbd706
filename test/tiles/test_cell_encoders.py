"""The encoders on the engine's kernel, against their own layers in torch."""

import copy

import numpy as np
import pytest
import torch

from torchrl_envs_ext import MeltingpotEnv, PixelEncoder, TileEncoder, TileRenderer, _engine
from torchrl_envs_ext.tiles.atlas import Atlas


def tiles_and_renderer(ids, depth, views=50):
    torch.manual_seed(0)
    sprites = np.random.default_rng(0).integers(1, 256, (ids, 4, 4, 4), np.uint8)
    sprites[0] = 0
    renderer = TileRenderer(Atlas(sprites, ("empty", *map(str, range(1, ids))), depth))
    stacks = torch.randint(1, ids, (400, depth)) * (torch.rand(400, depth) < 0.9).cumprod(-1)
    # Runs of equal cells, of which a few are common.
    which = (torch.rand(views * 20) ** 3 * 400).long()[(torch.rand(views * 20) < 0.5).cumsum(0) - 1]
    return stacks[which].view(views, 4, 5, depth).to(renderer.tile_dtype), renderer


def assert_is_torchs(encoder, pictures, **options):
    exact = copy.deepcopy(encoder).double()
    fast = encoder(pictures, **options)
    assert "Twice" in str(fast.grad_fn.next_functions[0][0])
    plain, weights = exact(pictures, **options), torch.randn_like(fast)
    weights *= (plain > 1e-4) | (plain == fast)  # Rounding decides on which side of 0 those are.
    torch.testing.assert_close(fast, plain.float(), atol=2e-5, rtol=1e-5)
    for twice in False, True:
        found = []
        for out, module in (fast, encoder), (plain, exact):
            parameters, given = [*module.parameters()], weights.to(out.dtype)
            gradients = torch.autograd.grad(out, parameters, given, True, create_graph=twice)
            if twice:
                size = sum(each.square().mean() for each in gradients)
                gradients = torch.autograd.grad(size, parameters[:-1], materialize_grads=True)
            found.append([each.float() for each in gradients])
        torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)
    mean = exact.cells(pictures, **options).mean(0).float()
    torch.testing.assert_close(encoder._mean_cells(pictures, **options), mean)


@pytest.mark.parametrize(
    ("ids", "depth", "features", "width", "views"),
    [(20, 1, 6, 5, 1), (256, 3, 8, 64, 50), (300, 6, 3, 131, 50), (9, 20, 17, 7, 300)],
)
def test_tiles(ids, depth, features, width, views):
    tiles, renderer = tiles_and_renderer(ids, depth, views)
    assert_is_torchs(
        TileEncoder(renderer, width, grid=(4, 5), embedding_dim=features, channels=()), tiles
    )


@pytest.mark.parametrize(
    ("patch", "size"), [(4, (16, 20)), (8, (16, 20)), (1, (16, 20)), (3, (15, 19))]
)
def test_pixels(patch, size):
    tiles, renderer = tiles_and_renderer(20, 3, 200)
    pixels = renderer(tiles)[:, : size[0], : size[1]].unflatten(0, (5, 40))
    pixels[:2] = 9  # Cells that do not lie on the sprites repeat too seldom.
    assert_is_torchs(PixelEncoder(size, 70, cell_features=8, patch=patch), pixels)


def test_a_view_of_one_cell_throughout_and_one_of_noise():
    encoder = PixelEncoder((16, 16), 9)
    blank, noise = torch.zeros(100, 16, 16, 3).byte(), torch.randint(256, (600, 16, 16, 3)).byte()
    for pixels in blank, torch.cat([blank, noise]):
        assert_is_torchs(encoder, pixels)
    assert "Relu" in str(encoder(noise).grad_fn.next_functions[0][0])


@pytest.mark.parametrize("downsample", [1, 2, 8])
def test_a_pixel_encoder_gives_for_tiles_what_it_gives_for_their_pixels(closing, downsample):
    seen = {}
    for name, options in {
        "TILES": {"observations": "tiles"},
        "RGB": {"downsample": downsample},
    }.items():
        env = closing(MeltingpotEnv("clean_up", seed=0, **options))
        torch.manual_seed(0)
        seen[name] = env.rollout(12)["agents", "observation", name]
    size = seen["RGB"].shape[-3:-1]
    encoder = PixelEncoder(
        size, 16, cell_features=4, patch=8 // downsample, renderer=env.tile_renderer()
    )
    assert_is_torchs(encoder, seen["TILES"], as_tiles=True)
    torch.testing.assert_close(encoder(seen["TILES"], as_tiles=True), encoder(seen["RGB"]))


def test_torchs_transforms_and_checks_still_hold():
    tiles, renderer = tiles_and_renderer(20, 3)
    encoder = TileEncoder(renderer, 4, grid=(4, 5), channels=())
    torch.testing.assert_close(torch.vmap(encoder)(tiles), encoder(tiles))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        encoder(tiles).mul_(2).sum().backward()
    with pytest.raises(ValueError, match="hold id 20"):
        encoder(tiles.clamp_min(20))
    with pytest.raises(ValueError, match="needs their `renderer`"):
        PixelEncoder((16, 20), patch=4)(tiles, as_tiles=True)
    with pytest.raises(ValueError, match=r"takes \(8, 8, 3\)"):
        PixelEncoder((8, 8))(renderer(tiles))


def test_the_kernel_stays_within_its_arrays():
    def floats(*shape):
        return np.ones(shape, np.float32)

    def members(*indices):
        return _engine.Members(np.array(indices), 1)

    weights = [[floats(2, 1), None, floats(3, 8), floats(3)]]
    torso = _engine.Torso(weights, False, lambda cells: floats(len(cells), 1))
    torso.add(np.zeros((1, 2, 1, 2, 1), np.uint8), [])
    for call in (
        lambda: members(1),
        lambda: torso.add(np.zeros((1, 3, 1, 2, 1), np.uint8), []),
        lambda: torso.forward(members(0), np.array([1]), floats(1, 3)),
        lambda: torso.forward(members(0), np.array([0]), floats(1, 2)),
        lambda: torso.backward(members(0), np.array([0]), floats(1, 3), floats(1, 3), weights),
    ):
        with pytest.raises(ValueError, match=r"fit|beyond"):
            call()
