"""Arrays of libraries that kassay does not know, and arrays on another GPU than the current."""

import contextlib
import sys
from types import SimpleNamespace

import kassay
import numpy as np
import pytest
import torch
from kassay import _core


class Foreign:
    """It has DLPack and nothing else."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class ForeignOnGpu(Foreign):
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, dl_device=None, **options):
        if dl_device != (1, 0):
            raise BufferError("this mock can only be copied to the host")
        return self.tensor.__dlpack__(**options)


@pytest.mark.parametrize("kind", [Foreign, ForeignOnGpu])
@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_a_dlpack_result_is_judged(kind, dtype):
    keys = {"arrays": "torch", "dtypes": [dtype], "fuzz": 40}
    assert kassay.check("neg", lambda x: kind(-x), **keys).passed
    with pytest.raises(kassay.CheckFailed, match=r"y\[\d+, \d+\]"):
        kassay.check("neg", lambda x: kind(x.clone()), **keys)


def test_every_bf16_is_read_with_no_other_package(monkeypatch):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16).view(256, 256)
    layouts = [every, every.T, every[3::5, 7::2], every[:1].expand(3, 256), every[:0], every[5, 5]]
    wanted = [-one.double().numpy() for one in layouts]
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    for tensor, values in zip(layouts, wanted, strict=True):
        np.testing.assert_array_equal(kassay.reference.neg(Foreign(tensor)), values)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.int8])
def test_every_quantised_value_comes_through_dlpack(dtype):
    every = torch.arange(256, dtype=torch.uint8).view(dtype).view(16, 16)
    scale, y = np.ones(16, np.float32), np.empty((16, 16), np.float32)
    np.testing.assert_array_equal(
        kassay.reference.dequantize(Foreign(every), scale), every.double()
    )
    finite = every.float().nan_to_num(0, 0, 0).to(dtype)
    kassay.kernels.dequantize(Foreign(finite), scale, y=y)
    np.testing.assert_array_equal(y, finite.float())


def test_a_kernel_takes_a_dlpack_bf16():
    x = torch.tensor([1.5, -3]).bfloat16()
    y = kassay.kernels.neg(Foreign(x))
    assert (str(y.dtype), y.tolist()) == ("bfloat16", [-1.5, 3])
    with pytest.raises(ValueError, match="read-only"):
        kassay.kernels.neg(Foreign(x), y=Foreign(x.clone()))


class TwoGpus:
    """As much of PyTorch and CuPy as a launch uses. An address or a stream tells its GPU."""

    float32, uint8 = "float32", "uint8"

    def __init__(self, package):
        self.package, self.current, self.cuda = package, 0, self

    @contextlib.contextmanager
    def device(self, gpu):
        before, self.current = self.current, gpu
        try:
            yield
        finally:
            self.current = before

    def current_stream(self):
        return SimpleNamespace(cuda_stream=100 + self.current, ptr=100 + self.current)

    Device, get_current_stream = device, current_stream

    def empty(self, shape, dtype, device="cuda"):
        assert device == "cuda"
        array = type("Array", (), {"__module__": self.package, "is_cuda": True, "itemsize": 4})()
        array.shape, array.dtype, array.strides = tuple(shape), dtype, [4] * len(shape)
        array.device = SimpleNamespace(index=self.current, id=self.current)
        array.data = SimpleNamespace(ptr=1000 + self.current)
        array.data_ptr, array.stride = lambda: array.data.ptr, lambda: [1] * len(shape)
        array.reshape = lambda _: array
        return array

    def on(self, gpu):
        with self.device(gpu):
            return self.empty([1, 3], "float32")


@pytest.fixture(params=["torch", "cupy"])
def gpus(request, monkeypatch):
    monkeypatch.setitem(sys.modules, request.param, TwoGpus(request.param))
    return sys.modules[request.param]


def test_a_kernel_runs_on_its_operands_gpu(gpus, monkeypatch):
    calls = []

    def launch(op, views, settings, workspace, stream):
        addresses = {view.address for view in [*views.values(), workspace] if view}
        calls.append((gpus.current, addresses, stream))
        return 16

    monkeypatch.setattr(_core, "launch", launch)
    y = kassay.kernels.add(gpus.on(1), gpus.on(1))
    # The workspace's size is asked for, and then the kernel is launched.
    assert calls == [(1, {1001}, 0), (1, {1001}, 101)]
    assert (y.device.index, gpus.current) == (1, 0)


def test_operands_on_two_gpus_are_refused(gpus):
    with pytest.raises(ValueError, match="a is on GPU 1 and b on GPU 0: move all operands to one"):
        kassay.kernels.add(gpus.on(1), gpus.on(0))
    with pytest.raises(ValueError, match="a is on GPU 0 and y on GPU 1"):
        kassay.kernels.add(gpus.on(0), gpus.on(0), y=gpus.on(1))
