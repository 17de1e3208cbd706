"""Long games as running digests, recorded from the reference and from release 0.1.0.

The recordings are in fixtures/sweeps. `python recordings.py NAME` records the release's game of a
substrate, with the release first on the path.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import players
import torch
from filelock import FileLock
from paths import FIXTURES

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.protocol import Episode

SEEDS = (0, 1, 2)
FRAMES_AFTER_RESET = 50
LONG_FRAMES = 100_000
ROW_STYLES = 2 * (*players.STYLES, "mixed")
PICTURE_EVERY = 100
NOT_IN_THE_RELEASE = "agents", "on_map"
KEEP_EVERY = 500
# The recordings' tiles have more padding than these games need.
RECORDED_DEPTHS = {
    **{
        f"collaborative_cooking__{n}": 4
        for n in ("asymmetric", "circuit", "cramped", "forced", "ring")
    },
    "collaborative_cooking__crowded": 11,
    "collaborative_cooking__figure_eight": 8,
    "factory_commons__either_or": 14,
    "fruit_market__concentric_rivers": 20,
    "paintball__capture_the_flag": 14,
    "paintball__king_of_the_hill": 12,
    **{f"predator_prey__{n}": 26 for n in ("alley_hunt", "orchard", "random_forest")},
    "predator_prey__open": 28,
}
TILES = "agents", "observation", "TILES"


def add(total, arrays, events):
    """Adds one frame to a digest: named arrays, whatever their shapes, and raw events."""
    for name in sorted(arrays):
        array = np.ascontiguousarray(arrays[name])
        total = zlib.crc32(array, zlib.crc32((name + array.dtype.str).encode(), total))
    for name, values in events:
        parts = (v if isinstance(v, bytes) else v.dtype.char.encode() + v.tobytes() for v in values)
        total = zlib.crc32(b"\0".join([name.encode(), *parts]), total)
    return total


def running_digests(frames):
    """Yields the digest so far every `KEEP_EVERY` frames, and at the end."""
    total = 0
    for count, (arrays, events) in enumerate(frames, 1):
        total = add(total, arrays, events)
        if count % KEEP_EVERY == 0:
            yield total
    yield total


def _whole_episode_and_more(name, seed, start):
    """`start(index)` returns an episode's first frame, and a function from actions to the next."""
    facts = catalogue.describe(name)
    actions = players.lively_actions(facts["actions"], facts["players"], seed)
    for index, length in enumerate((None, FRAMES_AFTER_RESET)):
        (arrays, events), advance = start(index)
        yield arrays, events
        frame = 0
        while frame != length and not arrays["done"]:
            arrays, events = advance(next(actions))
            frame += 1
            yield arrays, events


def reference_frames(name, seed):
    import reference

    built = []

    def start(index):
        stock = reference.build(name, seed=seed, episode_seed=Episode(seed, index).seed)
        built.append(stock)

        def frame(timestep):
            seen = timestep.observation
            arrays = {n: np.stack([one[n] for one in seen]) for n in seen[0] if n != "WORLD.RGB"}
            arrays |= {"WORLD.RGB": seen[0]["WORLD.RGB"], "done": timestep.last()}
            if not timestep.first():
                arrays["reward"] = np.array(timestep.reward)
            return arrays, stock.events()

        return frame(stock.reset()), lambda action: frame(stock.step(action.tolist()))

    yield from _whole_episode_and_more(name, seed, start)
    for stock in built:
        stock.close()


def native_frames(name, seed):
    """Yields what `reference_frames` should."""

    def frame(data):
        arrays = {key: value.numpy() for key, value in data["agents", "observation"].items()}
        arrays |= {"WORLD.RGB": data["RGB"].numpy(), "done": data["done"].numpy()}
        if (reward := data.get(("agents", "reward"), None)) is not None:
            arrays["reward"] = reward.numpy()
        return arrays, env.events()

    def start(_):
        data = env.reset()
        return frame(data), lambda action: frame(step(env, data.select(), action))

    with MeltingpotEnv(name, seed=seed, engine="native") as env:
        yield from _whole_episode_and_more(name, seed, start)


def long_frames(name, **options):
    """Yields every output of a batch whose rows play in different styles, resets included."""
    rows = len(ROW_STYLES)
    shared = {"seed": 7, "observations": "tiles", "events": True, "truncate": True}
    env = MeltingpotEnv(name, num_envs=rows, num_workers=0, **shared, **options)
    policies = [players.policy(style, env, row) for row, style in enumerate(ROW_STYLES)]

    def arrays_of(data):
        recorded = (each for each in data.items(True, True) if each[0] != NOT_IN_THE_RELEASE)
        return {str(key): value.numpy() for key, value in recorded}

    data = env.reset()
    for frame in range(LONG_FRAMES // rows):
        if frame == 0 or data["done"].any():
            if frame:
                data = env.reset(data.exclude(("agents", "reward")).set("_reset", data["done"]))
            yield {**arrays_of(data), "seed": np.array(env.episode_seed)}, []
        seen = zip(policies, data.get(TILES), strict=True)
        actions = np.stack([policy(env, {TILES: tiles}) for policy, tiles in seen])
        # TorchRL's own step would take as long as the frames.
        data = env._step(data.select().set(("agents", "action"), torch.from_numpy(actions)))
        arrays, events = arrays_of(data), env.events()
        arrays["events"] = np.array([len(each) for each in events])
        if frame % PICTURE_EVERY == 0:
            player = frame // PICTURE_EVERY % len(env.agent_names)
            arrays |= {"world": env.render().numpy(), "view": env.render(player).numpy()}
        yield arrays, [event for each in events for event in each]
    env.close()


def step(env, data, action):
    return env.step(data.set(("agents", "action"), torch.from_numpy(action).long()))["next"]


def load(source):
    """Returns the digests of each game that was recorded from "reference" or "release"."""
    path = FIXTURES / "sweeps" / f"{source}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(source, game, frames):
    digests, path = list(running_digests(frames)), FIXTURES / "sweeps" / f"{source}.json"
    with FileLock(Path(tempfile.gettempdir(), "torchrl-envs-recordings.lock")):
        games = sorted({**load(source), game: digests}.items())
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text("{\n" + ",\n".join(f' "{g}": {d}' for g, d in games) + "\n}\n")
        partial.replace(path)


def check(source, game, frames):
    pairs = zip(running_digests(frames), load(source)[game], strict=True)
    for index, (found, recorded) in enumerate(pairs):
        assert found == recorded, f"differs within {KEEP_EVERY} frames of {index * KEEP_EVERY}"


if __name__ == "__main__":
    torch.set_num_threads(1)
    record("release", sys.argv[1], long_frames(sys.argv[1], prefetch=False))
