"""`processes=`, and the same under torchrun. Nothing here listens beyond loopback."""

import os
import subprocess
import sys
import threading

import psutil
import pytest
import torch
from no_network import with_only_loopback
from pieces import Dying, LastAction, Torso
from training_runs import GAME, HARVEST, QUIET, SMALL, outcome

from torchrl_envs_ext import PPO, load_policy, train
from torchrl_envs_ext.training.peers import GlooPeers

pytestmark = pytest.mark.usefixtures("no_plots")
CODE = {"transform": LastAction, "network": Torso, "algorithm": Dying}
RUN = {"processes": 2, "lstm": True, "population": 3, **GAME, **SMALL, **QUIET}


class Listening:
    """A logger that notes where this process and its children listen."""

    def __init__(self):
        self.addresses = set()

    def log_hparams(self, settings):
        for process in psutil.Process(), *psutil.Process().children():
            listening = (c for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
            self.addresses |= {(process.pid, each.laddr.ip) for each in listening}

    def log_scalar(self, name, value, step):
        pass


def test_a_killed_process_ends_the_run_which_resumes_as_if_it_had_not(tmp_path, monkeypatch):
    logger, others = Listening(), psutil.Process().children()
    whole = train(HARVEST, tmp_path / "whole", frames=240, logger=logger, **CODE, **RUN)
    assert whole.curve["frames"].tolist() == [48, 96, 144, 192, 240]
    assert {ip for _, ip in logger.addresses} == {"127.0.0.1"} and len(logger.addresses) > 1
    state = load_policy(whole.checkpoint, network=Torso).training_state["trainer"]["processes"]
    assert state[0]["collector"]["env"]["rows"] != state[1]["collector"]["env"]["rows"]

    monkeypatch.setenv("DYING", f"kill {os.getpid()}")
    with pytest.raises(
        OSError, match=r"process 1 was killed by SIGKILL\. The last checkpoint is whole"
    ):
        train(HARVEST, tmp_path, frames=240, save_every=1e-9, **CODE, **RUN)
    monkeypatch.delenv("DYING")
    assert outcome(train(out=tmp_path, resume=True, **CODE, **QUIET)) == outcome(whole)
    assert psutil.Process().children() == others


@pytest.mark.sweep
def test_another_processs_error_is_told(tmp_path, monkeypatch):
    monkeypatch.setenv("DYING", f"boom {os.getpid()}")
    with pytest.raises(OSError, match=r"process 1 raised .*The algorithm Dying .*KeyError: 'boom'"):
        train(HARVEST, tmp_path, frames=240, **CODE, **RUN)


@pytest.mark.sweep
def test_weights_that_drift_apart_are_refused(tmp_path):
    class Drifting(PPO):
        def update(self, loss):
            self.networks.members[0].value.bias.data += loss.item()

    with pytest.raises(ValueError, match="Drifting left the processes with different weights"):
        train(HARVEST, tmp_path, frames=48, algorithm=Drifting, **RUN)


SCRIPT = """
import sys
from torchrl_envs_ext import train
for options in {"frames": 48}, {"frames": 96, "resume": True}:
    run = train(sys.argv[1], sys.argv[2], **options, **eval(sys.argv[3]))
assert run.checkpoint.exists()
"""


@pytest.mark.sweep
def test_torchrun_gives_the_same_run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    arguments = [tmp_path / "script.py", HARVEST, tmp_path / "launched", repr(RUN)]
    # Its own store listens on every interface.
    command = with_only_loopback(*launcher, "--master-addr", "127.0.0.1", *arguments)
    subprocess.run(command, check=True)
    launched = train(out=tmp_path / "launched", resume=True, **QUIET)
    assert outcome(launched) == outcome(train(HARVEST, tmp_path, frames=96, **RUN))


@pytest.mark.parametrize("size", [3, 5])
def test_peers_sum_and_gather(size):
    store, results = torch.distributed.HashStore(), {}
    messages = [b"ab " * 400 * rank for rank in range(size)]

    def work(rank):
        peers = GlooPeers(store, rank, size, loopback=True)
        total = peers.total(torch.tensor([rank, 1.0])).tolist()
        results[rank] = total, peers.gather(messages[rank]), peers.gather(b"")

    threads = [threading.Thread(target=work, args=[rank]) for rank in range(size)]
    for act in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            act(thread)
    assert list(results.values()) == [([sum(range(size)), size], messages, [b""] * size)] * size
