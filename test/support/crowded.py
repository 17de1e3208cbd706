"""Small maps of stock pieces, where random play soon does what is rare on the stock maps."""

import torch
from edits import edited

from torchrl_envs_ext.meltingpot import catalogue

# The cook has tomatoes to the west, the pot north, dishes east and the hatch south.
KITCHEN = """
#C#
OPD
#T#
"""


def kitchen():
    return edited("collaborative_cooking__cramped", ascii_map=KITCHEN)


def recipe(names, turns_to_face_west):
    """Returns the actions with which the cook makes and serves one soup."""
    right, left, use, wait = (
        names.index(n) for n in ("TURN_RIGHT", "TURN_LEFT", "INTERACT", "NOOP")
    )
    steps = [right] * turns_to_face_west + [use, wait, right, use, wait, left] * 3 + [wait] * 25
    steps += [left, left, use, wait, left, use, wait, left, left, use, wait]
    return [torch.tensor([step]) for step in steps]


def factory():
    """The stock map's upper machines, with cubes beside their mouths."""
    stock = catalogue.get_config("factory_commons__either_or").layout.ascii_map
    rows = stock.strip("\n").split("\n")
    rows[4], rows[5] = rows[4].replace(" O", "CO"), rows[5].replace(" z", "Cz")
    return edited(
        "factory_commons__either_or", ascii_map="\n".join([rows[0], *rows[3:7], rows[-1]])
    )
