"""What `kassay bench --peers` times in PyTorch must be the op, or the ratios mean nothing."""

import json
import re

import kassay
import numpy as np
import pytest
import torch
from calls import bind
from forms import FORMS
from kassay import _core

# Its stream of numbers is its own.
JUDGED = [op for op, form in FORMS.items() if form.peers and op != "randn"]
# PyTorch and flash-linear-attention have no CPU kernel for these.
GPU_ONLY = re.compile(r"(lstm|gru)_cell|delta_rule|rms_norm_backward|scaled_matmul")
SIZES = {"rows": 12, "table_rows": 12, "seg": 4}
# Beside each op's own workloads, which shrink.
OPTIONS = {
    "add_rms_norm": ["rows=3 cols=8 gamma_offset=1 update gamma"],
    "cross_entropy": ["rows=9 cols=3 ignore_index=1 label_smoothing=0.1"],
    "cross_entropy_backward": ["rows=9 cols=3 ignore_index=1 label_smoothing=0.1 dlogits"],
    "depthwise_conv1d": ["rows=12 channels=3 taps=3 seg=6 causal=1 bias"],
    "depthwise_conv1d_backward": ["rows=12 channels=3 taps=3 seg=6 dx dbias"],
    "rope": [
        "rows=6 heads=2 head_size=8 rotary_size=4 seg=3",
        "rows=6 heads=2 head_size=8 interleaved=1 by_positions=1 position_count=9 positions",
    ],
    "rope_backward": ["rows=6 heads=2 head_size=8 rotary_size=6 interleaved=1 dx"],
}


def shrunk(setting):
    name, size = setting[1], int(setting[2])
    return f"{name}={size if size <= 16 else SIZES.get(name, 8 + size % 2)}"


def small_rows(command, op, *workloads):
    if not workloads:
        listed = command("describe", op).stdout.split("Benchmark workloads\n")[1].split("\n\n")[0]
        workloads = re.sub(r"(\w+)=(\d+)(?![\w.])", shrunk, listed).splitlines()
        workloads += OPTIONS.get(op, [])
    flags = [word for one in workloads for word in ("--workload", one.strip())]
    done = command("bench", op, "--candidate", "cpu", "--json", "-", *flags)
    return json.loads(done.stdout)["benchmarks"]["measurements"]


@pytest.mark.parametrize("op", JUDGED)
def test_a_form_computes_its_op(op, command, on_gpu):
    if GPU_ONLY.match(op) and not on_gpu:
        pytest.skip("it needs --gpu")
    if FORMS[op].peers == ("fla",):
        pytest.importorskip("fla")
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    info = _core.op_info(op)
    for row in small_rows(command, op):
        call = bind(row, "cuda" if on_gpu else "cpu")
        before = {name: call.known[name] for name in row["shapes"]}
        before = {
            name: one.detach().cpu().clone() for name, one in before.items() if one is not None
        }
        if op == "attention_backward":
            # PyTorch keeps its own.
            lse = kassay.reference.attention(*map(before.get, "qkv"), outputs=["lse"])
            before["lse"] = torch.from_numpy(lse).float()
        got = call.function(**call.arguments)
        if call.form.finish and (op != "cross_entropy" or "probs" in got):
            finished = call.form.finish(*got.values())
            finished = finished if isinstance(finished, tuple) else [finished]
            got = dict(zip(call.form.gives.split(), finished, strict=True))
        got = {name: one for name, one in got.items() if one is not None}
        assert got

        inputs = {
            one.name: before[one.name]
            for one in info.operands
            if one.is_input and one.name in before
        }
        settings = {name: row["case"]["settings"][name] for name in info.settings}
        accumulates = settings.get("accumulate") and settings.pop("accumulate")
        wanted = getattr(kassay.reference, op)(**inputs, **settings, outputs=list(got))
        wanted = wanted if isinstance(wanted, tuple) else [wanted]
        for (name, theirs), ours in zip(got.items(), wanted, strict=True):
            ours = ours + before[name].numpy() if accumulates else ours
            in_halves = row["case"]["operands"][name]["dtype"] != "f32" or "bf16" in op
            tolerance = 3e-2 if in_halves else 1e-4
            theirs = theirs.detach().double().cpu().numpy().reshape(ours.shape)
            np.testing.assert_allclose(theirs, ours, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("extra", ["key_len", "scale=0.5"])
def test_a_form_has_no_say_on_what_it_does_not_name(extra, command):
    (row,) = small_rows(command, "softmax", f"rows=2 cols=3 {extra}")
    with pytest.raises(NotImplementedError):
        bind(row, "cpu")
