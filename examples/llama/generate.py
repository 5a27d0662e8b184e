"""Continues a prompt with llama.cpp's program, and fails unless PyTorch agrees with each token.

python generate.py ./llama "The capital of France is" --tokens 20
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

FILES = ["config.json", "model.safetensors", "tokenizer*"]

# How far a token's logit may be below the best. Logits are some tens, where bf16 has steps of 1/4.
SLACK = {"f32": 0.0, "bf16": 0.5}
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def shortfalls(folder: str, prompt: list[int], tokens: list[int]) -> list[float]:
    """Of each token's logit from the best, in f32 and after the same tokens."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
    return [float(row.max() - row[token]) for row, token in zip(logits, tokens, strict=True)]


def pytorch_rate(folder: str, dtype: str, prompt: list[int], count: int) -> float:
    """Tokens a second of transformers' own `generate`, once it is warm."""
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=TYPES[dtype])
    model.cuda()
    for _ in range(2):
        start = time.perf_counter()
        given = torch.tensor([prompt], device="cuda")
        model.generate(given, do_sample=False, min_new_tokens=count, max_new_tokens=count).cpu()
    return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--dtype", choices=TYPES, default="f32")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--emulator", help="kassay's stand-in libcudart, to run with no GPU")
    args = parser.parse_args()

    is_folder = Path(args.model).is_dir()
    folder = args.model if is_folder else snapshot_download(args.model, allow_patterns=FILES)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.encode(args.prompt)
    words = [args.program.resolve(), folder, args.dtype, *map(str, [args.tokens, *prompt])]
    environment = os.environ | ({"LD_PRELOAD": args.emulator} if args.emulator else {})
    *numbers, rate = subprocess.check_output(words, env=environment).split()
    ours = list(map(int, numbers))
    print(tokenizer.decode(prompt + ours))
    below = shortfalls(folder, prompt, ours)
    for place, shortfall in enumerate(below):
        if shortfall > SLACK[args.dtype]:
            sys.exit(f"for PyTorch, the logit of token {place} is {shortfall:.3g} below the best")
    print(f"{below.count(0)} of {len(ours)} tokens are PyTorch's best in f32")
    if not args.emulator:
        theirs = pytorch_rate(folder, args.dtype, prompt, args.tokens)
        print(f"{float(rate):.0f} tokens a second, and {theirs:.0f} in PyTorch")


if __name__ == "__main__":
    main()
