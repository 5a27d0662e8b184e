// How a warp's sums leave: rounded, through buffers in shared memory, and on by the copy engine
// while the warp starts its next tile.
#pragma once

#include "cuda/sm90/tile.cuh"

namespace kassay::cuda::sm90 {

// Of the boxes of a result.
inline constexpr int kWarpRows = 16;

template <int Buffers>
using StoreBuffers = Tile<kWarpRows, Buffers * kBoxBytes>;

template <int Buffers>
class Store {
 public:
  __device__ explicit Store(StoreBuffers<Buffers>& own) : buffers_(own) {}
  Store(const Store&) = delete;
  // The buffers must outlast their copies.
  __device__ ~Store() { wait_until_reading<0>(); }

  // Writes Cols columns of a half type, from `col` on. finished(block) gives a block of sums.
  template <class T, int Cols, class Finished>
  __device__ __forceinline__ void write(const Boxes& to, Window rows, int col, Finished finished) {
    constexpr int kBoxCols = kBoxBytes / sizeof(T);
#pragma unroll
    for (int box = 0; box < Cols / kBoxCols; ++box) {
      const int byte = (col + box * kBoxCols) * sizeof(T);
      if (rows.count <= 0 || byte >= to.bytes) break;
      char* const buffer = buffers_.box(0, used_++ % Buffers);
      wait_until_reading<Buffers - 1>();
#pragma unroll
      for (int pair = 0; pair < kBoxCols / 16; ++pair) {
        const int block = box * kBoxCols / 8 + 2 * pair;
        store_blocks(buffer + swizzled(lane_index() % 16, 32 * pair + lane_index() / 16 * 16),
                     as_left<T>(finished(block), finished(block + 1)));
      }
      to.is_mapped ? start_copy(buffer, to, rows, byte) : scatter(buffer, to, rows, byte);
    }
  }

 private:
  template <int Copies>
  __device__ static void wait_until_reading() {
    if (is_elected()) asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Copies) : "memory");
    __syncwarp();
  }

  __device__ static void store_blocks(char* row, const Fragment& f) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(row)),
                 "r"(f[0]), "r"(f[1]), "r"(f[2]), "r"(f[3])
                 : "memory");
  }

  __device__ static void start_copy(const char* buffer, const Boxes& to, Window window, int byte) {
    fence_for_async_reads();
    __syncwarp();
    const int2 rows = window.coordinates(to);
    if (!is_elected()) return;
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %5}], [%4];"
        "cp.async.bulk.commit_group;" ::"l"(&to.map),
        "r"(byte), "r"(rows.x), "r"(rows.y), "r"(shared_address(buffer)), "n"(kFar)
        : "memory");
  }

  __device__ static void scatter(const char* buffer, const Boxes& to, Window window, int byte) {
    // An empty group, so that there is one for each use of a buffer.
    if (is_elected()) asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    __syncwarp();
    char* row_start = to.data + window.first * to.pitch + byte;
#pragma unroll 1
    for (int row = 0; row < min(window.count, kWarpRows); ++row, row_start += to.step * to.pitch) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int own = 2 * (half * kWarp + lane_index());
        if (byte + own < to.bytes)
          *reinterpret_cast<std::uint16_t*>(row_start + own) =
              *reinterpret_cast<const std::uint16_t*>(buffer + swizzled(row, own));
      }
    }
  }

  StoreBuffers<Buffers>& buffers_;
  unsigned used_ = 0;
};

}  // namespace kassay::cuda::sm90
