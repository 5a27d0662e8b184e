// A block's room in shared memory for its piece of one operand. The piece lies there at its own
// offset from a pack's boundary, so that all but its ends move in whole packs. Threads shift the
// packs into place in their registers.
//
// The block is teams of `Team` threads, which have neighbouring runs of the piece. Thread t has
// packs t, t + Team, ... of its team's run.
#pragma once

#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/skeleton/sm90/cluster_team.cuh"

namespace kassay::cuda::sm90 {

template <class T, int Packs, int Team>
class Slot {
 public:
  static constexpr int N = kPackSize<T>;
  using Held = Array<Words<T, N>, Packs>;

  // In packs.
  __host__ __device__ static constexpr int size(int threads) { return Packs * threads + 1; }

  __device__ static int column(int k) { return pack_index(k) * N; }
  __device__ static int lead(const T* piece) { return Cuts<T>(piece, 0).lead; }

  __device__ explicit Slot(uint4* packs) : packs_(packs) {}

  // Starts to copy the whole packs.
  __device__ void fetch(const T* piece, int cols) const {
    const int begin = -lead(piece) & (N - 1);
    uint4* const to = packs_ + pack_index(0) + (begin > 0 ? 1 : 0);
    const T* const from = anchored(piece + begin + column(0));
#pragma unroll
    for (int k = 0; k < Packs; ++k) {
      if (cols - begin - column(0) >= (k * Team + 1) * N)
        copy_pack(to + k * Team, from + k * Team * N);
    }
  }

  // The elements at both ends go through the registers of the first threads.
  struct End {
    int place = -1;  // in the slot, if the thread has one
    std::uint32_t bits = 0;
  };
  __device__ static bool takes_ends() { return thread_in_block() < 2 * N; }
  __device__ static End load_end(const T* piece, int cols) {
    const int col = Cuts<T>(piece, cols).single();
    if (col >= cols) return {};
    return {lead(piece) + col, reinterpret_cast<const BitsOf<T>*>(piece)[col]};
  }
  __device__ void set_end(const End& end) const {
    if (end.place >= 0) elements()[end.place] = static_cast<BitsOf<T>>(end.bits);
  }

  __device__ Words<T, N> own(int k, int next = 0) const {
    return __builtin_bit_cast(Words<T, N>, packs_[pack_index(0) + k * Team + next]);
  }
  __device__ void set_own(int k, const Words<T, N>& words) const {
    packs_[pack_index(0) + k * Team] = __builtin_bit_cast(uint4, words);
  }

  // The thread's packs of a piece that starts at element `lead`.
  __device__ Held read(int lead) const {
    const auto from = [&](int first) {
      return generate<Packs>([&](int k) {
        const Array<Words<T, N>, 2> both{{own(k), own(k, 1)}};
        const auto word = [&](int w) { return both[w / 4].word[w % 4]; };
        return __builtin_bit_cast(Words<T, N>, generate<4>([&](int w) {
                                    // Volatile, or the compiler selects among the four cases word
                                    // by word.
                                    std::uint32_t result = word(first + w);
                                    if constexpr (sizeof(T) == 2) {
                                      asm volatile("shf.r.wrap.b32 %0, %0, %1, %2;"
                                                   : "+r"(result)
                                                   : "r"(word(first + w + 1)), "r"(lead * 16));
                                    } else {
                                      asm volatile("" : "+r"(result));
                                    }
                                    return result;
                                  }));
      });
    };
    if (lead == 0) return generate<Packs>([&](int k) { return own(k); });
    const int first = lead * sizeof(T) / 4;
    if (sizeof(T) == 2 && first == 0) return from(0);
    if (first == 1) return from(1);
    return first == 2 ? from(2) : from(3);
  }

  // Writes out a piece that starts at element 0.
  __device__ void drain(T* piece, int cols) const {
    const int begin = -lead(piece) & (N - 1);
    const Held packs = read(begin);
    T* const to = anchored(piece + begin + column(0));
#pragma unroll
    for (int k = 0; k < Packs; ++k) {
      if (cols - begin - column(0) >= (k * Team + 1) * N) packs[k].store(to + k * Team * N);
    }
    if (!takes_ends()) return;
    const int col = Cuts<T>(piece, cols).single();
    if (col < cols) reinterpret_cast<BitsOf<T>*>(piece)[col] = elements()[col];
  }

 private:
  __device__ static int pack_index(int k) { return (threadIdx.y * Packs + k) * Team + threadIdx.x; }
  __device__ BitsOf<T>* elements() const { return reinterpret_cast<BitsOf<T>*>(packs_); }

  uint4* packs_;
};

}  // namespace kassay::cuda::sm90
