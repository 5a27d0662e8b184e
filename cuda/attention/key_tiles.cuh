// The walk of a block that owns some queries of one head: tiles of keys and values pass by through
// two buffers in shared memory.
#pragma once

#include "cuda/attention/problem.cuh"

namespace kassay::cuda {

template <class T, class Shape>
class KeyTiles {
 public:
  using Matrix = SharedMatrix<T, Shape::kWidth>;
  static constexpr int kTile = Shape::kTile;
  static constexpr int kBytes = 4 * kTile * Matrix::kRowBytes;

  const Size head;
  const int first;  // of the block's queries
  const int own;    // of the warp's

  // Under a causal mask the last queries take longest, so they start first.
  __device__ KeyTiles(const AttentionShape& shape, unsigned blocks_in_head, View<const T> k,
                      View<const T> v, Matrix buffers)
      : head(blockIdx.x / blocks_in_head),
        first((blocks_in_head - 1 - blockIdx.x % blocks_in_head) * Shape::kRows),
        own(first + threadIdx.x / kWarp * Shape::kWarpRows),
        sight_(shape.sight_of(head)),
        keys_(sight_.keys_of(min(first + Shape::kRows, shape.queries) - 1)),
        own_keys_(own < shape.queries ? sight_.keys_of(own + Shape::kWarpRows - 1) : 0),
        aligned_(shape.aligned),
        buffers_(buffers),
        key_feed_(feed_of<kTile, Shape>(shape, k, origin(shape), 0, keys_)),
        value_feed_(feed_of<kTile, Shape>(shape, v, origin(shape), 0, keys_)) {}

  [[nodiscard]] __device__ bool is_empty() const { return keys_ == 0; }

  // Waits for the first tile, and for whatever else the block is fetching.
  __device__ void begin() {
    fetch(0);
    finish_copies();
    __syncthreads();
  }

  // Calls visit(first key, keys, values) for each tile of which the warp sees anything.
  template <class Visit>
  __device__ void for_each(Visit visit) {
    for (int key = 0; key < keys_; key += kTile) {
      fetch(key + kTile);
      if (key < own_keys_) visit(key, buffer(key), buffer(key).from_row(kTile));
      // The next tile has come, and this one's buffer is free.
      finish_copies();
      __syncthreads();
    }
  }

  [[nodiscard]] __device__ bool is_all_seen(int key) const {
    return key + kTile <= sight_.keys_of(own);
  }

  // Sets the entries of the keys that their query does not see.
  __device__ void mask(Panel<Shape::kSlabs, kTile>& panel, int key, float unseen) const {
    if (is_all_seen(key)) return;
    for_each_sum<Shape::kSlabs, kTile>([&](int slab, int half, int block, int index) {
      const int seen = sight_.keys_of(own + row_in_panel(slab, half)) - key - 2 * lane_place();
      if (8 * block + index % 2 >= seen) panel[slab][block][index] = unseen;
    });
  }

 private:
  __device__ Size origin(const AttentionShape& shape) const {
    return shape.by_group.divide(head).quotient * shape.keys;
  }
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
