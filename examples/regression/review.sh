#!/usr/bin/env bash
# Reviews two changes to a kernel, in the current folder. It needs nvcc and kassay on the PATH.
set -u
here=$(dirname "$0")
cp -n "$here/row_sum.toml" .

# judge NAME [NVCC OPTION...]: builds the kernel and writes NAME.json.
judge() {
  nvcc -shared -Xcompiler -fPIC -cudart shared -arch=sm_80 "${@:2}" "$here/row_sum.cu" \
    -o librow_sum.so || exit
  kassay check --bind row_sum.toml --json "$1.json" >"$1.txt"
}

judge main

echo "== Summing backwards changes the bits, and nothing else"
judge backwards -DBACKWARDS=true
kassay diff main.json backwards.json
echo "exit code $?"

echo "== A half-precision accumulator is a regression"
judge half -DACCUMULATOR=__half
kassay diff main.json half.json
echo "exit code $?"

kassay report half.json --baseline main.json --html half.html --markdown half.md
