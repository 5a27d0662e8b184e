// Reference: reference/quantize/quantize.hpp
// Kernels: cuda/quantize/dequantize.cu, quantize.cu
// Check: kassay check quantize
#include <fmt/format.h>

#include "contracts/ops/scaling.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using Table = reference::Array<double>;

// Kernels keep a scale away from 0 with a floor of their own. vLLM's is the highest in use.
constexpr double kHighestFloor = 0x1p-9;

template <class Real>
DType format_of(const Values<Real>& v) {
  return std::array{DType::e4m3, DType::e5m2, DType::i8}.at(v.integer("format"));
}

template <class Real>
void find_scales(const Values<Real>& v, bool power_of_two, reference::Matrix<Real> scale) {
  reference::find_scales(v["x"], tiles_of(v, "x", "scaling"),
                         static_cast<Real>(info(format_of(v)).largest), v["limit"](0),
                         v.real("min_scale"), power_of_two, scale);
}

constexpr auto kQuantize = [](auto& v) {
  if (v.integer("fixed_scale") == 0) find_scales(v, v.integer("power_of_two") != 0, v["scale"]);
  const auto nearest = [format = format_of(v)](double value) { return saturated(format, value); };
  reference::quantize(v["x"], v["scale"], tiles_of(v, "x", "scaling"), nearest, v["q"]);
};

// Tiles of zeros, and tiles whose scale is a power of two and whose quotients are ties.
void arrange_tiles(Values<double>& v, Data data, Random& random) {
  auto x = v["x"];
  if (x.size() == 0 || (data != Data::integers && data != Data::sparse)) return;
  const DType format = format_of(v);
  const double largest = info(format).largest;
  const bool is_fixed = v.integer("fixed_scale") != 0;
  const reference::Tiles tiles = tiles_of(v, "x", "scaling");
  for (Index tile = 0; tile < v["scale"].size(); ++tile) {
    auto own = tiles.in(x, tile);
    if (data == Data::sparse) {
      if (random.chance(0.4)) own.setZero();
      continue;
    }
    const double scale =
        std::ldexp(1, -std::ilogb(largest) + static_cast<int>(random.between(-1, 1)));
    for (Index r = 0; r < own.rows(); ++r) {
      for (double& value : own.row(r)) {
        const double tie = draw_tie(format, random);
        value = scale * (is_fixed ? tie * (random.chance(0.1) ? 2 : 1)
                                  : std::clamp(tie, -largest, largest));
      }
    }
    own(random.between(0, own.rows() - 1), random.between(0, own.cols() - 1)) = largest * scale;
    v.old("scale")(tile) = scale;
  }
}

// The scales that a kernel may find: a quotient of 2 ulp, which the unfused form stores.
std::vector<Interval> sound_scales(const Budget& b) {
  Table exact = b.truth["scale"];
  find_scales(b.truth, false, {exact.data(), exact.rows(), exact.cols()});
  const double floor = kHighestFloor / info(format_of(b.truth)).largest;
  // log2f cannot tell a power of two from its neighbours.
  const auto raised = [&](double scale, double nudge) {
    if (b.truth.integer("power_of_two") == 0) return scale;
    return std::exp2(std::ceil(std::log2(scale) + nudge));
  };
  const auto error = [&](double scale) { return 6 * b.u * scale + b.step_error(scale) + b.tiny; };
  std::vector<Interval> sound;
  for (const double scale : std::span(exact.data(), exact.size())) {
    const double most = std::max(scale, floor);
    sound.push_back({raised(std::max(scale - error(scale), 0.0), -0x1p-18),
                     scale == 0 ? info(DType::f32).largest : raised(most + error(most), 0x1p-18)});
  }
  return sound;
}

std::string wrong_scale(const Values<double>& got, const std::vector<Interval>& sound) {
  const Tensor& scales = got.tensor("scale");
  for (Size tile = 0; tile < std::ssize(sound); ++tile) {
    const double scale = scales.values[tile];
    const auto [low, high] = sound[tile];
    const bool fits = got.integer("power_of_two") == 0 || scale == 0 || is_power_of_two(scale);
    if (scale < low || scale > high || !fits) {
      return fmt::format("scale{}: got {:.9g}, wanted {}from {:.9g} to {:.9g}",
                         position(scales.shape, tile), scale, fits ? "" : "a power of two ", low,
                         high);
    }
  }
  return {};
}

// q is judged by the scale that the kernel itself reports.
void quantize_budget(Budget& b) {
  const bool is_fixed = b.truth.integer("fixed_scale") != 0;
  const DType format = format_of(b.truth);
  const auto judge = [format, x = Table(b.truth["x"]), tiles = tiles_of(b.truth, "x", "scaling"),
                      sound = is_fixed ? std::vector<Interval>() : sound_scales(b),
                      given = is_fixed ? Table(b.truth["scale"]) : Table(),
                      error = QuotientError(b)](Criteria& criteria) {
    if (const std::string wrong = wrong_scale(criteria.got, sound); !wrong.empty())
      return criteria.fail(wrong);
    const auto q = criteria.got["q"];
    const auto scales = criteria.got["scale"];
    for (Index r = 0; r < x.rows(); ++r) {
      for (Index c = 0; c < x.cols(); ++c) {
        const double scale = given.size() > 0 ? given(tiles.of(r, c)) : scales(tiles.of(r, c));
        // A subnormal's reciprocal overflows, and then any finite q is right.
        if (scale < info(DType::f32).least_normal && std::isfinite(q(r, c))) continue;
        const double quotient = x(r, c) / scale;
        const double slack = error(quotient, scale);
        const double high = std::max(saturated(format, quotient + slack), -info(format).largest);
        if (q(r, c) >= saturated(format, quotient - slack) && q(r, c) <= high) continue;
        return criteria.fail(fmt::format("q[{}, {}]: got {}, wanted {}, for x / scale = {:.9g}", r,
                                         c, q(r, c), saturated(format, quotient), quotient));
      }
    }
  };
  b.judge_together({"q", "scale"}, judge);
  if (!is_fixed) return;
  b.bounds["scale"].setZero();
  b.bit_exact("scale");
}

