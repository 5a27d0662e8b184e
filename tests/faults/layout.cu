#include "faults.cuh"

namespace {

enum CopyFault { kChecksOnlyTheSource = 1 };

template <class Unit>
__global__ void copy_kernel(const Unit* x, Size x_stride, Unit* y, Size y_stride, Size rows,
                            Size cols) {
  const Size i = thread_index();
  if (i < rows * cols) y[i / cols * y_stride + i % cols] = x[i / cols * x_stride + i % cols];
}

enum CacheFault { kDerivesTokenStride = 1, kOneTokenStrideForBoth, kPackedHeadsArePackedTokens };

struct Fresh {
  const std::uint16_t* data;
  Size of_token, of_head;
};

__global__ void cache_kernel(Fresh fresh, const int* slots, std::uint16_t* cache, Size count,
                             Size heads, Size size) {
  const Size i = thread_index();
  if (i >= count) return;
  const Size token = i / (heads * size);
  if (slots[token] < 0) return;
  cache[slots[token] * heads * size + i % (heads * size)] =
      fresh.data[token * fresh.of_token + i / size % heads * fresh.of_head + i % size];
}

enum ScatterFault { kLosesDuplicates = 1, kAddsWithoutAtomics };

// A thread for each element of the table, or in the racing form, for each element of x.
__global__ void scatter_add_kernel(const float* x, const unsigned* index, float* y, Size rows,
                                   Size cols, Size count, int fault) {
  const Size i = thread_index();
  if (i >= count) return;
  if (fault == kAddsWithoutAtomics) {
    y[index[i / cols] * cols + i % cols] += x[i];
    return;
  }
  float sum = 0;
  for (Size r = 0; r < rows; ++r) {
    if (index[r] == i / cols) sum = (fault == kLosesDuplicates ? 0 : sum) + x[r * cols + i % cols];
  }
  y[i] += sum;
}

enum StridedFault { kUnsignedStrides = 1, kZeroStrideTakenAsPacked };

__global__ void strided_kernel(const float* x, float* y, Size count, int rank, const int* sizes,
                               const int* strides, Size start, int fault) {
  const Size i = thread_index();
  if (i >= count) return;
  Size source = start;
  Size packed = 1;
  for (int axis = rank - 1; axis >= 0; packed *= sizes[axis--]) {
    Size stride = strides[axis];
    if (fault == kUnsignedStrides) stride = static_cast<unsigned>(stride);
    if (fault == kZeroStrideTakenAsPacked && stride == 0) stride = packed;
    source += i / packed % sizes[axis] * stride;
  }
  y[i] = x[source];
}

}  // namespace

// Moves 16-bit elements, two at a time where it can.
extern "C" int copy_halves(const std::uint16_t* x, Size x_stride, std::uint16_t* y, Size y_stride,
                           Size rows, Size cols, int fault, cudaStream_t stream) {
  const auto in_pairs = [&](const void* pointer, Size stride) {
    return reinterpret_cast<std::uintptr_t>(pointer) % 4 == 0 && stride % 2 == 0 && cols % 2 == 0;
  };
  if (in_pairs(x, x_stride) && (in_pairs(y, y_stride) || fault == kChecksOnlyTheSource)) {
    return launch_over(rows * cols / 2, stream, copy_kernel<unsigned>,
                       reinterpret_cast<const unsigned*>(x), x_stride / 2,
                       reinterpret_cast<unsigned*>(y), y_stride / 2, rows, cols / 2);
  }
  return launch_over(rows * cols, stream, copy_kernel<std::uint16_t>, x, x_stride, y, y_stride,
                     rows, cols);
}

extern "C" int scatter_add(const float* x, const unsigned* index, float* y, Size rows, Size cols,
                           Size table_rows, int fault, cudaStream_t stream) {
  const Size count = (fault == kAddsWithoutAtomics ? rows : table_rows) * cols;
  return launch_over(count, stream, scatter_add_kernel, x, index, y, rows, cols, count, fault);
}

extern "C" int strided(const float* x, float* y, Size count, int rank, const int* sizes,
                       const int* strides, Size start, int fault, cudaStream_t stream) {
  return launch_over(count, stream, strided_kernel, x, y, count, rank, sizes, strides, start,
                     fault);
}

extern "C" int write_cache(const std::uint16_t* k, const std::uint16_t* v, const int* slots,
                           std::uint16_t* k_cache, std::uint16_t* v_cache, Size tokens, Size heads,
                           Size size, Size k_token, Size v_token, Size k_head, Size v_head,
                           int fault, cudaStream_t stream) {
  if (fault == kDerivesTokenStride || (fault == kPackedHeadsArePackedTokens && k_head == size))
    k_token = heads * k_head;
  if (fault == kOneTokenStrideForBoth) v_token = k_token;
  const Size count = tokens * heads * size;
  launch_over(count, stream, cache_kernel, Fresh{k, k_token, k_head}, slots, k_cache, count, heads,
              size);
  return launch_over(count, stream, cache_kernel, Fresh{v, v_token, v_head}, slots, v_cache, count,
                     heads, size);
}
