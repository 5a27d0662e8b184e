"""Continues a prompt with llama.cpp's program, and fails unless PyTorch gives the same tokens.

python generate.py ./llama "The capital of France is" --tokens 20
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

FILES = ["config.json", "model.safetensors", "tokenizer*"]


def pytorch_tokens(folder: str, prompt: list[int], count: int) -> list[int]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(count):
            tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--emulator", help="kassay's stand-in libcudart, to run with no GPU")
    args = parser.parse_args()

    is_folder = Path(args.model).is_dir()
    folder = args.model if is_folder else snapshot_download(args.model, allow_patterns=FILES)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.encode(args.prompt)
    words = [args.program.resolve(), folder, *map(str, [args.tokens, *prompt])]
    environment = os.environ | ({"LD_PRELOAD": args.emulator} if args.emulator else {})
    ours = list(map(int, subprocess.check_output(words, env=environment).split()))
    print(tokenizer.decode(prompt + ours))
    if ours != (theirs := pytorch_tokens(folder, prompt, args.tokens)):
        sys.exit(f"PyTorch goes on with {tokenizer.decode(theirs)!r}")
    print(f"all {len(ours)} tokens are PyTorch's")


if __name__ == "__main__":
    main()
