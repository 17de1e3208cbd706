"""A second torch device, "npu:0", for machines that have no GPU.

As on CUDA, its tensors refuse to meet the CPU's, it has a generator of its own, and the host
must fetch a value to see it. Its memory and kernels are the CPU's, so it cannot show pinned
memory, streams, missing kernels or `torch.compile`.

torch cannot forget a device, and takes this one for the machine's accelerator. So the tests that
use it run in a process of their own, `pytest --second-device`. Put them in a file with "device"
in its name, and give them one of the lists below, or the `device` fixture.
"""

import collections
import contextlib
import ctypes
import functools

import pytest
import torch
from torch.utils import _pytree as pytree

NAME = "npu"  # TorchRL's collectors accept few names, and torch has no use for this one.
SECOND = pytest.param(f"{NAME}:0", marks=pytest.mark.second_device)
CUDA = pytest.param("cuda:0", marks=pytest.mark.cuda)
DEVICES = [SECOND, CUDA]

aten = torch.ops.aten
_generator = torch.Generator()
_counters = []


@contextlib.contextmanager
def counting():
    """Yields a Counter of the second device's "upload", "download", "read" and "synchronize".

    A read is any other operation for which a GPU's host waits, such as `item` or `nonzero`.
    """
    _counters.append(collections.Counter())
    try:
        yield _counters[-1]
    finally:
        _counters.pop()


def _count(what):
    for counter in _counters:
        counter[what] += 1


class _DLTensor(ctypes.Structure):
    """The start of DLPack's description of a tensor."""

    _fields_ = (("data", ctypes.c_void_p), ("kind", ctypes.c_int32), ("index", ctypes.c_int32))


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _alias(tensor, *, on_host):
    """Returns the same memory as a tensor of the host or of the device."""
    capsule = torch._C._to_dlpack(tensor)
    header = _open_capsule(capsule, b"dltensor").contents
    header.kind, header.index = 1 if on_host else 12, 0  # kDLCPU, kDLExtDev
    return torch._C._from_dlpack(capsule)


def _is_ours(value):
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def _copy(source, target, non_blocking=False):
    if _is_ours(source) != _is_ours(target):
        _count("download" if _is_ours(source) else "upload")
    host = [_alias(each, on_host=True) if _is_ours(each) else each for each in (target, source)]
    host[0].copy_(host[1])
    return target


def _resize(tensor, size, **options):
    return tensor.set_(tensor.new_empty(size))


def _generic_kernel(op, *args, **kwargs):
    """For operations that touch no memory, or that call others to do so."""
    return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)


def _to_copy(tensor, *, non_blocking=False, **options):
    # A copy that does not block would ask for pinned memory.
    return _generic_kernel(aten._to_copy.default, tensor, **options)


def _check_and_count(op, named):
    named = dict(named)
    indices = named.pop("indices") if isinstance(named.get("indices"), list | tuple) else None
    for value in pytree.tree_leaves(named):  # CUDA takes the host's indices and its scalars.
        is_array = isinstance(value, torch.Tensor) and value.ndim > 0
        if (is_array and not _is_ours(value)) or isinstance(value, torch.Generator):
            raise RuntimeError(f"Expected all on the same device, but {op} got {NAME} and cpu.")
    if indices is None:
        waits = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(op.tags)
    else:  # Writing through a mask. For reading, torch has called `nonzero` already.
        waits = "values" in named and any(_is_ours(i) and i.dtype == torch.bool for i in indices)
    if waits:
        _count("read")


@contextlib.contextmanager
def _own_generator():
    hosts = torch.get_rng_state()
    torch.set_rng_state(_generator.get_state())
    try:
        yield
    finally:
        _generator.set_state(torch.get_rng_state())
        torch.set_rng_state(hosts)


