import copy
import io
import json
import pickle

import numpy as np
import pytest
import torch
from tile_samples import by_the_formula, make_atlas, make_tiles

from torchrl_envs_ext import TileRenderer
from torchrl_envs_ext.tiles import drawing
from torchrl_envs_ext.tiles.atlas import Atlas

ATLAS = make_atlas()
TILES = make_tiles(ATLAS, (3, 5, 6))
PICTURES = by_the_formula(ATLAS, TILES)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("count", "depth", "size"),
    [
        (2, 1, (1, 1)),
        (256, 8, (8, 8)),
        (257, 3, (8, 8)),
        (9, 11, (5, 3)),
        (900, 9, (16, 16)),
        (2**15, 4, (1, 8)),
    ],
)
def test_draws_by_the_formula(count, depth, size, device):
    atlas = make_atlas(count, depth, size)
    tiles = make_tiles(atlas, (2, 3, 7, 9))
    tiles[0, 0, 0, 0] = count - 1
    pictures = TileRenderer(atlas)(tiles.to(device))
    assert (pictures.dtype, pictures.device.type) == (torch.uint8, device)
    assert pictures.cpu().equal(by_the_formula(atlas, tiles))


@pytest.mark.parametrize("device", DEVICES)
def test_every_blend_of_below_colour_and_alpha_is_exact(device):
    sprites = np.zeros((88, 256, 256, 4), np.uint8)
    sprites[1:87, ..., :3] = np.minimum(np.arange(258), 255).reshape(86, 1, 1, 3)
    sprites[1:87, ..., 3] = 255
    sprites[87, ..., :3] = np.arange(256)[:, None, None]
    sprites[87, ..., 3] = np.arange(256)
    atlas = Atlas(sprites, ("",) * 88, 2)
    tiles = torch.tensor([[[below, 87]] for below in range(1, 87)], dtype=torch.uint8)
    assert TileRenderer(atlas)(tiles.to(device)).cpu().equal(by_the_formula(atlas, tiles))


@pytest.mark.parametrize(
    "shape", [(1, 1), (4, 2), (0, 4, 2), (2, 0, 4, 2), (3, 0), (2, 1, 2, 3, 1)]
)
def test_any_leading_dimensions(shape):
    tiles = make_tiles(ATLAS, shape)
    assert TileRenderer(ATLAS)(tiles).equal(by_the_formula(ATLAS, tiles))


def test_strided_and_blank_tiles():
    renderer = TileRenderer(ATLAS)
    for tiles in TILES.transpose(1, 2), TILES[:, ::2, 1:], TILES.expand(2, -1, -1, -1, -1):
        assert renderer(tiles).equal(by_the_formula(ATLAS, tiles))
    assert not renderer(torch.zeros_like(TILES)).any()


def test_a_batch_of_several_passes_with_many_distinct_stacks():
    atlas = make_atlas(700, 6, (1, 2))
    tiles = make_tiles(atlas, (drawing._CPU_CELLS // 100, 11, 11))
    assert TileRenderer(atlas)(tiles).equal(by_the_formula(atlas, tiles))


def test_casts_and_modes_change_nothing():
    assert TileRenderer(ATLAS).half()(TILES).equal(PICTURES)
    assert TileRenderer(ATLAS).to(memory_format=torch.channels_last)(TILES).equal(PICTURES)
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        assert TileRenderer(ATLAS)(TILES).equal(PICTURES)


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("cpu", {"backend": "aot_eager"}),
        pytest.param("cpu", {}, marks=pytest.mark.sweep),
        pytest.param("cuda", {}, marks=pytest.mark.cuda),
        pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.cuda),
    ],
)
def test_compiles_to_one_graph_that_still_checks(device, options):
    compiled = torch.compile(TileRenderer(ATLAS).to(device), fullgraph=True, **options)
    for size in (3, 2, 0):
        assert compiled(TILES[:size].to(device)).cpu().equal(PICTURES[:size])
    if device == "cpu":  # A failed assertion would end the GPU's use: see test_tile_devices.py.
        with pytest.raises(ValueError, match="id 99"):
            compiled(torch.full_like(TILES, 99))


