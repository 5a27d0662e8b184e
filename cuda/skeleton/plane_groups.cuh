// Planes in groups, for a thread that takes one position in every member of a group. Member k of
// group g is plane g + k × groups. So a member lies at a constant offset from the first, and the
// same member of neighbouring groups is neighbouring planes, which keeps a warp's accesses together
// on small images.
//
// A member that would pass the last plane is moved back, and repeats planes of other members. Those
// it loads as well, and only its stores need a test.
#pragma once

#include <algorithm>

#include "cuda/skeleton/bits.cuh"

namespace kassay::cuda {

// Many groups are a multiple of 16, so that every member starts a sector.
inline Size groups_of(Size planes, Size members) {
  constexpr Size kMultiple = 16;
  const Size least = ceil_div(planes, members);
  return least < kMultiple * kMultiple ? least : ceil_div(least, kMultiple) * kMultiple;
}

// A tensor as planes of `rows` rows.
template <class Element, int Members = kPackSize<Element>>
class PlaneGroups {
 public:
  static constexpr int kMembers = Members;
  static constexpr int kLine = 128 / sizeof(Element);  // elements in a line of cache
  using Bits = BitsOf<Element>;

  PlaneGroups(const Tensor& operand, Size planes, Size rows)
      : data_(static_cast<Bits*>(operand.data)), stride_(operand.stride), rows_(rows) {
    const Size groups = groups_of(planes, Members);
    for (int k = 0; k < kMembers; ++k) {
      const Size first = std::min(k * groups, planes - groups);
      offsets_[k] = first * rows * stride_ * Size{sizeof(Bits)};
      repeated_[k] = static_cast<int>(k * groups - first);
    }
  }

  [[nodiscard]] __device__ Size stride() const { return stride_; }

  // In a group's first member.
  __device__ Bits* at(Size group, Size row, Size col) const { return at(group * rows_ + row, col); }
  // A line counts through the rows of all groups.
  __device__ Bits* at(Size line, Size col) const { return anchored(data_ + col + line * stride_); }

  // Each element is in the low end of a word.
  __device__ auto load(Bits* first) const {
    return generate<kMembers>([&](int k) -> std::uint32_t { return *member(first, k); });
  }

  __device__ auto load_pack(Bits* first) const {
    return assemble<Bits, kMembers>([elements = load(first)](int k) { return elements[k]; });
  }

  __device__ auto load_values(Bits* first) const {
    return generate<kMembers>(
        [elements = load(first)](int k) { return value_of<Element>(elements[k]); });
  }

  // `bits_of(k)` is for member k.
  template <class BitsOfMember>
  __device__ void store(Size group, Bits* first, BitsOfMember bits_of) const {
    const auto store_if = [&](auto is_own) {
#pragma unroll
      for (int k = 0; k < kMembers; ++k) {
        if (is_own(k)) *member(first, k) = static_cast<Bits>(bits_of(k));
      }
    };
    if (group >= repeated_[kMembers - 1]) return store_if([](int) { return true; });
    store_if([&](int k) { return k == 0 || static_cast<int>(group) >= repeated_[k]; });
  }

  __device__ void store_values(Size group, Bits* first, Floats<kMembers> values,
                               bool accumulate = false) const {
    if (accumulate) {
      values =
          generate<kMembers>([&, old = load_values(first)](int k) { return values[k] + old[k]; });
    }
    store(group, first,
          [words = Words<Element, kMembers>::round(values)](int k) { return words.element(k); });
  }

  __device__ void ask_for(Bits* first) const {
#pragma unroll
    for (int k = 0; k < kMembers; ++k) prefetch(member(first, k));
  }

 private:
  __device__ Bits* member(Bits* first, int k) const {
    return anchored(
        reinterpret_cast<Bits*>(reinterpret_cast<char*>(first) + (k == 0 ? 0 : offsets_[k])));
  }

  Bits* data_;
  Size stride_, rows_;
  Size offsets_[kMembers];  // in bytes
  int repeated_[kMembers];  // the groups below it
};

}  // namespace kassay::cuda
