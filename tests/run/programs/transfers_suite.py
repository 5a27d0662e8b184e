"""Copies that do not block. Those named `planted` use the host's memory without waiting."""

import pytest
import torch


def download(wait):
    x = torch.arange(6.0, device="cuda").view(2, 3)
    host = x.T.to("cpu", torch.float64, non_blocking=True)
    wait()
    assert host.tolist() == [[0, 3], [1, 4], [2, 5]]


def upload(wait):
    host = torch.ones(2, 3).pin_memory()
    x = torch.empty(2, 3, device="cuda").copy_(host[0], non_blocking=True)  # upload
    host[1] = 2
    wait()
    host[0] = 2
    assert x.sum() == 6


def download_each(wait):
    host = torch.zeros(3).pin_memory()
    torch._foreach_copy_([host], [torch.ones(3, device="cuda")], non_blocking=True)
    wait()
    assert host.sum() == 3


def assign_under_a_mask():
    x = torch.ones(3, device="cuda")
    x[x > 0] = 2 * x


@pytest.mark.parametrize("transfer", [download, upload, download_each])
def test_sound(transfer):
    transfer(assign_under_a_mask)
    transfer(lambda: torch.ones(3, device="cuda")[torch.arange(2)])
    transfer(torch.cuda.synchronize)
    transfer(lambda: torch.zeros(1, device="cuda").item())


@pytest.mark.parametrize("transfer", [download, upload, download_each])
def test_planted(transfer):
    transfer(lambda: None)


def test_pinned_memory_is_dropped_at_once():
    parts = [torch.full((3,), n).pin_memory().cuda(non_blocking=True) for n in range(4)]
    assert torch.stack(parts)[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_round_trip_on_one_stream(non_blocking):
    host = torch.arange(3, device="cuda").to("cpu", non_blocking=True)
    assert host.cuda(non_blocking=non_blocking).tolist() == [0, 1, 2]


def test_pageable_memory_is_free_on_return():
    host = torch.ones(3)
    x = host.cuda(non_blocking=True)
    host.fill_(2)
    assert x.sum() == 3


def test_rows_of_one_buffer_are_read_from_a_file_in_turn(tmp_path):
    (tmp_path / "file").write_bytes(bytes([1] * 10000 + [2] * 10000))
    rows, parts = torch.empty(2, 10000, dtype=torch.uint8, pin_memory=True), []
    with (tmp_path / "file").open("rb", buffering=0) as file:
        for row in rows:
            file.readinto(row.numpy())
            parts.append(row.cuda(non_blocking=True))
    assert torch.stack(parts)[:, -1].tolist() == [1, 2]
