// Reference: reference/conv/windows.hpp
// Kernels: cuda/conv/im2col2d.cu, pool2d.cu, pool2d_backward.cu
// Check: kassay check conv
#include "reference/conv/windows.hpp"

#include <fmt/format.h>

#include "contracts/ops/copying.hpp"

namespace kassay::ops {
namespace {

const std::vector<Dimension> of_images{
    {.name = "batch", .outer = true},
    {.name = "channels", .outer = true},
    {.name = "height", .outer = true},
    {"width"},
    {.name = "kernel_h", .least = 1, .tried_up_to = 5, .passed = true},
    {.name = "kernel_w", .least = 1, .tried_up_to = 5, .passed = true}};

constexpr const char* kImages = "batch, channels, height, width";
constexpr const char* kPooled = "batch, channels, out_height, out_width";
constexpr const char* kUnfolded = "batch, channels * kernel_h * kernel_w, out_height * out_width";

enum class Use { unfolding, maximum, average };

// PyTorch's parameters for that use of windows, and the sizes that they give.
std::vector<Parameter> window_parameters(Use use, std::initializer_list<Parameter> more = {}) {
  std::vector<Parameter> all;
  // In each text, {0} is h or w. The two axes often agree, since many kernels need them to.
  const auto for_both_axes = [&](const std::string& name, const char* fallback, const char* domain,
                                 std::initializer_list<const char*> tried) {
    for (const char axis : {'h', 'w'}) {
      const auto text = [&](const char* form) { return fmt::format(fmt::runtime(form), axis); };
      Parameter& added =
          all.emplace_back(integer(fmt::format("{}_{}", name, axis).c_str(), text(fallback).c_str(),
                                   text(domain).c_str(), {}));
      for (const char* value : tried) {
        added.tried_integers.emplace_back(text(value));
        if (axis == 'w') added.tried_integers.emplace_back(name + "_h");
      }
    }
  };
  const bool pools = use != Use::unfolding;
  for_both_axes("stride", pools ? "kernel_{0}" : "1", "stride_{0} >= 1", {"1", "2", "2", "3"});
  for_both_axes("padding", "0",
                pools ? "padding_{0} >= 0 && 2 * padding_{0} <= kernel_{0}" : "padding_{0} >= 0",
                {"kernel_{0} / 2", "(kernel_{0} - 1) / 2", pools ? "min(kernel_{0} / 2, 1)" : "2"});
  if (use != Use::average) for_both_axes("dilation", "1", "dilation_{0} >= 1", {"1", "2", "3"});
  if (pools) all.push_back(flag("ceil_mode"));

  for (const std::string size : {"height", "width"}) {
    const std::string reach =
        use == Use::average ? "kernel_{0}" : "dilation_{0} * (kernel_{0} - 1) - 1";
    // Rounding up must not start a window past the image.
    const std::string count =
        pools ? "min(max({1} + 2 * padding_{0} - " + reach +
                    " + stride_{0} + ceil_mode * (stride_{0} - 1), 0) / stride_{0}, "
                    "ceil_div({1} + padding_{0}, stride_{0}))"
              : "max({1} + 2 * padding_{0} - " + reach + " + stride_{0}, 0) / stride_{0}";
    all.push_back(
        derived(("out_" + size).c_str(),
                fmt::format(fmt::runtime("{1} == 0 ? 0 : " + count), size[0], size).c_str(),
                fmt::format("out_{0} > 0 || {0} == 0", size).c_str()));
  }
  all.insert(all.end(), more);
  return all;
}

Parameter count_include_pad() {
  Parameter parameter = flag("count_include_pad");
  parameter.fallback = "1";
  return parameter;
}

template <class Real>
reference::Windows windows_of(const Values<Real>& v) {
  const auto slide = [&](const std::string& size) -> reference::Slide {
    const std::string axis = size.substr(0, 1);
    return {v.integer(size),
            v.integer("out_" + size),
            v.integer("kernel_" + axis),
            v.integer("stride_" + axis),
            v.integer("padding_" + axis),
            v.scope().contains("dilation_" + axis) ? v.integer("dilation_" + axis) : 1};
  };
  return {v.integer("batch") * v.integer("channels"), slide("height"), slide("width")};
}

Size taps(const Budget& b) { return b.truth.integer("kernel_h") * b.truth.integer("kernel_w"); }

std::string workload(int batch, int width, int kernel, int stride, const char* operands = "") {
  return fmt::format(
      "batch={0} channels=64 height={1} width={1} kernel_h={2} kernel_w={2} "
      "stride_h={3} stride_w={3} padding_h={4} padding_w={4}{5}",
      batch, width, kernel, stride, (kernel - 1) / 2, operands);
}

// Rows, then columns.
struct Sides {
  int h, w;
};

std::string window_case(int batch, int channels, Sides image, Sides kernel, Sides stride,
                        Sides padding, const std::string& more) {
  return fmt::format(
      "batch={} channels={} height={} width={} kernel_h={} kernel_w={} stride_h={} stride_w={} "
      "padding_h={} padding_w={}{}",
      batch, channels, image.h, image.w, kernel.h, kernel.w, stride.h, stride.w, padding.h,
      padding.w, more);
}

constexpr const char* kUndilated = " dilation_h=1 dilation_w=1";

// Many planes, and then patches: hundreds to a plane, and few with edges left over.
std::vector<std::string> unfolding_cases() {
  return {window_case(3, 5, {64, 120}, {3, 3}, {1, 1}, {1, 1}, kUndilated),
          window_case(2, 5, {67, 241}, {3, 9}, {3, 9}, {1, 2}, kUndilated),
          window_case(3, 7, {30, 47}, {7, 9}, {7, 9}, {0, 0}, kUndilated)};
}

const Contract& im2col2d = declare({
    .name = "im2col2d",
    .family = "conv",
    .meaning = "PyTorch's unfold: y[b, (c, i, j), (r, s)] = x[b, c, r * stride_h - padding_h + i * "
               "dilation_h, s * stride_w - padding_w + j * dilation_w], and 0 outside the image. A "
               "plane has fewer than 2^31 elements.",
    .dimensions = of_images,
    .operands = {moved("x", kImages), out("y", kUnfolded)},
    .parameters = window_parameters(Use::unfolding),
    .independent = {{"batch"}},
    .reference = [](auto& v) { reference::im2col2d(v["x"], windows_of(v), v["y"]); },
    .budget = exact_copy({"y"}),
    .workloads = {workload(16, 112, 3, 1), workload(32, 111, 3, 2)},
    .required_cases = unfolding_cases(),
});

const Contract& col2im2d = declare({
    .name = "col2im2d",
    .family = "conv",
    .meaning = "PyTorch's fold, the transpose of im2col2d: each element of y is the sum of the "
               "elements of x that im2col2d would copy it to.",
    .dimensions = of_images,
    .operands = {in("x", kUnfolded).any_value(), out("y", kImages)},
    .parameters = window_parameters(Use::unfolding, {accumulate()}),
    .independent = {{"batch"}},
    .reference = [](auto& v) { reference::col2im2d(v["x"], windows_of(v), v["y"]); },
    .budget = {"c u sum |x|, over kernel_h * kernel_w terms. Exact on small integers.",
               [](Budget& b) { b.sum_of_products("y", taps(b)); }},
    .flops = "batch * channels * kernel_h * kernel_w * out_height * out_width",
    .workloads = {workload(16, 112, 3, 1)},
    .required_cases = unfolding_cases(),
});

void maximum_budget(Budget& b) {
  const auto none = static_cast<double>(b.truth.integer("height") * b.truth.integer("width"));
  for_each_element(
      b.bounds["indices"], [&](double index) { return index == none ? kInfinity : 0; },
      b.truth["indices"]);
  b.bit_exact("indices");
}

// Large planes, thousands of small ones, and windows that overlap much: on a small plane, on a wide
// one, and hundreds over one column.
std::vector<std::string> overlapping_cases(const std::string& more = "") {
  return {window_case(3, 11, {130, 232}, {3, 3}, {2, 2}, {1, 1}, more),
          window_case(3, 701, {3, 5}, {3, 5}, {1, 1}, {1, 2}, more),
          window_case(2, 5, {20, 20}, {13, 13}, {1, 1}, {6, 6}, more),
          window_case(1, 3, {21, 300}, {5, 5}, {1, 1}, {2, 2}, more),
          window_case(1, 2, {3, 560}, {2, 280}, {1, 1}, {1, 3}, more)};
}

// Then also, with ties and special values, one window for a whole plane, and large ones that the
// edges cut short.
std::vector<std::string> pooling_cases(const std::string& more = "") {
  std::vector<std::string> all = overlapping_cases(more);
  for (const char* values : {" values=normal", " values=integers", " values=special"}) {
    all.push_back(window_case(2, 5, {7, 7}, {7, 7}, {7, 7}, {0, 0}, values + more));
    all.push_back(window_case(2, 5, {40, 37}, {12, 9}, {11, 8}, {3, 4}, values + more));
    all.push_back(window_case(2, 5, {40, 53}, {12, 17}, {11, 15}, {3, 4}, values + more));
  }
  return all;
}

const Contract& max_pool2d = declare({
    .name = "max_pool2d",
    .family = "conv",
    .meaning = "y is the largest element of each window, and `indices` its row * width + column. "
               "As in PyTorch, the first of equal elements wins, and NaN beats every number, the "
               "last NaN of all. A window that dilation takes past every element gives -inf.",
    .dimensions = of_images,
    .operands = {in("x", kImages).any_value(), out("y", kPooled),
                 out("indices", kPooled).indices("height * width").optional()},
    .parameters = window_parameters(Use::maximum),
    .independent = {{"batch"}, {"channels"}},
    .reference =
        [](auto& v) { reference::max_pool2d(v["x"], windows_of(v), v["y"], v["indices"]); },
    .budget = {"Exact, with either sign of zero. A window with no element may have any index.",
               maximum_budget},
    .workloads = {workload(64, 112, 3, 2), workload(64, 112, 2, 2, " indices"),
                  workload(64, 111, 3, 2), workload(64, 112, 3, 3)},
    .required_cases = pooling_cases(kUndilated),
});

const Contract& max_pool2d_backward = declare({
    .name = "max_pool2d_backward",
    .forward = &max_pool2d,
    .meaning = "Each dy is added to the element of dx that its index names. An index outside its "
               "own window adds nothing.",
    .operands = {saved("indices", kPooled).indices("height * width"), in("dy", kPooled).any_value(),
                 gradient("dx", kImages)},
    .parameters = window_parameters(Use::maximum, {accumulate()}),
    .reference =
        [](auto& v) {
          reference::max_pool2d_backward(v["indices"], v["dy"], windows_of(v), v["dx"]);
        },
    .budget = {"c u sum |dy|, over kernel_h * kernel_w terms. Exact on small integers.",
               [](Budget& b) { b.sum_of_products("dx", taps(b)); }},
    .workloads = {workload(64, 112, 3, 2), workload(64, 112, 2, 2), workload(64, 111, 3, 2)},
    .required_cases = overlapping_cases(kUndilated),
});

using Averaging = void(reference::Matrix<double>, const reference::Windows&, bool,
                       reference::Matrix<double>);

// As for any sum, but never exact: the divisor may be applied to each term or to their sum, and as
// a rounded reciprocal, for which the 8 in c leaves room.
BudgetRule average_budget(Averaging* average, const char* input, const char* output) {
  return {"c u times the result for absolute values, over kernel_h * kernel_w terms.",
          [=](Budget& b) {
            reference::Array<double> absolute = b.truth[input].abs();
            average({absolute.data(), absolute.rows(), absolute.cols()}, windows_of(b.truth),
                    b.truth.integer("count_include_pad") != 0, b.bounds[output]);
            b.bounds[output] *= b.c(taps(b)) * b.u;
            b.summed_into(output, taps(b));
          }};
}

// A sum has no more terms than its plane, and those of a small window need no spikes.
Sums sums_over_planes(const Sum& plane) {
  constexpr Size kLongSum = 32;
  return {[=](const Scope& settings) {
    const bool is_long = Expression("kernel_h * kernel_w").integer(settings) >= kLongSum;
    return is_long ? std::vector{plane} : std::vector<Sum>();
  }};
}

const Contract& avg_pool2d = declare({
    .name = "avg_pool2d",
    .family = "conv",
    .meaning = "y is the sum of each window over the number of its elements, as in PyTorch. With "
               "count_include_pad, those in the padding count, but not those that ceil_mode adds "
               "beyond it.",
    .dimensions = of_images,
    .operands = {in("x", kImages).any_value(), out("y", kPooled)},
    .parameters = window_parameters(Use::average, {count_include_pad()}),
    .independent = {{"batch"}, {"channels"}},
    .reference =
        [](auto& v) {
          reference::avg_pool2d(v["x"], windows_of(v), v.integer("count_include_pad") != 0, v["y"]);
        },
    .budget = average_budget(reference::avg_pool2d<double>, "x", "y"),
    .sums = sums_over_planes({{"height", "width"}, {"x"}}),
    .flops = "batch * channels * kernel_h * kernel_w * out_height * out_width",
    .workloads = {workload(64, 112, 3, 2), workload(64, 112, 2, 2)},
    .required_cases = pooling_cases(),
});

const Contract& avg_pool2d_backward = declare({
    .name = "avg_pool2d_backward",
    .forward = &avg_pool2d,
    .meaning = "Each dy, over its window's divisor, is added to every element of that window.",
    .operands = {in("dy", kPooled).any_value(), gradient("dx", kImages)},
    .parameters = window_parameters(Use::average, {count_include_pad(), accumulate()}),
    .reference =
        [](auto& v) {
          reference::avg_pool2d_backward(v["dy"], windows_of(v),
                                         v.integer("count_include_pad") != 0, v["dx"]);
        },
    .budget = average_budget(reference::avg_pool2d_backward<double>, "dy", "dx"),
    .sums = sums_over_planes({{"out_height", "out_width"}, {"dy"}}),
    .flops = "batch * channels * kernel_h * kernel_w * out_height * out_width",
    .workloads = {workload(64, 112, 3, 2), workload(64, 112, 2, 2)},
    .required_cases = overlapping_cases(),
});

}  // namespace
}  // namespace kassay::ops
