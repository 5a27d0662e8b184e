"""`kassay replay --op`, on files as NumPy and PyTorch write them."""

import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(size=(2, 3, 50)).astype(np.float32)
TARGET = RANDOM.integers(50, size=(2, 3))


@pytest.fixture
def replay(command):
    def run(op, *arguments):
        done = command("replay", "--op", op, *arguments, "--json", "report.json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(Path("report.json").read_text())["results"][0]

    return run


def test_a_quantised_checkpoint_gives_its_own_format(replay):
    x = torch.randn(4, 32)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.int8):
        save_file({"q": (20 * x).to(dtype), "scale": torch.ones(4)}, "q.safetensors")
        replay("dequantize", "q.safetensors", "--save", "kept")
    words = torch.randint(-(2**31), 2**31, (4, 8), dtype=torch.int32)
    save_file(
        {"a": x.half(), "qweight": words, "scales": torch.ones(1, 8).half()}, "gptq.safetensors"
    )
    assert replay("matmul_int4", "gptq.safetensors", "--map", "b=qweight")["cases"] == 1


def test_bytes_of_another_quantised_type_are_refused(command):
    save_file({"q": torch.ones(4, 32, dtype=torch.uint8), "scale": torch.ones(4)}, "q.safetensors")
    refused = command("replay", "--op", "dequantize", "q.safetensors")
    assert (refused.returncode, "q holds integers, and must" in refused.stderr) == (2, True)


def test_a_cache_may_hold_nan_only_in_slots_that_no_item_has(replay, command):
    tensors = {name: torch.randn(2, 4, 1, 8) for name in ("k_cache", "v_cache")}
    tensors |= {"q": torch.randn(1, 1, 2, 8), "block_table": torch.tensor([[1, 0]])}
    tensors["k_cache"][0, 2:] = tensors["v_cache"][0, 2:] = torch.nan
    for length in (6, 7):
        save_file(tensors | {"lengths": torch.tensor([length])}, f"{length}.safetensors")
    assert replay("paged_attention", "6.safetensors")["status"] == "passed"
    refused = command("replay", "--op", "paged_attention", "7.safetensors")
    assert (refused.returncode, "k_cache[0, 2, 0, 0] is nan" in refused.stderr) == (2, True)


def test_every_way_of_saving_gives_the_same_case(replay):
    np.savez("plain.npz", logits=LOGITS, target=TARGET.astype(np.uint32))
    wanted = replay("cross_entropy", "plain.npz")
    assert (wanted["check"], wanted["status"], wanted["dtype"]) == ("value", "passed", "f32")

    np.savez_compressed("unnamed.npz", np.asfortranarray(LOGITS, np.float64), TARGET.astype(">i2"))
    np.save("logits.npy", LOGITS.astype(">f4").reshape(6, 50))
    np.save("étiquettes.npy", TARGET.flatten())
    tensors = {"head.out": torch.from_numpy(LOGITS), "target": torch.from_numpy(TARGET)}
    save_file(tensors | {"other": torch.zeros(2, dtype=torch.float8_e5m2)}, "model.safetensors")
    for arguments in (
        ["unnamed.npz", "--map", "logits=arr_0", "--map", "target=arr_1"],
        ["logits.npy", "étiquettes.npy", "--map", "target=étiquettes"],
        ["model.safetensors", "--map", "logits=head.out"],
    ):
        assert replay("cross_entropy", *arguments) == wanted


def test_a_negative_label_must_be_the_ignored_one(replay, command):
    target = TARGET.astype(np.int64)
    target.flat[1] = -100
    np.savez("padded.npz", logits=LOGITS, target=target)
    assert replay("cross_entropy", "padded.npz", "--set", "ignore_index=-100")["status"] == "passed"
    refused = command("replay", "--op", "cross_entropy", "padded.npz")
    assert refused.returncode == 2
    assert "is -100, and must be ignore_index or a whole number" in refused.stderr


def test_a_file_that_gives_no_operand_is_refused(command):
    np.save("x.npy", LOGITS)
    np.save("weight.npy", LOGITS[0, 0])
    done = command("replay", "--op", "rms_norm", "x.npy", "weight.npy")
    assert done.returncode == 2
    assert "no tensor of weight.npy" in done.stderr


def test_a_large_tensor_takes_at_most_ten_times_its_size():
    np.save("x.npy", RANDOM.standard_normal((10000, 1024), np.float32))
    # A small process starts it, since a child begins with its parent's peak.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    replay = [sys.executable, "-m", "kassay", "replay", "--op", "softmax", "x.npy"]
    printed = subprocess.check_output([sys.executable, "-c", measure, *replay, "--device=emulator"])
    assert int(printed.split()[-1]) * 1024 <= 10 * Path("x.npy").stat().st_size


def test_a_wrong_element_of_a_large_tensor_is_placed(command):
    examples = Path(__file__).parents[2] / "examples/ptx"
    Path("scale.ptx").write_text((examples / "scale.ptx").read_text().replace("mul.rn", "max"))
    Path("scale.toml").write_text((examples / "scale.toml").read_text())
    x = np.ones((4200, 1024), np.float32)
    x[4000, 7] = 0.5
    np.save("x.npy", x)
    done = command("replay", "--op", "scale", "x.npy", "--bind", "scale.toml", "--set", "value=1")
    assert done.returncode == 1
    assert "y[4000, 7]: got 1, wanted 0.5" in done.stdout
    assert "(1 of 4300800 elements wrong)" in done.stdout


