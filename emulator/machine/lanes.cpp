#include "machine/lanes.hpp"

namespace kassay::emulator {

void blend(Row& to, const Row& from, Mask mask) {
  static constexpr PerLane<Mask> kBits = [] {
    PerLane<Mask> bits{};
    for (unsigned lane = 0; lane < kLanes; ++lane) bits[lane] = lane_bit(lane);
    return bits;
  }();
  KASSAY_INDEPENDENT_LANES
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const u32 chosen = (mask & kBits[lane]) != 0 ? ~0U : 0U;
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

}  // namespace kassay::emulator
