"""Records what a slow, trusted implementation plays, as a digest a frame, and checks ours by it.

`python recordings.py FILE NAME` records with whichever torchrl_envs_ext is first on the path.
"""

import functools
import itertools
import sys
import zlib
from pathlib import Path

import numpy as np
import players
import torch

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.protocol import Episode

SEEDS = (0, 1, 2)
FRAMES_AFTER_RESET = 50
RELEASE_FRAMES = 100_000
RELEASE_OPTIONS = {"seed": 7, "observations": "tiles", "events": True, "truncate": True}
PICTURE_EVERY = 50
TILES = "agents", "observation", "TILES"
_seeds = []


@functools.cache
def _label(name, dtype):
    return f"{name}:{dtype}".encode()


def digest(arrays, events):
    """Sums up one frame: named arrays, whatever their shapes, and raw events."""
    total = 0
    for name in sorted(arrays):
        array = np.ascontiguousarray(arrays[name])
        total = zlib.crc32(array, zlib.crc32(_label(name, array.dtype), total))
    for name, values in events:
        parts = (v if isinstance(v, bytes) else v.dtype.char.encode() + v.tobytes() for v in values)
        total = zlib.crc32(b"\0".join([name.encode(), *parts]), total)
    return total


def stock_digest(timestep, events):
    seen = timestep.observation
    arrays = {n: np.stack([one[n] for one in seen]) for n in seen[0] if n != "WORLD.RGB"}
    arrays |= {"WORLD.RGB": seen[0]["WORLD.RGB"], "done": timestep.last()}
    if not timestep.first():
        arrays["reward"] = np.array(timestep.reward)
    return digest(arrays, events)


def digests_like_stock(env, data, frame, rows):
    arrays = {name: value.numpy() for name, value in data["agents", "observation"].items()}
    arrays |= {"WORLD.RGB": data["RGB"].numpy(), "done": data["done"].numpy()}
    if frame:
        arrays["reward"] = data["agents", "reward"].numpy()
    return _digests(env, arrays, rows)


def digests_of_every_key(env, data, frame, rows):
    arrays = {str(key): value.numpy() for key, value in data.items(True, True)}
    if frame == 0:
        _seeds[:] = env.episode_seed  # Too slow to ask in every frame.
    arrays["seed"] = np.array(_seeds)
    if frame % PICTURE_EVERY == 0:
        player = frame // PICTURE_EVERY % len(env.agent_names)
        arrays |= {"world": env.render().numpy(), "view": env.render(player).numpy()}
    return _digests(env, arrays, rows)


def _digests(env, arrays, rows):
    events = env.events()
    return [digest({name: a[row] for name, a in arrays.items()}, events[row]) for row in rows]


def record_reference(name, seed):
    """Yields the actions and digests of a whole episode, and of the next one's start."""
    import reference

    facts = catalogue.describe(name)
    source = players.lively_actions(facts["actions"], facts["players"], seed)
    for index, length in enumerate((None, FRAMES_AFTER_RESET)):
        stock = reference.build(name, seed=seed, episode_seed=Episode(seed, index).seed)
        timestep = stock.reset()
        actions, digests = [], [stock_digest(timestep, stock.events())]
        while len(actions) != length and not timestep.last():
            actions.append(next(source))
            timestep = stock.step(actions[-1].tolist())
            digests.append(stock_digest(timestep, stock.events()))
        stock.close()
        yield actions, digests


def record_own(name, frames=RELEASE_FRAMES):
    """Yields the episodes that the importable package plays, in each style by turns."""
    env = MeltingpotEnv(name, num_envs=1, num_workers=0, prefetch=False, **RELEASE_OPTIONS)
    for policy in itertools.cycle([players.policy(style, env, 7) for style in players.STYLES[:3]]):
        data = env.reset()
        actions, digests = [], digests_of_every_key(env, data, 0, [0])
        while len(actions) < frames and not data["done"]:
            actions.append(policy(env, {TILES: data.get(TILES)[0]}))
            # TorchRL's own step would take as long as the frame.
            data = env._step(data.set(("agents", "action"), torch.from_numpy(actions[-1][None])))
            digests += digests_of_every_key(env, data, len(actions), [0])
        yield actions, digests
        frames -= len(actions)
        if not frames:
            return env.close()


def step(env, data, action):
    return env.step(data.set(("agents", "action"), torch.from_numpy(action).long()))["next"]


def save(path, episodes):
    arrays = {}
    for index, (actions, digests) in enumerate(episodes):
        arrays[f"actions_{index}"] = np.array(actions, np.uint8)
        arrays[f"digests_{index}"] = np.array(digests, np.uint32)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.npz")
    np.savez_compressed(partial, **arrays)
    partial.replace(path)


def check(path, name, digests_of, *, seed, **options):
    """Plays a recording's episodes side by side, and fails at the first frame that differs."""
    with np.load(path) as recording:
        count = len(recording) // 2
        actions, expected = (
            [recording[f"{kind}_{i}"] for i in range(count)] for kind in ("actions", "digests")
        )
    lengths = np.array([len(each) for each in actions])
    with MeltingpotEnv(name, engine="native", num_envs=count, **options) as env:
        for row in range(count):
            env._batch.upcoming[row] = Episode(seed, row)
        data = env.reset()
        for frame in range(lengths.max() + 1):
            rows = np.flatnonzero(lengths >= frame).tolist()
            if frame:
                chosen = torch.from_numpy(
                    np.stack([each[min(frame, len(each)) - 1] for each in actions])
                )
                inputs = data.select().set(("agents", "action"), chosen.long())
                # TorchRL's step would copy the rows that stand still, which is slow.
                data = env._step(inputs.set("_step", torch.from_numpy(lengths >= frame)))
            for row, found in zip(rows, digests_of(env, data, frame, rows), strict=True):
                assert found == expected[row][frame], f"episode {row}, frame {frame}"


if __name__ == "__main__":
    torch.set_num_threads(1)
    save(Path(sys.argv[1]), record_own(sys.argv[2]))