def test_types_and_settings(replay):
    save_file({"hidden": torch.from_numpy(LOGITS).bfloat16()}, "one.safetensors")
    assert replay("softmax", "one.safetensors")["dtype"] == "bf16"
    assert replay("softmax", "one.safetensors", "--dtype", "f16")["dtype"] == "f16"
    assert replay("rope", "one.safetensors", "--set", "heads=5", "--set", "seg=3")["cases"] == 1


def test_a_failure_is_saved_with_the_given_values(command):
    examples = Path(__file__).parents[2] / "examples/ptx"
    Path("scale.ptx").write_text((examples / "scale.ptx").read_text().replace("mul.rn", "add.rn"))
    Path("scale.toml").write_text((examples / "scale.toml").read_text())
    np.save("x.npy", LOGITS)
    assert command("replay", "--op", "scale", "x.npy", "--bind", "scale.toml").returncode == 1
    (saved,) = Path("kassay-findings").iterdir()
    assert np.array_equal(load_file(saved)["x"], LOGITS.reshape(6, 50))
    assert command("replay", saved, "--bind", "scale.toml").returncode == 1


def test_bad_files_are_refused_by_name(command):
    def refused(cause, *arguments, op="layer_norm"):
        done = command("replay", "--op", op, *arguments)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr

    np.save("x.npy", LOGITS)
    np.savez("x.npz", x=LOGITS)
    save_file({"x": torch.from_numpy(LOGITS)}, "x.safetensors")
    torch.save({"x": torch.from_numpy(LOGITS)}, "x.pt")
    for name in ("x.npy", "x.npz", "x.safetensors"):
        Path("short" + name).write_bytes(Path(name).read_bytes()[:-40])
        refused(f"short{name}: it is", "short" + name)
    flipped = bytearray(Path("x.npz").read_bytes())
    flipped[400] ^= 1
    npy = Path("x.npy").read_bytes()
    for contents, cause in {
        bytes(flipped): "CRC",
        b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**31): "its header has 2147483648 bytes",
        struct.pack("<Q", 2**60) + b"{}": "the limit is 16 MiB",
        npy.replace(b"(2, 3, 50), }      ", b"(99999, 9999999), }"): "the limit is 2^28",
        npy.replace(b"<f4", b"<c8"): "'<c8' is not a real number",
        b"1, 2, 3, 4, 5": "is not safetensors, .npy or .npz",
    }.items():
        Path("bad").write_bytes(contents)
        refused(cause, "bad")
    refused("x.pt: it is a pickle", "x.pt")
    refused("nowhere.npy: No such file", "nowhere.npy")

    np.save("gamma.npy", np.ones(49))
    np.save("target.npy", np.full(6, -100))
    np.save("nan.npy", np.full(6, np.nan))
    refused("gamma has the shape [49], and must have [cols] = [50]", "x.npy", "gamma.npy")
    refused("target[0] is -100", "x.npy", "target.npy", "--map", "logits=x", op="cross_entropy")
    refused("outside the op's domain", "nan.npy")
    refused("did you mean 'gamma'", "x.npy", "--map", "gama=x")
    refused("did you mean 'eps'", "x.npy", "--set", "epss=1")
    refused("--map x=TENSOR", "gamma.npy", "nan.npy")


def test_a_real_models_layers_raise_no_false_alarm(replay):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    text = "A kernel that is fast and wrong is of no use to anyone, so test it first."
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    seen = {}
    for path, module in model.named_modules():
        module.register_forward_hook(
            lambda _, given, got, path=path: seen.update({path: (given, got)})
        )
    with torch.no_grad():
        logits = model(tokens).logits

    cases = [
        ("cross_entropy", {"logits": logits[:, :-1], "target": tokens[:, 1:]}, []),
        ("softmax", {"x": logits[:, :4]}, []),
    ]
    # The later layers hold activations of several thousands beside others near 1.
    for layer in (0, 3, 5):
        block, at = model.transformer.h[layer], f"transformer.h.{layer}"
        x = seen[f"{at}.ln_2"][0][0]
        q, k, v = seen[f"{at}.attn.c_attn"][1].unflatten(2, (3, 12, 64)).permute(2, 0, 3, 1, 4)
        cases += [
            ("layer_norm", {"x": x, "gamma": block.ln_2.weight, "beta": block.ln_2.bias}, []),
            ("layer_norm_backward", {"x": x, "gamma": block.ln_2.weight, "dy": x.flip(1)}, []),
            ("gelu", {"x": seen[f"{at}.mlp.c_fc"][1]}, []),
            ("attention", {"q": q, "k": k, "v": v}, ["--set", "causal=true"]),
            ("gemm", {"a": x, "b": block.mlp.c_fc.weight[:, :64]}, ["--dtype", "f32"]),
        ]
    for op, tensors, options in cases:
        save_file(
            {key: one.detach().contiguous() for key, one in tensors.items()}, "layer.safetensors"
        )
        both = ["--candidate", "kassay", "--candidate", "cpu"]
        dtypes = [] if "--dtype" in options else ["--dtype", "f32,bf16"]
        assert replay(op, "layer.safetensors", *both, *dtypes, *options)["status"] == "passed"
