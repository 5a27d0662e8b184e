// How fast the emulator runs on one core with every checker on. An iteration is a whole case, as
// the harness runs one: allocate, fill, watch, launch, read back and free.
#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <malloc.h>

#include <array>
#include <bit>
#include <random>

#include "kassay/emulator/control.hpp"

using namespace kassay::emulator;

extern "C" Control* kassay_emulator_control();

namespace {

void run(benchmark::State& state, const char* name, int side, int elements_per_block,
         bool is_product = false) {
  const void* kernel = dlsym(dlopen(is_product ? PRODUCT_LIBRARY : KERNEL_LIBRARY, RTLD_NOW), name);
  std::vector<float> values(static_cast<std::size_t>(side) * side);
  std::mt19937 random(1);
  for (float& value : values) {
    const auto draw = [&] {
      return std::bit_cast<std::uint32_t>(std::normal_distribution<float>()(random));
    };
    value = std::bit_cast<float>(is_product ? (draw() & 0xffff0000) | draw() >> 16 : draw());
  }
  std::vector<float> results(values.size());
  const std::size_t bytes = values.size() * sizeof(float);
  Control& control = *kassay_emulator_control();
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);

  double instructions = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    void* x = nullptr;
    void* y = nullptr;
    cudaMalloc(&x, bytes);
    cudaMalloc(&y, bytes);
    cudaMemcpy(x, values.data(), bytes, cudaMemcpyHostToDevice);
    control.begin(
        {.operands = {{"x", reinterpret_cast<std::uintptr_t>(x), {{0, bytes}}},
                      {"y", reinterpret_cast<std::uintptr_t>(y), {{0, bytes}}, true, false, true}},
         .stream = stream});
    std::array<void*, 3> arguments{static_cast<void*>(&x), static_cast<void*>(&y), &side};
    const cudaError_t status = cudaLaunchKernel(kernel, values.size() / elements_per_block, 256,
                                                arguments.data(), 0, stream);
    const Observation seen = control.end();
    if (status != cudaSuccess || !seen.findings.empty()) {
      state.SkipWithError(seen.findings.empty() ? cudaGetErrorName(status)
                                                : seen.findings[0].message.c_str());
      break;
    }
    instructions += static_cast<double>(seen.thread_instructions);
    cudaMemcpy(results.data(), y, bytes, cudaMemcpyDeviceToHost);
    cudaFree(x);
    cudaFree(y);
  }
  state.counters["thread_instructions"] = {instructions, benchmark::Counter::kIsRate};
  if (is_product)
    state.counters["multiply_adds"] = {2.0 * side * side * side,
                                       benchmark::Counter::kIsIterationInvariantRate};
  cudaStreamDestroy(stream);
}

}  // namespace

BENCHMARK_CAPTURE(run, scale, "scale", 512, 256)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, gelu_bf16, "gelu_bf16", 512, 1024)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, softmax, "softmax", 512, 512)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, gemm, "gemm", 256, 4096)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, mma, "mma", 256, 128 * 128, true)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, wgmma, "wgmma", 256, 128 * 128, true)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, one_small_block, "scale", 16, 256)->Unit(benchmark::kMicrosecond);

int main(int count, char** words) {
  // As the command does. Otherwise a case's time depends on where the heap happens to end.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  benchmark::Initialize(&count, words);
  benchmark::RunSpecifiedBenchmarks();
}
