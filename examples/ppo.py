"""Multi-agent PPO on a Melting Pot substrate, with TorchRL's collector and losses.

    python examples/ppo.py --out runs/first
    python examples/ppo.py --out runs/first --resume --frames 200000
    torchrl-envs evaluate runs/first/checkpoint.pt

All players share one policy. IPPO's critic sees one player's view, and MAPPO's sees them all.
"""

import argparse
import math
import shlex
import sys
import time
from pathlib import Path

import filelock
import torch
from learning_curves import plot_curves, write_curve
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.envs import InitTracker, TransformedEnv
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from tqdm import tqdm

from torchrl_envs_ext import (
    Collector,
    MeltingpotEnv,
    PlayerNetwork,
    PlayerPolicy,
    collector_state_dict,
    load_collector_state_dict,
    load_policy,
    save_policy,
    write_video,
)

STATE_VERSION = 1
VALUE = ("agents", "state_value")
ADVANTAGE = ("agents", "advantage")
# Where GAE and the loss find each player's own numbers.
KEYS = {
    "reward": ("agents", "reward"),
    "done": ("agents", "done"),
    "terminated": ("agents", "terminated"),
    "value": VALUE,
    "value_target": ("agents", "value_target"),
    "advantage": ADVANTAGE,
}


def between(kind, low, high=math.inf):
    def number(text):
        if not (low <= kind(text) <= high and math.isfinite(kind(text))):
            reach = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {reach}, got {text}")
        return kind(text)

    return number


def parse_arguments(argv):
    """Returns the options, and the training state to go on from, if any."""
    count, natural, share = between(int, 1), between(int, 0), between(float, 0, 1)
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/ppo"), help="the run's folder")
    add("--resume", action="store_true", help="go on from the checkpoint in that folder")
    add("--frames", type=count, default=40_960, help="when to stop; summed over the envs")
    add("--save-every", type=count, default=10_240, help="frames between checkpoints")
    add("--video-steps", type=natural, default=300, help="0 for no video")
    add("--device", default="cpu", help="such as cuda")
    add("--workers", type=natural, default=0, help="processes for the envs; 0 for this one")
    add("--threads", type=count, default=1, help="torch's threads")
    add = parser.add_argument_group("settings that a resumed run keeps").add_argument
    kept = [
        add("--substrate", default="coop_mining", help="see `torchrl-envs list`"),
        add("--algorithm", choices=["ippo", "mappo"], default="ippo", help="which critic"),
        add("--observations", choices=["tiles", "rgb"], default="tiles", help="ids or pixels"),
        add("--seed", type=natural, default=0, help="of the worlds, weights and sampling"),
        add("--envs", type=count, default=16, help="worlds played side by side"),
        add("--steps", type=count, default=32, help="of each env in a batch"),
        add("--epochs", type=count, default=2, help="passes over a batch"),
        add("--minibatch", type=count, default=128, help="frames in a gradient step"),
        add("--hidden", type=count, default=64, help="the width of the hidden layers"),
        add("--cell-features", type=count, default=8, help="numbers for each cell of the view"),
        add("--lr", type=share, default=1e-3, help="Adam's learning rate"),
        add("--gamma", type=share, default=0.95, help="the discount"),
        add("--lmbda", type=share, default=0.8, help="GAE's lambda"),
        add("--clip", type=share, default=0.2, help="PPO's epsilon"),
        add("--entropy", type=share, default=0.01, help="the weight of the entropy bonus"),
    ]
    args, state = parser.parse_args(argv), None
    checkpoint = args.out / "checkpoint.pt"
    if args.resume:
        if not checkpoint.exists():
            parser.error(f"There is no {checkpoint}. Name the run with --out, or drop --resume.")
        state = load_policy(checkpoint).training_state
        if not isinstance(state, dict) or state.get("ppo_version") != STATE_VERSION:
            parser.error(f"{checkpoint} holds no version {STATE_VERSION} state of this script.")
        parser.set_defaults(frames=state["frames"], **state["settings"])
        args = parser.parse_args(argv)
        for name, value in state["settings"].items():
            if getattr(args, name) != value:
                flag = f"--{name.replace('_', '-')}"
                parser.error(f"This run has {flag} {value}. Drop {flag}, or start another run.")
    elif checkpoint.exists():
        parser.error(f"{checkpoint} exists. Pass --resume, or another --out.")
    try:
        torch.zeros(1, device=args.device)
    except (RuntimeError, AssertionError) as error:
        parser.error(f"torch cannot use --device {args.device}: {error}")
    args.settings = {option.dest: getattr(args, option.dest) for option in kept}
    return args, state


def make_env(args, **kwargs):
    return MeltingpotEnv(
        args.substrate,
        observations=args.observations,
        permitted_only=True,  # Train on what evaluation will show.
        truncate=True,  # So that GAE looks past a time limit.
        float_dtype=torch.float32,
        device=args.device,
        **kwargs,
    )


class CentralCritic(nn.Module):
    """Values each player's lot from its own features and the mean of everyone's."""

    def __init__(self, encoder, width):
        super().__init__()
        self.encoder = encoder
        self.head = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, *observations):
        own = self.encoder(*observations)  # (..., players, width)
        everyone = own.mean(-2, keepdim=True).expand_as(own)
        return self.head(torch.cat([own, everyone], -1))


