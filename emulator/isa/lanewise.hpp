// Makes a handler from a function of one lane's values. The function's signature says which rows
// the instruction has, and the compiler vectorises the loop.
#pragma once

#include <type_traits>
#include <utility>

#include "machine/state.hpp"

namespace kassay::emulator {

// A 64-bit integer as its two rows, where working on halves is faster than joining them.
struct Halves {
  u32 low;
  u32 high;
};

// An argument that is the instruction's `mode`, and takes no row.
struct Mode {
  u32 bits;
  [[nodiscard]] bool has(u32 flag) const { return (bits & flag) != 0; }
};

// Steps that many instructions are built from.
inline u32 sum(u32 a, u32 b) { return a + b; }
inline u32 both(u32 a, u32 b) { return a & b; }
inline u32 either(u32 a, u32 b) { return a | b; }
inline u32 differ(u32 a, u32 b) { return a ^ b; }

template <class T>
inline constexpr unsigned kRowsOf = std::is_same_v<T, Mode> ? 0 : (sizeof(T) + 3) / 4;

template <class T>
class LaneReader {
 public:
  LaneReader(const Instruction& instruction, const Warp& warp, unsigned input)
      : low_(warp[instruction.in[input]]),
        high_(warp[instruction.in[input + (kRowsOf<T> == 2)]]),
        mode_(instruction.mode) {}

  T operator[](unsigned lane) const {
    if constexpr (std::is_same_v<T, Mode>) {
      return {mode_};
    } else if constexpr (std::is_same_v<T, Halves>) {
      return {low_[lane], high_[lane]};
    } else if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(low_[lane] | u64{high_[lane]} << 32);
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<T>(low_[lane]);
    } else {
      return static_cast<T>(low_[lane]);
    }
  }

 private:
  const Row& low_;
  const Row& high_;
  u32 mode_;
};

template <class T>
Halves in_rows(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return {value ? ~0U : 0U};
  } else if constexpr (std::is_same_v<T, Halves>) {
    return value;
  } else if constexpr (sizeof(T) == 8) {
    const auto bits = std::bit_cast<u64>(value);
    return {static_cast<u32>(bits), static_cast<u32>(bits >> 32)};
  } else if constexpr (sizeof(T) == 4) {
    return {std::bit_cast<u32>(value)};
  } else {
    return {static_cast<std::make_unsigned_t<T>>(value)};
  }
}

// `all` computes idle lanes too and discards them. `active` is for functions that do not vectorise.
enum class Sweep { all, active };

template <auto Function, Sweep Over, class Signature = decltype(Function)>
struct Lanewise;

template <auto Function, Sweep Over, class Result, class... Arguments>
struct Lanewise<Function, Over, Result (*)(Arguments...)> {
  static constexpr bool kWide = kRowsOf<Result> == 2;

  [[gnu::flatten]] static void run(const Instruction& instruction, Warp& warp, Mask lanes) {
    unsigned input = 0;
    const auto next = [&](unsigned rows) { return std::exchange(input, input + rows); };
    // Braces, so that the readers are made in order.
    Loop{instruction, warp, lanes,
         LaneReader<Arguments>(instruction, warp, next(kRowsOf<Arguments>))...};
  }

 private:
  struct Loop {
    Loop(const Instruction& instruction, Warp& warp, Mask lanes, LaneReader<Arguments>... readers) {
      Row& low = warp[instruction.out[0]];
      Row& high = warp[instruction.out[1]];
      const auto compute = [&](unsigned lane, u32 chosen) {
        const Halves result = in_rows(Function(readers[lane]...));
        low[lane] = select(result.low, low[lane], chosen);
        if constexpr (kWide) high[lane] = select(result.high, high[lane], chosen);
      };
      if constexpr (Over == Sweep::active) {
        for (const unsigned lane : Lanes{lanes}) compute(lane, ~0U);
      } else {
        sweep(lanes, compute);
      }
    }
  };
};

}  // namespace kassay::emulator
