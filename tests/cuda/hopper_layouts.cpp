// Layouts that the suite seldom draws, on Hopper's kernels. Run it under `kassay run --emulate
// h100`.

#include <cstdio>

#include "examples/tensor.hpp"

namespace {

constexpr std::int64_t kTokens = 65;
constexpr std::int64_t kHeadSize = 128;
constexpr std::int64_t kElements = kTokens * kHeadSize;

// A head of bf16 that starts `offset` elements into its allocation.
struct Head {
  Tensor memory;
  std::vector<std::int64_t> shape{1, 1, kTokens, kHeadSize};
  DLTensor view;

  explicit Head(std::uint64_t offset = 0)
      : memory(nullptr, kBf16, {kElements + 2}),
        view{memory.data(), {kDLCUDA, 0}, 4, kBf16, shape.data(), nullptr, 2 * offset} {}

  [[nodiscard]] std::vector<std::uint16_t> bits() const {
    const auto all = memory.read<std::uint16_t>();
    const auto first = all.begin() + static_cast<std::int64_t>(view.byte_offset / 2);
    return {first, first + kElements};
  }
};

// dk and then dv.
std::vector<std::vector<std::uint16_t>> key_gradients(std::uint64_t dk_offset,
                                                      std::uint64_t dv_offset) {
  Head x;
  x.memory.fill([](std::size_t index) { return static_cast<float>(index % 7) / 8; });
  const Head y;
  const Tensor lse(nullptr, kF32, {1, 1, kTokens});
  kassay_attention_args forward = kassay_attention_init();
  forward.q = forward.k = forward.v = &x.view;
  forward.y = &y.view;
  forward.lse = lse;
  check(kassay_attention(&forward, nullptr));

  const Head dk(dk_offset);
  const Head dv(dv_offset);
  const Tensor workspace(nullptr, kF32, {1024});
  kassay_attention_backward_args backward = kassay_attention_backward_init();
  backward.q = backward.k = backward.v = backward.dy = &x.view;
  backward.y = &y.view;
  backward.lse = lse;
  backward.dk = &dk.view;
  backward.dv = &dv.view;
  backward.workspace = workspace.data();
  backward.workspace_bytes = workspace.bytes();
  check(kassay_attention_backward(&backward, nullptr));
  return {dk.bits(), dv.bits()};
}

}  // namespace

// The copy engine writes one gradient and threads write the other, through the same buffers.
int main() try {
  const auto aligned = key_gradients(0, 0);
  if (aligned[0] == aligned[1] || key_gradients(0, 1) != aligned || key_gradients(1, 0) != aligned)
    throw std::runtime_error("the gradients depend on their layout");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
