#include "cuda/skeleton/partials.hpp"

#include <algorithm>
#include <bit>

#include "cuda/common/team.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 512;

constexpr int kMostSlots = 32;
constexpr int kLoadsInFlight = 8;

struct Job {
  const float* partials;
  View<float> output;
  Divisor per_row;
  Size elements;
  bool accumulate;
};

// threadIdx.x picks an output element and threadIdx.y a slot. Slot s adds parts s, s + slots, ...
// in order, and the slots are then added in order.
template <int Loads>
__global__ void __launch_bounds__(kThreads, 2)
    finish_kernel(Job first, Job second, Size first_blocks, int parts) {
  __shared__ float of_slots[kThreads];
  const bool is_first = blockIdx.x < first_blocks;
  const Job job = is_first ? first : second;
  const Size element = (blockIdx.x - (is_first ? 0 : first_blocks)) * blockDim.x + threadIdx.x;
  const bool live = element < job.elements;

  float sum = kNothing;
  const float* next = job.partials + threadIdx.y * job.elements + element;
  const int slots = blockDim.y;
  const Size step = slots * job.elements;
  for (int left = live ? parts - static_cast<int>(threadIdx.y) : 0; left > 0;
       left -= Loads * slots) {
    const auto terms = generate<Loads>([&](int k) {
      const float* const from = anchored(next);
      next = from + step;
      return k * slots < left ? *from : kNothing;
    });
#pragma unroll
    for (const float term : terms.items) sum += term;
  }
  of_slots[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (!live || threadIdx.y != 0) return;
  for (int slot = 1; slot < slots; ++slot) sum += of_slots[slot * blockDim.x + threadIdx.x];
  const auto [row, col] = job.per_row.divide(element);
  float* to = job.output.at(row, col);
  *to = job.accumulate ? *to + sum : sum;
}

// Every load is in flight at once, since nothing else hides their latency.
__global__ void __launch_bounds__(kMostTotalParts / kLoadsInFlight)
    total_kernel(const float* parts, int count, Total result) {
  const auto terms = generate<kLoadsInFlight>([&](int k) {
    const int part = k * blockDim.x + threadIdx.x;
    return part < count ? parts[part] : 0.0F;
  });
  const float sum = Team().reduce(Plus{}, Floats<1>{fold<kLoadsInFlight>(Plus{}, terms)})[0];
  if (threadIdx.x == 0) result.write(0, sum);
}

Job job_of(const Partials& partials) {
  const Tensor& output = partials.output;
  const bool done = partials.data == output.data;
  return {partials.data, output, Divisor(output.cols), done ? 0 : output.rows * output.cols,
          partials.accumulate};
}

}  // namespace

Partials::Partials(Call& call, const Tensor& output, Size parts, bool accumulate)
    : output(output), parts(parts), accumulate(accumulate) {
  const bool direct =
      !output.present || (parts == 1 && !accumulate && output.stride == output.cols);
  data =
      direct ? static_cast<float*>(output.data) : call.scratch(parts * output.rows * output.cols);
}

void finish(const Call& call, const float* parts, Size count, const Total& result) {
  const auto threads = static_cast<unsigned>(ceil_div(count, kLoadsInFlight * kWarp) * kWarp);
  call.launch(total_kernel, {1, threads}, parts, static_cast<int>(count), result);
}

void finish(const Call& call, const Partials& first, const Partials& second) {
  const auto wanted = static_cast<unsigned>(ceil_div(first.parts, kLoadsInFlight));
  const unsigned slots = std::min<unsigned>(std::bit_ceil(wanted), kMostSlots);
  const unsigned width = kThreads / slots;
  const Job first_job = job_of(first);
  const Job second_job = job_of(second);
  const Size first_blocks = ceil_div(first_job.elements, width);
  call.launch(
      wanted > kMostSlots ? finish_kernel<2 * kLoadsInFlight> : finish_kernel<kLoadsInFlight>,
      {first_blocks + ceil_div(second_job.elements, width), width, slots}, first_job, second_job,
      first_blocks, static_cast<int>(first.parts));
}

}  // namespace kassay::cuda
