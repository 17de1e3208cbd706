"""A correct episode: stock dm-meltingpot, Python and Lua alike, with an ordered `pairs`."""

import functools
import random
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch

_LEVELS = tempfile.TemporaryDirectory(prefix="reference-")

# Stock 2.4.1 aborts the process when a hopper takes a cube. This changes only that call.
_MENDS = {
    "factory_of_the_commons": """
    local Manager = require('meltingpot.lua.modules.component_library').StateManager
    local stock = Manager.setState
    function Manager:setState(grid, state) stock(self, grid, state or self:getState()) end
    """
}


def build(game, *, seed, episode_seed, roles=None, prefab_overrides=None):
    """Returns a stock substrate whose first episode is the reference one."""
    import meltingpot
    from meltingpot.utils.substrates import builder, substrate

    config = meltingpot.substrate.get_config(game) if isinstance(game, str) else game
    before = random.getstate()
    random.seed(seed)
    try:
        roles = roles or config.default_player_roles
        settings = dict(config.lab2d_settings_builder(roles=roles, config=config))
    finally:
        random.setstate(before)

    folder = Path(meltingpot.__file__).parents[1] / settings["levelDirectory"]
    folder /= settings["levelName"]
    script = Path(tempfile.mkdtemp(dir=_LEVELS.name), "level.lua")
    script.write_text(
        f"dofile [[{Path(__file__).resolve().with_name('reference_pairs.lua')}]]\n"
        # The interpreter gives the same results, and cannot thrash in a crowded process.
        "if jit then jit.off() end\n"
        # Only log lines and error messages use it, and it would take half of the build's time.
        "require('common.helpers').tostring = function() return '' end\n"
        f"package.path = [[{folder}/?.lua;]] .. package.path\n"
        f"local level = dofile [[{folder}/init.lua]]\n"
        f"{_MENDS.get(folder.name, '')}\n"
        "return level\n"
    )
    settings["levelDirectory"], settings["levelName"] = str(script.parent), script.name
    seeded = functools.partial(
        builder.builder, env_seed=episode_seed, prefab_overrides=prefab_overrides
    )
    with mock.patch.object(builder, "builder", seeded):
        return substrate.build_substrate(
            lab2d_settings=settings,
            individual_observations=config.individual_observation_names,
            global_observations=config.global_observation_names,
            action_table=config.action_set,
        )


def assert_frame(data, timestep, where=""):
    """Compares one TensorDict of an all-in-one-group env with a stock timestep."""
    ours = data["agents", "observation"]
    theirs = timestep.observation
    assert set(ours.keys()) == {name for name in theirs[0] if not name.startswith("WORLD.")}
    for name, value in ours.items():
        expected = np.stack([player[name] for player in theirs])
        assert value.numpy().dtype == expected.dtype, f"{name} {where}"
        assert value.numpy().tobytes() == expected.tobytes(), f"{name} differs {where}"
    assert np.array_equal(data["RGB"], theirs[0]["WORLD.RGB"]), f"the world differs {where}"
    assert bool(data["done"]) == timestep.last(), f"the ending differs {where}"
    if not timestep.first():
        rewards = torch.tensor(np.array(timestep.reward))[:, None]
        assert torch.equal(data["agents", "reward"], rewards), f"rewards differ {where}"


def plain_events(events):
    return [
        (name, [v if isinstance(v, bytes) else (v.dtype.name, v.tolist()) for v in values])
        for name, values in events
    ]