def make_networks(env, args):
    size = {"hidden": args.hidden, "cell_features": args.cell_features}
    policy = PlayerPolicy(env, **size)
    if args.algorithm == "ippo":
        value = PlayerNetwork(env, 1, **size)
    else:
        value = CentralCritic(PlayerNetwork(env, args.hidden, **size), args.hidden)
    critic = TensorDictModule(value, in_keys=policy.in_keys, out_keys=[VALUE])
    return policy, critic.to(args.device)


def learn(batch, critic, gae, loss, optimizer, args):
    """Takes PPO's gradient steps on a batch of shape (envs, steps); returns the mean losses."""
    after = batch["next"]
    for flag in ("done", "terminated"):  # An episode ends for all its players at once.
        after["agents", flag] = after[flag].unsqueeze(-1).expand_as(after["agents", "reward"])
    with torch.no_grad():
        critic(batch)
        critic(after)
        gae(batch)
    advantage = batch[ADVANTAGE]
    batch[ADVANTAGE] = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)

    frames, history = batch.exclude("next", "collector").reshape(-1), []
    for _ in range(args.epochs):
        for indices in torch.randperm(len(frames)).split(args.minibatch):
            terms = loss(frames[indices])
            optimizer.zero_grad()
            (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
            nn.utils.clip_grad_norm_(loss.parameters(), 1.0)
            optimizer.step()
            history.append(terms.select("loss_critic", "entropy", "kl_approx").detach())
    return {name: values.mean().item() for name, values in torch.stack(history).items()}


def train(env, args, state):
    """Returns the trained policy, having written its checkpoint and its curve."""
    policy, critic = make_networks(env, args)
    env = TransformedEnv(env, InitTracker())  # TorchRL's collector warns if it is missing.
    collector = Collector(env, policy, frames_per_batch=args.envs * args.steps)
    gae = GAE(gamma=args.gamma, lmbda=args.lmbda, value_network=None, device=args.device)
    gae.set_keys(**KEYS)
    loss = ClipPPOLoss(
        policy, critic, clip_epsilon=args.clip, entropy_coeff=args.entropy, functional=False
    )
    loss.set_keys(**KEYS, action=env.action_key, sample_log_prob=("agents", "action_log_prob"))
    optimizer = torch.optim.Adam(loss.parameters(), args.lr)

    curve, frames, started = [], 0, 0.0
    if state is not None:
        critic.load_state_dict(state["critic"])
        optimizer.load_state_dict(state["optimizer"])
        # The policy's weights, every world in mid-episode, and torch's generators.
        load_collector_state_dict(collector, state["collector"])
        curve = state["curve"]
        write_curve(args.out, curve)  # The checkpoint alone is enough to resume from.
        frames, started = curve[-1]["frames"], -curve[-1]["cpu_seconds"]
    started += time.process_time()

    batches, saved_at = iter(collector), frames
    with tqdm(total=args.frames, initial=frames, unit="frame", disable=None) as bar:
        while frames < args.frames:
            batch = next(batches)
            losses = learn(batch, critic, gae, loss, optimizer, args)
            frames += batch.numel()
            reward = 1000 * batch["next", "agents", "reward"].mean().item()
            seconds = time.process_time() - started
            curve.append(
                {"frames": frames, "cpu_seconds": seconds, "reward_per_1000": reward, **losses}
            )
            bar.set_postfix(reward_per_1000=reward, refresh=False)
            bar.update(batch.numel())
            if frames - saved_at >= args.save_every or frames >= args.frames:
                state = {
                    "ppo_version": STATE_VERSION,
                    "settings": args.settings,
                    "frames": args.frames,
                    "curve": curve,
                    "critic": critic.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "collector": collector_state_dict(collector),
                }
                save_policy(args.out / "checkpoint.pt", policy, state)
                write_curve(args.out, curve)
                saved_at = frames
    collector.shutdown()
    print(f"{frames:,} frames trained in {curve[-1]['cpu_seconds']:.0f} CPU-seconds")
    return policy


@torch.no_grad()
def film(env, policy, steps):
    """Yields the world's picture while the policy plays, for one episode at most."""
    data = env.reset()
    for _ in range(steps):
        yield env.render()
        data = env.step_mdp(env.step(policy(data)))
        if data["done"].item():
            return


def run(args, state):
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)

    env = make_env(args, seed=args.seed, num_envs=args.envs, num_workers=args.workers)
    try:
        policy = train(env, args, state)
    finally:
        env.close()
    plot_curves([args.out], args.out / "curve.png")

    if args.video_steps:
        env = make_env(args, seed=args.seed)
        try:
            write_video(args.out / "video.gif", film(env, policy, args.video_steps), scale=2)
        finally:
            env.close()
    checkpoint = args.out.absolute() / "checkpoint.pt"
    print(f"Next: torchrl-envs evaluate {shlex.quote(str(checkpoint))}")


def main(argv=None):
    out = parse_arguments(argv)[0].out
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        sys.exit(f"Another run is training in {out}. Stop it first, or pass another --out.")
    with lock:
        run(*parse_arguments(argv))  # Again, since another run may have saved meanwhile.


if __name__ == "__main__":
    main()
