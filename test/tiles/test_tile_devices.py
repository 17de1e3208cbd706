"""Drawing off the CPU. The CPU runs the same code, and "meta" fails at any read of a value."""

import subprocess
import sys

import pytest
import torch
from paths import SUPPORT
from tile_samples import by_the_formula, make_atlas, make_tiles
from torch.utils._python_dispatch import TorchDispatchMode

from torchrl_envs_ext import TileEncoder, TileRenderer
from torchrl_envs_ext.tiles import checks, device_drawing

ATLAS = make_atlas()
TILES = make_tiles(ATLAS, (3, 5, 6))


def draw(atlas, tiles):
    return device_drawing.draw(tiles.int(), torch.from_numpy(atlas.sprites))


@pytest.mark.parametrize("shape", [(1, 1), (0, 4, 2), (3, 0), (2, 3, 7, 9)])
@pytest.mark.parametrize(("count", "depth", "size"), [(2, 1, (1, 1)), (300, 11, (5, 3))])
def test_draws_by_the_formula(monkeypatch, shape, count, depth, size):
    monkeypatch.setattr(device_drawing, "_PIXELS_AT_A_TIME", 1000)
    atlas = make_atlas(count, depth, size)
    tiles = make_tiles(atlas, shape)
    assert draw(atlas, tiles).equal(by_the_formula(atlas, tiles))


def test_drawing_compiles_and_maps():
    sprites, pictures = torch.from_numpy(ATLAS.sprites), by_the_formula(ATLAS, TILES)
    compiled = torch.compile(device_drawing.draw, fullgraph=True, backend="aot_eager")
    assert compiled(TILES.int(), sprites).equal(pictures)
    assert torch.vmap(device_drawing.draw, (0, None))(TILES.int(), sprites).equal(pictures)


def test_nothing_is_read_back():
    renderer, tiles = TileRenderer(ATLAS).to("meta"), TILES.to("meta")
    checks.note_origin(tiles, ATLAS.sprites)
    checks.assert_ids(tiles, 20)
    assert renderer(tiles).shape == by_the_formula(ATLAS, TILES).shape
    assert TileEncoder(TileRenderer(ATLAS), 7, grid=(5, 6)).to("meta")(tiles).shape == (3, 7)


@pytest.mark.parametrize("stack", [[1, 20, 0, 0], [-1, 0, 0, 0], [1, 0, 2, 0]])
def test_the_device_checks_ids(stack):
    tiles = TILES.short()
    checks.assert_ids(tiles, 20)
    tiles[-1, -1, -1] = torch.tensor(stack)
    with pytest.raises(RuntimeError, match="not this module's tiles"):
        checks.assert_ids(tiles, 20)


class Uploads(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.count += function is torch.ops.aten._to_copy.default and args[0].is_cpu
        return result


def test_sprites_are_uploaded_once_and_again_when_they_change():
    renderer, other, tiles = TileRenderer(ATLAS), TileRenderer(make_atlas(seed=1)), TILES.to("meta")
    changes = [
        lambda: None,
        lambda: renderer.sprites[1].zero_(),
        lambda: renderer.load_state_dict(other.state_dict()),
    ]
    for change in changes:
        change()
        with Uploads() as uploads:
            renderer(tiles), renderer(tiles)
        assert uploads.count == 1


@pytest.mark.cuda
@pytest.mark.parametrize("make", [lambda r: r, lambda r: TileEncoder(r, grid=(5, 6)).cuda()])
@torch.no_grad()
def test_a_cuda_graph_captures_it(make):
    module, tiles, graph = make(TileRenderer(ATLAS)), TILES.cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        module(tiles)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        result = module(tiles)
    tiles.copy_(TILES.flip(0))
    graph.replay()
    torch.testing.assert_close(result, module(tiles))


@pytest.mark.cuda
def test_a_wrong_id_fails_on_the_gpu():
    program = (
        "import torch, tile_samples, torchrl_envs_ext as ext\n"
        "tiles = torch.full((1, 1, 4), 99, dtype=torch.uint8, device='cuda')\n"
        "ext.TileRenderer(tile_samples.make_atlas())(tiles).cpu()"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=SUPPORT, capture_output=True)
    assert b"device-side assert" in result.stderr
