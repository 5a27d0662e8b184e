"""Copies that do not block. Those named `planted` use the host's memory without waiting."""

import pytest
import torch


def download(wait):
    x = torch.arange(6.0, device="cuda").view(2, 3)
    host = x.T.to("cpu", torch.float64, non_blocking=True)
    wait()
    assert host.tolist() == [[0, 3], [1, 4], [2, 5]]


def upload(wait):
    host = torch.ones(3).pin_memory()
    x = torch.empty(2, 3, device="cuda").copy_(host, non_blocking=True)
    wait()
    host.fill_(2)
    assert x.sum() == 6


@pytest.mark.parametrize("transfer", [download, upload])
def test_sound(transfer):
    transfer(torch.cuda.synchronize)
    transfer(lambda: torch.zeros(1, device="cuda").item())


@pytest.mark.parametrize("transfer", [download, upload])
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
