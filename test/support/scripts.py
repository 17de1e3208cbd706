"""Short scripted games with one digest each, recorded from the reference.

They let an engine be checked where the Lua is not at hand: without Python, or on another processor.
`python scripts.py` records fixtures/digests.json.
"""

import functools
import json
import zlib

import numpy as np
import players
import recordings
from paths import FIXTURES

from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Episode

FRAMES = 150
DIGESTS = FIXTURES / "digests.json"


@functools.cache
def recorded():
    """Returns each substrate's digest, and the engine's names of what went into it."""
    return json.loads(DIGESTS.read_text())


def actions(name):
    facts = catalogue.describe(name)
    source = players.lively_actions(facts["actions"], facts["players"], 0)
    return [next(source).tolist() for _ in range(FRAMES)]


def add_frame(digest, arrays, rewards):
    for array in (*arrays, rewards):
        digest = zlib.crc32(np.ascontiguousarray(array), digest)
    return digest


def record(name):
    import reference

    digest, index, timestep = 0, 0, None
    for action in actions(name):
        if timestep is None or timestep.last():
            stock = reference.build(name, seed=0, episode_seed=Episode(0, index).seed)
            stock.reset()
            index += 1
        timestep = stock.step(action)
        seen = timestep.observation
        own = sorted(seen[0].keys() - {"COLLECTIVE_REWARD", "WORLD.RGB"})
        arrays = [*(player[key] for key in own for player in seen), seen[0]["WORLD.RGB"]]
        digest = add_frame(digest, arrays, timestep.reward)
    return {"observations": own, "digest": digest}


def play(env, name):
    return list(digests(env, name))[-1]


def digests(env, name):
    """Plays the recorded actions in an env with seed 0, and yields the digest so far."""
    digest, data = 0, None
    for action in actions(name):
        data = recordings.step(
            env, env.reset() if data is None or data["done"] else data, np.array(action)
        )
        own = (data["agents", "observation", key] for key in recorded()[name]["observations"])
        digest = add_frame(digest, [*own, data["RGB"]], data["agents", "reward"])
        yield digest


def write(name, path):
    """Writes the file that engine/test/script.h reads."""
    blueprint, entry = Blueprint(name), recorded()[name]
    numbers = range(1, len(blueprint.roles) + 1)
    names = [*(f"{n}.{key}" for key in entry["observations"] for n in numbers), "WORLD.RGB"]
    words = [blueprint.settings(0).script().parent.name, entry["digest"], len(names), *names]
    words.append(len(blueprint.action_set))
    for action in blueprint.action_set:
        words += [len(action), *action, *action.values()]
    words.append(FRAMES)
    for frame in actions(name):
        words += [len(frame), *frame]
    path.write_text(" ".join(map(str, [*words, blueprint.settings(0).text])))
    return path


if __name__ == "__main__":
    lines = (f' "{name}": {json.dumps(record(name))}' for name in catalogue.substrates())
    DIGESTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