def _host_kernel(op, *args, **kwargs):
    """Runs the CPU's kernel on aliases of the arguments."""
    formal = {argument.name: argument for argument in op._schema.arguments}
    named = dict(zip(formal, args, strict=False)) | kwargs
    _check_and_count(op, named)
    originals = {}

    def to_host(value):
        if not _is_ours(value):
            return torch.device("cpu") if isinstance(value, torch.device) else value
        if value.numel():
            host = _alias(value, on_host=True)
        else:  # An empty `out` is resized, and an alias cannot be.
            host = torch.empty(value.shape, dtype=value.dtype, device="cpu")
        originals[id(host)] = value
        return host

    def to_device(result):
        original = originals.get(id(result))
        if original is None:
            return _alias(result, on_host=False)
        if original.shape != result.shape:
            original.set_(_alias(result, on_host=False))
        return original

    on_host = pytree.tree_map(to_host, named)
    for name, value in on_host.items():  # Python is handed a number where C++ had wrapped one.
        if isinstance(value, int | float) and isinstance(formal[name].type, torch.TensorType):
            partner = next(filter(torch.is_tensor, on_host.values()))
            on_host[name] = torch.tensor(value, dtype=torch.result_type(partner, value))
    values = list(on_host.values())
    draws = torch.Tag.nondeterministic_seeded in op.tags
    with _own_generator() if draws else contextlib.nullcontext():
        results = op(*values[: len(args)], **{name: on_host[name] for name in kwargs})
    return pytree.tree_map_only(torch.Tensor, to_device, results)


def _lstm_cell(inputs, state, input_weight, hidden_weight, input_bias=None, hidden_bias=None):
    """torch would look for a fused kernel, which the CPU lacks."""
    gates = torch.nn.functional.linear(inputs, input_weight, input_bias)
    gates = gates + torch.nn.functional.linear(state[0], hidden_weight, hidden_bias)
    admit, keep, new, show = gates.chunk(4, 1)
    cell = keep.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell


def _storage_on_device(storage):
    """With no allocator, a storage of the device can only be had from a tensor."""
    as_bytes = torch.empty(0, dtype=torch.uint8).set_(storage.cpu())
    return as_bytes.to(NAME).untyped_storage()


@functools.cache  # Once, and the libraries must stay alive.
def register():
    from torch.utils import backend_registration

    class Backend(backend_registration._DummyBackendModule):
        manual_seed = manual_seed_all = staticmethod(_generator.manual_seed)
        get_rng_state = staticmethod(lambda device=None: _generator.get_state())
        set_rng_state = staticmethod(lambda state, device=None: _generator.set_state(state))
        synchronize = staticmethod(lambda device=None: _count("synchronize"))
        get_amp_supported_dtype = staticmethod(lambda: [torch.float16, torch.bfloat16])

    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    torch.autograd.set_multithreading_enabled(False)  # It has no streams for the engine's threads.

    kernels = {"_copy_from": _copy, "_copy_from_and_resize": _copy}
    kernels |= {"resize_": _resize, "_to_copy": _to_copy}
    views = [aten.as_strided.default, aten.view.default, aten._reshape_alias.default]
    views += [aten.unfold.default, aten.set_.source_Tensor, aten.set_.source_Storage]
    views += [aten.set_.source_Storage_storage_offset]
    kernels |= {op: functools.partial(_generic_kernel, op) for op in views}
    for op in aten.convolution.default, aten.convolution_backward.default:  # They skip a fallback.
        kernels[op] = functools.partial(_host_kernel, op)
    special, rest = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for op, kernel in kernels.items():
        special.impl(op, kernel, "PrivateUse1")
    special.impl("lstm_cell", _lstm_cell, "AutogradPrivateUse1")
    rest.fallback(_host_kernel, "PrivateUse1")

    def load(storage, location):
        return _storage_on_device(storage) if location.startswith(NAME) else None

    def clone(storage, usual=torch.UntypedStorage.clone):
        return (_storage_on_device if storage.device.type == NAME else usual)(storage)

    torch.serialization.register_package(0, lambda storage: None, load)
    torch.UntypedStorage.clone = clone  # For deepcopy.
    return special, rest
