// Reference: reference/rope/rope.hpp
// Kernel: cuda/rope/rope.cu
// Check: kassay check rope rope_backward
#include "reference/rope/rope.hpp"

#include "contracts/contract/vocabulary.hpp"
#include "contracts/ops/rope/rotation.hpp"

namespace kassay::ops {
namespace {

using reference::Index;

template <class Real>
reference::Angles<Real> angles_of(const Values<Real>& v) {
  return {.head_size = v.integer("head_size"),
          .rotary_size = v.integer("rotary_size"),
          .seg = v.integer("seg"),
          .start = v.integer("start"),
          .base = v.real("base"),
          .interleaved = v.integer("interleaved") != 0,
          .tables = v.integer("tables") != 0,
          .by_positions = v.integer("by_positions") != 0,
          .cos_table = v["cos"],
          .sin_table = v["sin"],
          .positions = v["positions"]};
}

// With tables, two products and their sum round. An angle in f32 is off by a few u of itself, and
// its frequency, the exponential of a rounded product, by a few u of its logarithm. An error in the
// angle moves the pair along its circle. Approximate sines and powers have twice those errors.
void rotation_budget(Budget& b, const char* input, const char* output) {
  // Heads share the rounding of a cosine, so its errors average out only over many angles.
  constexpr Index kManyAngles = 16;
  const auto angles = angles_of(b.truth);
  const Index half = angles.rotary_size / 2;
  if (half < kManyAngles) b.shares_steps();
  for_each_row(b.truth[input], [&](Index r) {
    if (!angles.turns(r)) return;
    const auto x = heads_of(b.truth[input], r, angles.head_size);
    auto bound = heads_of(b.bounds[output], r, angles.head_size);
    const Index position = angles.position(r);
    for (Index i = 0; i < half; ++i) {
      const double frequency = angles.frequency(i);
      const double growth = 1 + position * frequency * (1 + std::abs(std::log(frequency)));
      const double of_angle = angles.tables ? 0 : (b.fast ? 16 : 8) * b.u * growth;
      const double cos =
          std::abs(angles.tables ? angles.cos_table(position, i) : std::cos(position * frequency));
      const double sin =
          std::abs(angles.tables ? angles.sin_table(position, i) : std::sin(position * frequency));
      const auto [first, second] = angles.pair(i);
      for (Index h = 0; h < x.rows(); ++h) {
        const auto error = [&](double own, double other) {
          return (angles.tables ? 4 * b.u * (own * cos + other * sin)
                                : of_angle * std::hypot(own, other)) +
                 4 * b.tiny + product_steps(b, own, cos + of_angle) +
                 product_steps(b, other, sin + of_angle);
        };
        bound(h, first) = error(std::abs(x(h, first)), std::abs(x(h, second)));
        bound(h, second) = error(std::abs(x(h, second)), std::abs(x(h, first)));
      }
    }
  });
}

constexpr const char* kHeads = "rows, heads * head_size";
constexpr const char* kRotationBudget =
    "8u hypot(a, b) (1 + angle (1 + |ln frequency|)), so that an f32 angle passes; twice that with "
    "fast math. With tables, 4u times the two absolute products. The cosine, the sine and the "
    "products may be stored.";

Operand table(const char* name) {
  return in(name, "table_rows, rotary_size / 2").f32().within(-1, 1).absent_means("0");
}

const Operand positions = in("positions", "rows").indices("position_count").absent_means("0");

// Tables that reach a far position would be most of the case, so few cases have them.
Parameter position_count() {
  Parameter count = extent("position_count", "tables ? 16 : 1048576", {"1", "tables ? 70 : 4096"});
  count.only_bounds_indices = true;
  return count;
}

// Past what f16 counts exactly, and past 16 bits.
const std::vector<std::string> far_positions{
    "rows=40 heads=2 head_size=16 tables=1 by_positions=1 start=0 position_count=4099 "
    "rotary_size=head_size",
    "rows=64 heads=1 head_size=4 tables=1 by_positions=1 start=0 position_count=98307 "
    "rotary_size=head_size"};

const std::vector<Parameter> parameters{
    presence_of("tables", {"cos", "sin"}),
    segments_of("rows"),
    integer("start", "0", "start >= 0",
            {"1", "tables ? 2 : 4093", "tables ? 3 : 131071", "tables ? 7 : 1000000"}),
    presence_of("by_positions", {"positions"}),
    position_count(),
    derived("table_rows", "tables * (start + (by_positions ? position_count : seg))"),
    real("base", "10000", "base >= 1", {100, 500000, 1e6}),
    accumulate(),
    flag("interleaved"),
    integer("rotary_size", "head_size", "rotary_size >= 0 && rotary_size % 2 == 0",
            {"head_size / 4 * 2", "head_size / 8 * 2", "max(head_size - 2, 0)"})};
const std::vector<std::string> gained{"interleaved", "rotary_size", "positions"};

const Contract& rope = declare({
    .name = "rope",
    .family = "rope",
    .meaning = "Of the first rotary_size columns of each head, the pair (a, b) = (x[i], x[i + "
               "rotary_size/2]) becomes (a cos - b sin, b cos + a sin); the other columns are "
               "copied. When `interleaved`, the pair is (x[2i], x[2i + 1]). Row r has the position "
               "p = start + r % seg, or start + positions[r], and the angle is p times the "
               "frequency base^(-2i / rotary_size). With the tables, which come together, cos[p, "
               "i] and sin[p, i] serve instead. They may have any number of rows that covers start "
               "+ seg; a row whose entry of `positions` is past them is copied.",
    .dimensions = {{"rows"},
                   {.name = "heads", .least = 1, .outer = true, .passed = true},
                   {.name = "head_size", .multiple_of = 2}},
    .operands = {in("x", kHeads), table("cos"), table("sin"), out("y", kHeads).over({"x"}),
                 positions},
    .parameters = parameters,
    .gained = gained,
    .needs = {"rotary_size <= head_size"},
    .independent = {{"rows", "seg"}},
    .reference = [](auto& v) { reference::rope(v["x"], angles_of(v), 1, v["y"]); },
    .budget = {kRotationBudget, [](Budget& b) { rotation_budget(b, "x", "y"); }},
    .flops = "3 * rows * heads * head_size",
    .workloads = {"rows=65536 heads=8 head_size=128 seg=2048",
                  "rows=65536 heads=8 head_size=128 seg=2048 tables=1 cos sin",
                  "rows=65536 heads=8 head_size=126 seg=2048"},
    .required_cases = far_positions,
    .keeps_large_case = true,
});

const Contract& rope_backward = declare({
    .name = "rope_backward",
    .forward = &rope,
    .meaning = "dx is dy turned back: rope with the sign of sin changed.",
    .operands = {in("dy", kHeads), table("cos"), table("sin"), gradient("dx", kHeads).over({"dy"}),
                 positions},
    .parameters = parameters,
    .gained = gained,
    .reference = [](auto& v) { reference::rope(v["dy"], angles_of(v), -1, v["dx"]); },
    .budget = {kRotationBudget, [](Budget& b) { rotation_budget(b, "dy", "dx"); }},
    .flops = "3 * rows * heads * head_size",
    .workloads = {"rows=65536 heads=8 head_size=128 seg=2048 dx"},
    .required_cases = far_positions,
    .keeps_large_case = true,
});

}  // namespace
}  // namespace kassay::ops