def test_vmap_over_tiles_and_over_an_ensemble():
    renderer, other = TileRenderer(ATLAS), make_atlas(seed=1)
    assert torch.vmap(renderer, 1)(TILES.expand(2, -1, -1, -1, -1))[:, 1].equal(PICTURES)
    _, buffers = torch.func.stack_module_state([renderer, TileRenderer(other)])
    both = torch.vmap(lambda b: torch.func.functional_call(renderer, b, TILES))(buffers)
    assert both.equal(torch.stack([PICTURES, by_the_formula(other, TILES)]))


def with_stack(stack, dtype=torch.uint8):
    tiles = TILES.to(dtype, copy=True)
    tiles[-1, -1, -1] = torch.tensor(stack)
    return tiles


@pytest.mark.parametrize(
    ("count", "tiles", "message"),
    [
        (20, TILES.float(), "dtype torch.uint8, got torch.float32"),
        (300, TILES, "dtype torch.int16, got torch.uint8"),
        (20, TILES[..., :0], r"columns, depth\), got \(3, 5, 6, 0\)"),
        (20, TILES[0, 0], r"got \(6, 4\)"),
        (20, with_stack([1, 20, 0, 0]), "id 20; valid ids are 0 to 19"),
        (300, with_stack([-1, 0, 0, 0], torch.int16), "id -1"),
        (20, with_stack([1, 0, 2, 0]), r"\[1, 0, 2, 0\] has a gap"),
    ],
)
def test_foreign_tiles_are_refused(count, tiles, message):
    with pytest.raises(ValueError, match=message):
        TileRenderer(make_atlas(count))(tiles)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="Expected a tensor"):
        TileRenderer(ATLAS)(TILES.numpy())
    with pytest.raises(TypeError, match=r"TileRenderer\.load"):
        TileRenderer("renderer.npz")
    with pytest.raises(ValueError, match="one for each name"):
        TileRenderer(Atlas(ATLAS.sprites[1:], ATLAS.names, 4))
    with pytest.raises(ValueError, match="transparent"):
        TileRenderer(Atlas(ATLAS.sprites[1:], ATLAS.names[1:], 4))


def test_copies_draw_the_same(tmp_path):
    renderer = TileRenderer(ATLAS)
    renderer.save(tmp_path / "new" / "any.name")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["any.name"]
    torch.save(renderer.state_dict(), tmp_path / "state.pt")
    restored = TileRenderer(make_atlas(300, 2, seed=1))
    restored.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    loaded = TileRenderer.load(tmp_path / "new" / "any.name")
    for twin in loaded, restored, pickle.loads(pickle.dumps(renderer)), copy.deepcopy(renderer):
        assert (twin.names, twin.depth) == (ATLAS.names, 4)
        assert twin(TILES).equal(PICTURES)


def archive(sprites=ATLAS.sprites, **changes):
    header = {"format": "torchrl_envs_ext.tiles", "version": 1, "depth": 4, "names": ATLAS.names}
    file = io.BytesIO()
    np.savez(file, header=json.dumps(header | changes).encode(), sprites=sprites)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive(version=2), "version 2, and this release reads version 1"),
        (archive(format="other"), "format is 'other'"),
        (archive(depth=0), "depth must be at least 1"),
        (archive(np.array([{}], object)), "allow_pickle=False"),
        (archive()[:-40], "damaged"),
        (pickle.dumps(ATLAS), "not written by a TileRenderer"),
        (b"", "damaged"),
    ],
    ids=["version", "format", "depth", "objects", "cut", "pickle", "empty"],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        TileRenderer.load(tmp_path / "file")
