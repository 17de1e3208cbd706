"""The second device is as strict as CUDA, or the tests on it would prove nothing."""

import copy
import io
import pickle

import pytest
import second_device
import torch

pytestmark = pytest.mark.oldest


def test_the_other_tests_run_without_it():
    assert not hasattr(torch, second_device.NAME)


@pytest.mark.parametrize(
    "mix",
    [
        lambda here, host: here + host,
        lambda here, host: host.add_(here),
        lambda here, host: torch.cat([here, host]),
        lambda here, host: host[here],
        lambda here, host: here.index_select(0, host),
        lambda here, host: here.numpy(),
        lambda here, host: here.random_(generator=torch.Generator()),
    ],
)
def test_it_refuses_to_mix_with_the_cpu(device, mix):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        mix(torch.arange(3, device=device), torch.arange(3))


def test_it_takes_the_hosts_scalars_and_indices(device):
    here = torch.arange(3, device=device)
    assert (here[torch.tensor([2, 1])] * torch.tensor(2) + 0.5).tolist() == [4.5, 2.5]


def test_it_has_a_generator_of_its_own(device):
    hosts = torch.manual_seed(3).get_state()
    first, second = (torch.rand(4, device=device).tolist() for _ in range(2))
    assert first != second and torch.get_rng_state().equal(hosts)
    torch.manual_seed(3)
    assert torch.rand(4, device=device).tolist() == first


def test_copies_stay_on_it_and_share_nothing(device):
    here, file = torch.arange(3, device=device), io.BytesIO()
    torch.save(here, file)
    file.seek(0)
    copies = copy.deepcopy(here), pickle.loads(pickle.dumps(here)), torch.load(file)
    here.zero_()
    assert [(str(each.device), each.tolist()) for each in copies] == [(device, [0, 1, 2])] * 3


def test_a_network_has_the_cpus_outputs_and_gradients(device):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 2, 2), torch.nn.Flatten(), torch.nn.LSTMCell(8, 4)
    network, pictures, results = torch.nn.Sequential(*layers), torch.randn(5, 3, 3, 3), []
    for place in "cpu", device:
        output = network.to(place)(pictures.to(place))[0]
        results.append([output, *torch.autograd.grad(output.sum(), list(network.parameters()))])
    torch.testing.assert_close(*results, check_device=False, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("device", [second_device.SECOND])
@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda here: (here + 1).sum().view(1)[:1], {}),
        (lambda here: here[here], {}),
        (lambda here: here.copy_(torch.arange(3)), {"upload": 1}),
        (lambda here: here.tolist(), {"download": 1}),
        (lambda here: bool(here.any()), {"read": 1}),
        (lambda here: here[here > 0], {"read": 1}),
        (lambda here: here.index_put_([here > 0], here[:2] * 2), {"read": 1}),
        (lambda here: here.bincount(), {"read": 1}),
    ],
)
def test_it_counts_what_a_gpus_host_waits_for(device, use, expected):
    here = torch.arange(3, device=device)
    with second_device.counting() as traffic:
        use(here)
    assert traffic == expected
