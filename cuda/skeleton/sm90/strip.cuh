// An operand's part of a tile of rows, on its way between global and shared memory. Each row lies
// there at its own offset from a boundary, so any address will do.
//
// The copy engine takes each run of memory. Short rows with gaps between them would be too many
// copies, and there the threads take a pack each.
#pragma once

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/bits.cuh"
#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/skeleton/sm90/cluster_team.cuh"

namespace kassay::cuda::sm90 {

// A copy that starts in the middle of a sector measured up to 13% slower, and of a line 4%.
inline constexpr int kLineBytes = 128;

template <class Element>
__device__ Element& shared_at(unsigned address) {
  return *static_cast<Element*>(__cvta_shared_to_generic(address));
}

// Bytes that lie end to end in both memories, as far from a line's start in each. One thread moves
// them.
class Run {
 public:
  __device__ Run(char* global, unsigned shared, int bytes)
      : global_(anchored(global)),
        shared_(shared),
        bytes_(bytes),
        begin_(static_cast<int>(-shared % kPackBytes)),
        end_(begin_ + (max(bytes - begin_, 0) & -kPackBytes)) {}

  // Returns the bytes that the phase of `full` must expect. It reads past both ends if that stays
  // from `low` to `high`, and otherwise the thread waits for the ends itself.
  __device__ int fetch(const char* low, const char* high, Barrier& full) const {
    int begin = -static_cast<int>(shared_ % kLineBytes);
    int end = begin + ((bytes_ - begin + kPackBytes - 1) & -kPackBytes);
    if (global_ + begin < low || global_ + end > high) {
      copy_ends(&shared_at<char>(shared_), global_);
      begin = begin_;
      end = end_;
    }
    if (begin == end) return 0;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_ + begin),
        "l"(global_ + begin), "r"(end - begin), "r"(full.address())
        : "memory");
    return end - begin;
  }

  // Its shared memory is in use until await_drains().
  __device__ void drain() const {
    const auto copy = [&](int begin, int end) {
      if (begin == end) return;
      asm volatile(
          "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(global_ + begin),
          "r"(shared_ + begin), "r"(end - begin)
          : "memory");
    };
    const int line = min(static_cast<int>(-shared_ % kLineBytes), end_);
    copy(line, end_);
    copy(begin_, line);
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    copy_ends(global_, &shared_at<char>(shared_));
  }

  // Asks L2 for it.
  __device__ void expect() const {
    if (begin_ == end_) return;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global_ + begin_),
                 "r"(end_ - begin_));
  }

 private:
  // Each end is up to three aligned parts, of 2, 4 and 8 bytes. All are read before any is written.
  __device__ void copy_ends(char* to, const char* from) const {
    if (end_ - begin_ == bytes_) return;
    if (bytes_ < begin_) {
#pragma unroll 1
      for (int at = 0; at < bytes_; at += 2)
        *reinterpret_cast<std::uint16_t*>(to + at) =
            *reinterpret_cast<const std::uint16_t*>(from + at);
      return;
    }
    const auto read = [&]<class Bits>(Bits none) {
      constexpr int kBytes = sizeof(Bits);
      const int tail = bytes_ - end_;
      const bool has_first = (begin_ & kBytes) != 0;
      const bool has_last = (tail & kBytes) != 0;
      const int first = begin_ & (kBytes - 1);
      const int last = end_ + (tail & -2 * kBytes);
      const Bits first_bits = has_first ? *reinterpret_cast<const Bits*>(from + first) : none;
      const Bits last_bits = has_last ? *reinterpret_cast<const Bits*>(from + last) : none;
      return [=] {
        if (has_first) *reinterpret_cast<Bits*>(to + first) = first_bits;
        if (has_last) *reinterpret_cast<Bits*>(to + last) = last_bits;
      };
    };
    [](auto... writes) { (writes(), ...); }(read(std::uint16_t{}), read(std::uint32_t{}),
                                            read(std::uint64_t{}));
  }

  char* global_;
  unsigned shared_;
  int bytes_;
  int begin_, end_;  // of the whole packs
};

// Waits until the thread's own drains have read their shared memory.
__device__ inline void await_drains() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Which of a block's tiles, and the buffer that it has.
struct TileTurn {
  int step, rows;
  unsigned buffer;
};

// Every distance is in bytes.
struct alignas(kPackBytes) Strip {
  enum Runs : int { one, long_rows, short_rows };

  char* data;
  Size step;  // from a block's tile to its next
  // A fetch may read anything between these.
  const char* low;
  const char* high;
  int bytes;  // of a row
  int place;  // in its buffer
  int role;
  Runs runs;
  Size stride;
  int pitch;      // from row to row in shared memory
  int row_packs;  // that a short row may touch
  Divisor32 per_row;

  // In shared memory.
  __device__ unsigned start(const TileTurn& tile) const {
    return tile.buffer + place +
           reinterpret_cast<std::uintptr_t>(data + tile.step * step) % kLineBytes;
  }

  // Calls use(run) on runs `first`, `first + Every`, ... unless the rows are short.
  template <int Every, class Use>
  __device__ void for_runs(const TileTurn& tile, int first, Use use) const {
    const int count = runs == long_rows ? tile.rows : runs == one ? 1 : 0;
#pragma unroll 1
    for (int run = first; run < count; run += Every) {
      use(Run(data + tile.step * step + run * stride, start(tile) + run * pitch,
              runs == one ? tile.rows * bytes : bytes));
    }
  }

  // These two take short rows, and the whole block calls them together.
  __device__ void fetch_packs(const TileTurn& tile) const {
    for_packs(tile, [&](Half* global, Half* shared, unsigned live) {
      const auto* const first = reinterpret_cast<const char*>(global);
      if (live == kWhole || (first >= low && first + kPackBytes <= high))
        return copy_pack(shared, global);
      *reinterpret_cast<Halves*>(shared) = fetch<kHalves, false>(global, 1, live);
    });
  }
  __device__ void drain_packs(const TileTurn& tile) const {
    for_packs(tile, [](Half* global, Half* shared, unsigned live) {
      put<false>(global, *reinterpret_cast<const Halves*>(shared), live);
    });
  }

 private:
  // Every type is a whole number of these.
  using Half = std::uint16_t;
  static constexpr int kHalves = kPackSize<Half>;
  static constexpr unsigned kWhole = (1U << kHalves) - 1;
  using Halves = Words<Half, kHalves>;

  // Calls use(global, shared, a bit for each half that is in the row) on the thread's packs.
  template <class Use>
  __device__ void for_packs(const TileTurn& tile, Use use) const {
    const int count = runs == short_rows ? tile.rows * row_packs : 0;
#pragma unroll 1
    for (int index = thread_in_block(); index < count; index += blockDim.x * blockDim.y) {
      const auto [row, pack] = per_row.divide(index);
      const unsigned shared = start(tile) + row * pitch;
      const int at = static_cast<int>(pack * kPackBytes - shared % kPackBytes);
      if (at >= bytes) continue;
      use(reinterpret_cast<Half*>(anchored(data + tile.step * step + row * stride + at)),
          &shared_at<Half>(shared + at),
          elements_within(pack_count<kHalves>(-at / 2), pack_count<kHalves>((bytes - at) / 2)));
    }
    __syncwarp();
  }
};

}  // namespace kassay::cuda::sm90
