# shellcheck shell=bash
# Shared by quickstart, test, lint and wheel: installs what is missing, and configures build/.
# Everything goes to standard error, so that standard output is the command's own.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
toolchain=$root/.toolchain

build_packages=(
  g++ cmake ninja-build ccache pkg-config
  libbenchmark-dev libboost-dev libboost-test-dev libcli11-dev libdlpack-dev libeigen3-dev
  libffi-dev libfftw3-dev libfmt-dev liblz4-dev libtomlplusplus-dev libxxhash-dev libzstd-dev
  libpugixml-dev libzip-dev nlohmann-json3-dev
)
nvcc_wheels=(
  nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
)

say() { echo "kassay: $*" >&2; }

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so nothing is installed; the build needs: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -q >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -q -y --no-install-recommends "${missing[@]}" >&2
}

# install_wheels NAME WHEEL...: into a virtual environment of that name under .toolchain/.
install_wheels() {
  local environment=$toolchain/$1
  shift
  [[ -f $environment/installed && $(<"$environment/installed") == "$*" ]] && return
  install_packages python3-venv
  say "installing with pip, into $environment: $*"
  python3 -m venv --clear "$environment"
  "$environment/bin/pip" install -q "$@" >&2
  echo "$*" >"$environment/installed"
}

# Sets `nvcc` to a CUDA 13 compiler: the machine's, or else NVIDIA's wheels.
find_nvcc() {
  for nvcc in "${CUDACXX:-}" "$(command -v nvcc)" /usr/local/cuda/bin/nvcc; do
    [[ -x $nvcc && $("$nvcc" --version) == *"release 13."* ]] && return
  done
  install_wheels cuda "${nvcc_wheels[@]}"
  local toolkit
  toolkit=$(echo "$toolchain"/cuda/lib/python*/site-packages/nvidia/cu13)
  # Wheels cannot hold the links that nvcc and the linker look for.
  ln -sfn lib "$toolkit/lib64"
  ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
  nvcc=$toolkit/bin/nvcc
}

# configure [CMAKE OPTION...]
configure() {
  install_packages "${build_packages[@]}"
  find_nvcc
  if (($#)) || [[ ! -f $root/build/build.ninja ]]; then
    (cd "$root" && cmake --preset release -DCMAKE_CUDA_COMPILER="$nvcc" "$@" >&2)
  fi
}
