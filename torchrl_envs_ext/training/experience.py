"""A collector's batch as an algorithm sees it."""

from __future__ import annotations

import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext._compat import trusted_tensordict
from torchrl_envs_ext.meltingpot.keys import BACKGROUND_REWARD, EVENTS, PLAYERS, RAW_REWARD
from torchrl_envs_ext.meltingpot.user_transform import GROUP
from torchrl_envs_ext.training.actor import Played, observations_in
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.passes import TorchPasses
from torchrl_envs_ext.training.roster import Roster


@torch.no_grad()
def experience_of(
    batch: TensorDictBase,
    played: Played,
    networks: ActorCritics,
    passes: TorchPasses,
    history: PlayerHistory,
    roster: Roster,
) -> TensorDict:
    """Returns a TensorDict of shape (worlds, steps, players). It moves `history` on."""
    own, after, by_time = batch.get(GROUP), batch.get("next"), played.member.shape
    paid, done, terminated = after.get(GROUP), after.get("done"), after.get("terminated")
    before, later = history.advance(paid, played.starts)
    features = played.features.flatten(0, 2)
    extras = networks.critic_extras(features, before, roster.focal)
    value = passes.values(passes.assign(played.member), features, extras).view(by_time)

    # The actor has seen every state but those in which a row of the batch was cut short.
    is_cut = (done & ~terminated)[..., 0]
    is_cut[:, -1] = True
    (worlds, steps), following = is_cut.nonzero(as_tuple=True), value.roll(-1, 0)
    rows = passes.assign(played.member[steps, worlds])
    flat = worlds * len(value) + steps
    seen = [
        p.flatten(0, 1).index_select(0, flat).flatten(0, 1)
        for p in observations_in(after, networks)
    ]
    memory = (
        None if played.later_memory is None else played.later_memory[steps, worlds].flatten(0, 1)
    )
    features = passes.features(rows, seen, memory)
    last_extras = networks.critic_extras(features, later[steps, worlds], roster.focal)
    following[steps, worlds] = passes.values(rows, features, last_extras).view(len(flat), -1)

    worked_out = {
        "log_prob": played.log_prob,
        "value": value,
        "next_value": following,
        "member": played.member,
        "history": before,
        "row": torch.arange(value.numel(), device=value.device).view(by_time),
    }
    shape = own.shape
    flags = {"done": done, "terminated": terminated, "is_init": played.starts.transpose(0, 1)}
    flags["is_focal"] = torch.tensor(roster.is_focal, device=value.device)
    entries = {
        "observation": own.get(PLAYERS),
        "next_observation": paid.get(PLAYERS),
        "action": own.get("action"),
        "reward": paid.get("reward")[..., 0],
        "raw_reward": paid.get(RAW_REWARD, paid.get("reward"))[..., 0],
        **{name: each.transpose(0, 1).contiguous() for name, each in worked_out.items()},
        **{name: flag.expand(shape) for name, flag in flags.items()},
    }
    if (events := paid.get(EVENTS, None)) is not None:
        entries[EVENTS] = events
    if (bots := after.get(BACKGROUND_REWARD[-1], None)) is not None:
        entries[BACKGROUND_REWARD[-1]] = bots[:, :, None].expand(*shape, -1)
    return trusted_tensordict(entries, shape, None)