// The unfused form takes the scale to the storage type first.
void dequantize_budget(Budget& b) {
  const auto scale = b.truth["scale"];
  Table error =
      scale.abs().unaryExpr([&](double size) { return 2 * b.u * size + b.step_error(size); });
  reference::dequantize<double>(b.truth["q"], {error.data(), error.rows(), error.cols()},
                                tiles_of(b.truth, "q", "scaling"), b.bounds["y"]);
  b.bounds["y"] = b.bounds["y"].abs() + b.tiny;
  b.shares_steps();
}

const Parameter format = type_choice("format", {"e4m3", "e5m2", "i8"});
const Parameter group_size = integer("group_size", "128", "group_size >= 8 && group_size % 8 == 0",
                                     {"8", "16", "24", "32", "64", "256"});
const Independence scaled_rows{.dimension = "rows", .exists = rows_have_own_scales("scaling")};

// Several tiles along both axes, under each scaling.
std::vector<std::string> tiled_cases() {
  std::vector<std::string> all{"rows=70 cols=16512 scaling=0", "rows=1100 cols=1024 scaling=1",
                               "rows=9 cols=2320 group_size=128 scaling=2",
                               "rows=9 cols=1040 group_size=16 scaling=2"};
  for (int scaling = 0; scaling < 4; ++scaling) {
    for (const char* rest :
         {"rows=256 cols=384", "rows=131 cols=261", "rows=136 cols=256 values=integers",
          "rows=130 cols=512 values=sparse", "rows=3 cols=256 values=large"})
      all.push_back(fmt::format("{} group_size=128 scaling={}", rest, scaling));
  }
  return all;
}

const Contract& quantize = declare({
    .name = "quantize",
    .family = "quantize",
    .meaning =
        "q = x / scale, rounded to nearest with ties to even, and saturating. One scale serves a "
        "row, the tensor, `group_size` columns of a row, or a square block of that size. With "
        "`fixed_scale` it is given, and stays as it is. Otherwise scale = max(min(max |x|, limit) "
        "/ L, min_scale), where L is 448, 57344 or 127; `power_of_two` rounds that up to one. A "
        "kernel may put a floor of its own under max |x|, up to 2^-9, and a tile of zeros may have "
        "any scale. An i8 may saturate at -127 or -128.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands =
        {in("x", "rows, cols").traffic("rows * cols * (1 + (scaling == 1 && !fixed_scale))"),
         in("limit", "1").f32().scales().within(0x1p-60, kInfinity).absent_means("inf"),
         out("q", "rows, cols").typed_by("format"),
         scales_of("scale", Operand::Role::updated, "scaling", "rows", "cols")
             .within(0x1p-60, 0x1p60)
             .read_when("fixed_scale")},
    .parameters = {format, scaling("scaling"), group_size, flag("fixed_scale"),
                   real("min_scale", "0", "min_scale >= 0", {1e-10, 1e-5, 0.004}),
                   flag("power_of_two")},
    .arrange = arrange_tiles,
    .independent = {scaled_rows},
    .reference = kQuantize,
    .budget = {"scale is within 6u. q is the rounding of a number within 12u of x / scale, for the "
               "kernel's own scale, so multiplying by the reciprocal is sound. Both may be stored. "
               "Under a scale that is a power of two, q is exact.",
               quantize_budget},
    .flops = "2 * rows * cols",
    .workloads = {"rows=8192 cols=7168", "rows=8192 cols=7168 scaling=per_group",
                  "rows=8192 cols=7168 scaling=per_block",
                  "rows=8192 cols=7168 scaling=per_tensor"},
    .required_cases = tiled_cases(),
});

const Contract& dequantize = declare({
    .name = "dequantize",
    .family = "quantize",
    .meaning = "y = q * scale, with the scales of `quantize`.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("q", "rows, cols").typed_by("format"),
                 scales_of("scale", Operand::Role::input, "scaling", "rows", "cols"),
                 out("y", "rows, cols")},
    .parameters = {format, scaling("scaling"), group_size},
    .independent = {scaled_rows},
    .reference =
        [](auto& v) {
          reference::dequantize(v["q"], v["scale"], tiles_of(v, "q", "scaling"), v["y"]);
        },
    .budget = {"2u |y|. The scale may be stored.", dequantize_budget},
    .flops = "rows * cols",
    .workloads = {"rows=8192 cols=7168", "rows=8192 cols=7168 scaling=per_block"},
    .required_cases = tiled_cases(),
});

}  // namespace
}  // namespace kassay::ops
