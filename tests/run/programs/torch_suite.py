"""PyTorch's own ops on "cuda" give what they give on the CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional


def in_place(x):
    y = x.clone()
    y[:, 1::2].mul_(3).T.add_(1)
    y.index_put_((torch.tensor([0, 2]),), torch.tensor(5.0))
    return y


CASES = {
    "numbers": lambda x: torch.where(x > 0, 1 - x, 0.5) % 2 + 2**x + (x > 0) * 2,
    "in place": in_place,
    "out": lambda x: torch.add(x, x.flip(0), out=x.new_empty(0)),
    "several results": lambda x: (*x.sort(-1), *x.max(0), x.nonzero(), x.unique()),
    "lists": lambda x: torch.cat(torch._foreach_add([x, x.T.T], 1)),
    "factories": lambda x: torch.eye(4, device=x.device) + torch.arange(4, device=x.device),
    "half to float": lambda x: x.half().softmax(-1, dtype=torch.float32),
    "complex": lambda x: torch.fft.rfft(x).conj() @ torch.fft.rfft(x).mH,
    "empty": lambda x: x[:0].sum(0),
    "attention": lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3),
    "linear algebra": lambda x: torch.linalg.solve(x @ x.T, x),
}


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    x = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(CASES[name](x.cuda()), CASES[name](x), check_device=False)


def test_types_that_only_a_gpu_mixes():
    x = torch.ones(16, 16, device="cuda", dtype=torch.float16, requires_grad=True)
    results = torch.native_layer_norm(x, (16,), None, None, 1e-5)
    results[0].sum().backward()
    assert [result.element_size() for result in [*results, x.grad]] == [2, 4, 4, 2]
    x = x.detach()
    assert torch.mm(x * 256, x * 256, out_dtype=torch.float32)[0, 0] == 2**20
    small, one = x.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    assert torch._scaled_mm(small, small.T, one, one, out_dtype=torch.bfloat16)[0, 0] == 16


@pytest.mark.parametrize("blocks", [1, 2])
def test_scales_by_rows_and_by_blocks(blocks):
    a = torch.ones(16, 256, device="cuda").to(torch.float8_e4m3fn)
    b = torch.ones(256, 256, device="cuda").to(torch.float8_e4m3fn).T
    of_a = torch.arange(16.0, device="cuda")[:, None].repeat(1, blocks)
    of_b = torch.full((1, 256) if blocks == 1 else (2, 2), 2.0, device="cuda")
    product = torch._scaled_mm(a, b, of_a, of_b, out_dtype=torch.float32)
    assert product[:, -1].tolist() == [512 * row for row in range(16)]


def test_a_histogram_of_integers():
    assert torch.tensor([0, 2, 2], device="cuda").histc(3, 0, 2).tolist() == [1, 0, 2]


def test_attention_by_a_named_kernel():
    x = torch.ones(1, 1, 8, 64, device="cuda", dtype=torch.float16)
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        assert torch.equal(functional.scaled_dot_product_attention(x, x, x), x)


def test_training():
    torch.manual_seed(0)
    layers = [nn.Embedding(9, 8), nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.RMSNorm(8)]
    on_cpu = nn.Sequential(*layers, nn.TransformerEncoderLayer(8, 2, 8, dropout=0), nn.Flatten())
    losses = []
    for model, device in [(copy.deepcopy(on_cpu).cuda(), "cuda"), (on_cpu, "cpu")]:
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        tokens = torch.arange(8, device=device).view(2, 4)
        for _ in range(2):
            loss = functional.cross_entropy(model(tokens), tokens[:, 0])
            loss.backward()
            optimiser.step()
        losses.append(loss.item())
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_random_numbers_follow_the_cuda_seed():
    def draws():
        torch.cuda.manual_seed(3)
        return [functional.dropout(torch.rand(9, device="cuda")).tolist() for _ in range(2)]

    first = draws()
    assert first == draws()
    assert first[0] != first[1]


def test_devices_do_not_mix():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(3, device="cuda") + torch.ones(3)


def test_streams_and_pinned_memory():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        x = torch.ones(3).pin_memory().to("cuda", non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    assert (x + 1).tolist() == [2, 2, 2]
