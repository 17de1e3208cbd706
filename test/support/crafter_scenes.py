"""Stock Crafter as a reference, and ways to stage a situation in a game."""

import crafter
import torch
from crafter import constants


class Stock(crafter.Env):
    """Stock Crafter, but that it despawns by order of arrival in a chunk, not by address."""

    def reset(self):
        picture = super().reset()
        world = self._world
        self._arrivals = list(world.objects)
        add, move = world.add, world.move

        def adding(thing):
            add(thing)
            self._arrivals.append(thing)

        def moving(thing, position):
            before = world.chunk_key(thing.pos)
            move(thing, position)
            if world.chunk_key(thing.pos) != before:
                self._arrivals.remove(thing)
                self._arrivals.append(thing)

        world.add, world.move = adding, moving
        return picture

    def _balance_chunk(self, chunk, things):
        super()._balance_chunk(chunk, sorted(things, key=self._arrivals.index))


def act(env, name):
    """Plays the named action in every row, and returns what follows."""
    data = env.observe().set("action", torch.full(env.batch_size, constants.actions.index(name)))
    return env.step(data)["next"]


def always(name):
    """Returns a policy that plays the named action."""
    return lambda td: td.set("action", torch.full(td.batch_size, constants.actions.index(name)))


def face(game, material, **inventory):
    """Puts a material in front of a `crafter.Env`'s player, and items in its hands."""
    world, player = game._world, game._player
    position = player.pos + player.facing
    if thing := world[position][1]:
        world.remove(thing)
    world[position] = material
    player.inventory.update(inventory)
    return position
