// The walk of a block that owns some queries of one head: tiles of keys and values pass by through
// two buffers in shared memory.
#pragma once

#include "cuda/attention/problem.cuh"

namespace kassay::cuda {

// Under a causal mask the last queries take longest, so they start first.
template <class Shape>
__device__ Sequence own_queries_in(const AttentionShape& shape, unsigned blocks_in_head) {
  return shape.sequence_at(blockIdx.x / blocks_in_head,
                           blocks_in_head - 1 - blockIdx.x % blocks_in_head, Shape::kRows, false);
}

template <class T, class Shape>
class KeyTiles {
 public:
  using Matrix = SharedMatrix<T, Shape::kWidth>;
  static constexpr int kTile = Shape::kTile;
  static constexpr int kBytes = 4 * kTile * Matrix::kRowBytes;

  const int own;        // the warp's first query
  const int first_key;  // of the first tile

  __device__ KeyTiles(const AttentionShape& shape, const Sequence& sequence, View<const T> k,
                      View<const T> v, Matrix buffers)
      : own(sequence.first + threadIdx.x / kWarp * Shape::kWarpRows),
        first_key(max(sequence.sight.first_of(sequence.first), 0) / kTile * kTile),
        sight_(sequence.sight),
        keys_(sight_.keys_of(min(sequence.first + Shape::kRows, sequence.queries) - 1)),
        own_keys_(own < sequence.queries ? sight_.keys_of(own + Shape::kWarpRows - 1) : 0),
        aligned_(shape.aligned),
        buffers_(buffers),
        key_feed_(feed_of<kTile, Shape>(shape, sequence.of_keys(k), first_key, keys_)),
        value_feed_(feed_of<kTile, Shape>(shape, sequence.of_keys(v), first_key, keys_)) {}

  // Waits for the first tile, and for whatever else the block is fetching.
  __device__ void begin() {
    fetch(first_key);
    finish_copies();
    __syncthreads();
  }

  // Calls visit(first key, keys, values) for each tile of which the warp sees anything.
  template <class Visit>
  __device__ void for_each(Visit visit) {
    for (int key = first_key; key < keys_; key += kTile) {
      fetch(key + kTile);
      if (key < own_keys_ && key + kTile > sight_.first_of(own))
        visit(key, buffer(key), buffer(key).from_row(kTile));
      // The next tile has come, and this one's buffer is free.
      finish_copies();
      __syncthreads();
    }
  }

  [[nodiscard]] __device__ bool is_all_seen(int key) const {
    return sight_.sees_all(own, Shape::kWarpRows, key, kTile);
  }

  // Sets the entries of the keys that their query does not see.
  __device__ void mask(Panel<Shape::kSlabs, kTile>& panel, int key, float unseen) const {
    if (is_all_seen(key)) return;
#pragma unroll
    for (int slab = 0; slab < Shape::kSlabs; ++slab)
      sight_.mask(panel[slab], own + 16 * slab, key, unseen);
  }

 private:
  __device__ Matrix buffer(int key) const { return buffers_.from_row(2 * (key & kTile)); }
  __device__ void fetch(int key) {
    if (key >= keys_) return;
    key_feed_.fetch(buffer(key), aligned_);
    value_feed_.fetch(buffer(key).from_row(kTile), aligned_);
  }

  Sight sight_;
  int keys_, own_keys_;  // that the block sees, and the warp
  bool aligned_;
  Matrix buffers_;
  Feed<T, kTile, Shape::kWidth, Shape::kThreads> key_feed_, value_feed_;
};

}  // namespace kassay::cuda
