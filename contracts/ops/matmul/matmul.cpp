// Reference: reference/matmul/matmul.hpp
// Kernels: cuda/matmul/dense.cu, int4.cu, scaled.cu
// Check: kassay check matmul
#include "reference/matmul/matmul.hpp"

#include "contracts/ops/scaling.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using reference::Product;
using Products = std::vector<Product>;
using Table = reference::Array<double>;
using View = reference::Matrix<double>;

View view(Table& table) { return {table.data(), table.rows(), table.cols()}; }

bool is_whole(const View& x) { return (x == x.floor()).all(); }

// The size by which a tensor core aligns an input: a subnormal has the least normal exponent.
Table aligned(const View& x, DType type) {
  return (x == 0).select(0, x.abs().max(info(type).least_normal));
}

// These ops are for tensor cores, so their cut counts even under compute = "f32".
double cut_c(const Budget& b) {
  const double c = b.c(b.truth.integer("k"));
  return b.allows_tensor_cores() || b.u != Precision().u ? c : 2 * c - 8;
}

void add_bias(const Values<double>& v) { v["y"].rowwise() += v["bias"].row(0); }

// Adds what the sum loses to underflow, and the bias, which may be its first term. The unfused form
// stores the product before it adds the bias.
void finish_bounds(Budget& b, bool has_bias, double exact_up_to = -1) {
  const View y = b.truth["y"];
  View bounds = b.bounds["y"];
  const double factor = cut_c(b) * b.u;
  const double underflow = b.sum_error(b.truth.integer("k"), 0);
  const Table biases = has_bias ? Table(b.truth["bias"]) : Table::Zero(1, y.cols());
  for_each_row(y, [&](Index i) {
    for (Index j = 0; j < y.cols(); ++j) {
      const double bias = biases(j);
      double& bound = bounds(i, j);
      bound += factor * std::abs(bias);
      bound = bound <= factor * exact_up_to ? 0 : bound + underflow;
      if (bias != 0) bound += b.step_error(std::abs(y(i, j) - bias) + bound);
    }
  });
}

void dense_budget(Budget& b, const Products& products, bool has_bias) {
  const Values<double>& v = b.truth;
  Table left = aligned(v["a"], b.storage());
  Table right = aligned(v["b"], b.storage());
  reference::multiply(view(left), view(right), products, b.bounds["y"]);
  b.bounds["y"] *= cut_c(b) * b.u;
  const bool whole = is_whole(v["a"]) && is_whole(v["b"]) && (!has_bias || is_whole(v["bias"]));
  finish_bounds(b, has_bias, whole ? 1 / b.u : -1);
}

Products batched(const Values<double>& v) {
  const bool trans_a = v.integer("trans_a") != 0;
  const bool trans_b = v.integer("trans_b") != 0;
  const Size m = v.integer("m");
  const Size of_a = v.integer(trans_a ? "k" : "m");
  const Size of_b = v.integer(trans_b ? "n" : "k");
  Products products;
  for (Size item = 0; item < v.integer("batch"); ++item)
    products.push_back({item * of_a, of_a, item * of_b, of_b, item * m, m, trans_a, trans_b});
  return products;
}

Products single(const Values<double>& v, bool trans_b) {
  const Size m = v.integer("m");
  return {{0, m, 0, v.integer(trans_b ? "n" : "k"), 0, m, false, trans_b}};
}

const std::vector<DType> kHalves{DType::f16, DType::bf16};
const Operand bias = in("bias", "n").absent_means("0");
constexpr const char* kDenseBudget =
    "c u sum |a b|, over k terms, each cut short as tensor cores do. Exact on small integers.";

// Several tiles along every axis, with few rows as in decoding, and with many. `large` are
// sizes that fill a card with ever larger tiles.
std::vector<std::string> tiled_cases(const std::vector<std::string>& variants,
                                     std::initializer_list<const char*> large = {}) {
  std::vector<std::string> all;
  for (const std::string& variant : variants) {
    for (const char* sizes : {"m=136 n=144 k=160 ", "m=131 n=139 k=75 values=integers ",
                              "m=5 n=272 k=640 values=integers ", "m=16 n=128 k=384 "})
      all.push_back(sizes + variant);
  }
  all.push_back("m=300 n=384 k=512 values=integers " + variants.back());
  // Blocks take their tiles in groups of 8 or 16 rows of tiles, or columns. The last is short.
  for (const char* sizes : {"m=1160 n=264 k=32 ", "m=264 n=1160 k=32 "})
    all.push_back(sizes + variants.back());
  for (const char* sizes : large) all.push_back(std::string(sizes) + " " + variants.back());
  return all;
}

// A launcher takes large tiles only when they fill a card, which a batch does with little work.
std::vector<std::string> with_full_cards(std::vector<std::string> all) {
  for (const char* layout : {"trans_a=0 trans_b=0", "trans_a=1 trans_b=0", "trans_a=1 trans_b=1",
                             "trans_a=0 trans_b=1"}) {
    for (const char* sizes :
         {"batch=34 m=136 n=200 k=328 ", "batch=67 m=72 n=136 k=72 ", "batch=67 m=72 n=72 k=456 ",
          "batch=67 m=40 n=72 k=72 ", "batch=300 m=40 n=8 k=136 "})
      all.push_back(std::string(sizes) + layout);
    // Sums that underflow, to a zero of either sign.
    all.push_back(std::string("m=8 n=8 k=128 values=subnormal ") + layout);
  }
  // Linear layers have tiles of many widths.
  for (const char* sizes :
       {"m=66 n=88", "m=66 n=104", "m=66 n=168", "m=66 n=200", "m=66 n=232", "m=8 n=40"})
    all.push_back(std::string(sizes) + " batch=67 k=72 trans_a=0 trans_b=1");
  all.emplace_back("m=66 n=104 batch=67 k=72 trans_a=0 trans_b=0");
  return all;
}

const Contract& matmul = declare({
    .name = "matmul",
    .family = "matmul",
    .meaning = "y = op(a) op(b) + bias for each item of the batch, with sums in f32. op transposes "
               "if its flag is set, so trans_b takes the weights of a linear layer.",
    .dtypes = kHalves,
    .dimensions =
        {{.name = "batch", .tried_up_to = 8, .costly = true, .outer = true}, {"m"}, {"n"}, {"k"}},
    .operands = {in("a", "batch, m, k").shaped_by("trans_a", {"batch, k, m"}),
                 in("b", "batch, k, n").shaped_by("trans_b", {"batch, n, k"}), bias,
                 out("y", "batch, m, n")},
    .parameters = {flag("trans_a"), flag("trans_b")},
    .independent = {{"m"}, {"n"}, {"batch"}},
    .reference =
        [](Values<double>& v) {
          reference::multiply(v["a"], v["b"], batched(v), v["y"]);
          add_bias(v);
        },
    .budget = {std::string(kDenseBudget) + " The product may be stored before the bias is added.",
               [](Budget& b) { dense_budget(b, batched(b.truth), true); }},
    .sums = sums({{{"k"}, {"a"}}}),
    .flops = "2 * batch * m * n * k",
    .workloads = {"batch=1 m=4096 n=4096 k=4096 trans_b=1",
                  "batch=1 m=16 n=28672 k=4096 trans_b=1"},
    .required_cases =
        with_full_cards(tiled_cases({"trans_a=0 trans_b=0 batch=2", "trans_a=1 trans_b=0",
                                     "trans_a=1 trans_b=1 batch=2", "trans_a=0 trans_b=1"})),
});

Products grouped(const Values<double>& v) {
  const bool trans_b = v.integer("trans_b") != 0;
  const Size of_b = v.integer(trans_b ? "n" : "k");
  const std::vector<Index> bounds = reference::ragged_bounds(v["offsets"], v.integer("m"));
  Products products;
  for (Size group = 0; group < v.integer("groups"); ++group) {
    const Index rows = bounds[group + 1] - bounds[group];
    if (rows > 0)
      products.push_back(
          {bounds[group], rows, group * of_b, of_b, bounds[group], rows, false, trans_b});
  }
  return products;
}

// One expert takes every row.
void gather_in_one_group(Values<double>& v, Data data, Random& random) {
  if (data == Data::normal || data == Data::outliers || !random.chance(0.2)) return;
  const Size groups = v.integer("groups");
  v["offsets"].setZero();
  v["offsets"].rightCols(random.between(1, groups)) = static_cast<double>(v.integer("m"));
}

std::vector<std::string> grouped_cases() {
  std::vector<std::string> all = tiled_cases(
      {"groups=2 trans_b=0", "groups=9 trans_b=1", "groups=3 trans_b=1"}, {"m=8600 n=200 k=136"});
  // More large tiles than a card takes at once, for blocks that draw them.
  all.emplace_back("groups=30 m=4400 n=520 k=8 trans_b=0");
  return all;
}

const Contract& grouped_matmul = declare({
    .name = "grouped_matmul",
    .family = "matmul",
    .meaning =
        "Group g has the rows from offsets[g] to before offsets[g + 1], and there y = a op(b[g]), "
        "with sums in f32. A group may be empty. An offset counts as no less than any before it "
        "and no more than m, and rows of no group get zeros.",
    .dtypes = kHalves,
    .dimensions = {{.name = "groups", .least = 1, .tried_up_to = 257, .outer = true},
                   {.name = "m", .mostly_above = "groups"},
                   {"n"},
                   {"k"}},
    .operands = {in("a", "m, k"), in("b", "groups, k, n").shaped_by("trans_b", {"groups, n, k"}),
                 in("offsets", "groups + 1").offsets("m"), out("y", "m, n")},
    .parameters = {flag("trans_b")},
    .arrange = gather_in_one_group,
    .independent = {{"groups"}, {"n"}},
    .reference = [](Values<double>& v) { reference::multiply(v["a"], v["b"], grouped(v), v["y"]); },
    .budget = {kDenseBudget, [](Budget& b) { dense_budget(b, grouped(b.truth), false); }},
    .sums = sums({{{"k"}, {"a"}}}),
    .flops = "2 * m * n * k",
    .workloads = {"groups=32 m=8192 n=1536 k=2048 trans_b=1",
                  "groups=32 m=128 n=1536 k=2048 trans_b=1"},
    .required_cases = grouped_cases(),
});

// `a` and `b` stand for the operands of those names.
void multiply_scaled(const Values<double>& v, Table a, Table b, View y) {
  reference::dequantize(view(a), v["a_scale"], tiles_of(v, "a", "a_scaling"), view(a));
  reference::dequantize(view(b), v["b_scale"], tiles_of(v, "b", "b_scaling"), view(b));
  reference::multiply(view(a), view(b), single(v, true), y);
}

// Tensor cores for fp8 keep 13 bits below the largest term or the sum, whichever is larger. That
// loses nothing on whole numbers up to 2^13, and those for i8 lose nothing at all.
void scaled_budget(Budget& b) {
  const Values<double>& v = b.truth;
  const DType format = v.integer("format") == 0 ? DType::e4m3 : DType::i8;
  Table left = aligned(v["a"], format);
  Table right = aligned(v["b"], format);
  View bounds = b.bounds["y"];
  Table unit = Table::Constant(bounds.rows(), bounds.cols(), b.u);
  if (format == DType::e4m3 && b.allows_tensor_cores()) {
    bounds.setConstant(kInfinity);
    if (is_whole(v["a"]) && is_whole(v["b"]))
      reference::multiply(view(left), view(right), single(v, true), bounds);
    unit = (bounds <= 0x1p13).select(unit, 0x1p-14);
  }
  multiply_scaled(v, std::move(left), std::move(right), bounds);
  bounds = cut_c(b) * unit * bounds.abs();
  finish_bounds(b, true);
}

const Contract& scaled_matmul = declare({
    .name = "scaled_matmul",
    .family = "matmul",
    .meaning = "y = dequantize(a, a_scale) dequantize(b, b_scale)^T + bias. Both operands run "
               "along k, and each has the scales of `quantize` under its own scaling.",
    .dtypes = kHalves,
    .dimensions = {{"m"}, {"n"}, {"k"}},
    .operands =
        {in("a", "m, k").typed_by("format"), in("b", "n, k").typed_by("format"),
         scales_of("a_scale", Operand::Role::input, "a_scaling", "m", "k").within(0, 0x1p40),
         scales_of("b_scale", Operand::Role::input, "b_scaling", "n", "k").within(0, 0x1p40), bias,
         out("y", "m, n")},
    .parameters = {type_choice("format", {"e4m3", "i8"}), scaling("a_scaling"),
                   scaling("b_scaling"),
                   integer("group_size", "128", "group_size >= 32 && group_size % 32 == 0",
                           {"32", "64", "96"})},
    .independent = {{.dimension = "m", .exists = rows_have_own_scales("a_scaling")},
                    {.dimension = "n", .exists = rows_have_own_scales("b_scaling")}},
    .reference =
        [](Values<double>& v) {
          multiply_scaled(v, v["a"], v["b"], v["y"]);
          add_bias(v);
        },
    .budget = {"That of `matmul`, on the scaled terms. For e4m3, 2^-14 stands for u unless the "
               "operands are small integers or the kernel declares compute = \"f32\": its tensor "
               "cores keep 13 bits.",
               scaled_budget},
    // Hopper has no product of e4m3 that keeps more than 13 bits. So at most 128 terms are summed
    // in its tensor cores, and those sums are added in f32, one for each group.
    .chain = "128 + k / 32",
    .on_short_tensor_cores = "format == 0",
    .sums = sums({{{"k"}, {"a"}}}),
    .flops = "2 * m * n * k",
    .workloads = {"m=4096 n=4096 k=4096", "m=16 n=28672 k=4096"},
    .required_cases =
        tiled_cases({"a_scaling=0 b_scaling=0", "a_scaling=3 b_scaling=2 group_size=32",
                     "a_scaling=2 b_scaling=3 group_size=128"},
                    {"m=4300 n=8 k=1680 format=0", "m=4300 n=72 k=656 format=0",
                     "m=8600 n=72 k=272 format=0", "m=8600 n=136 k=272 format=0"}),
});

reference::Int4Weights int4_weights(const Values<double>& v) {
  return {v["b"],
          v["scales"],
          v["zeros"],
          v.integer("group_size"),
          v.integer("has_zeros") != 0,
          v.integer("plain_zeros") != 0};
}

// Kernels differ on whether 15 + 1 wraps round, and no checkpoint needs it.
void keep_zeros_in_range(Values<double>& v) {
  if (v.integer("plain_zeros") != 0) return;
  for (double& word : v.tensor("zeros").values) {
    auto bits = static_cast<std::uint32_t>(static_cast<std::int64_t>(word));
    bits &= ~(bits & bits >> 1U & bits >> 2U & bits >> 3U & 0x11111111U);
    word = static_cast<std::int32_t>(bits);
  }
}

// A weight goes to the tensor cores in the storage type. A kernel may sum the codes and the zeros
// apart, and some store code·scale or zero·scale before they subtract.
void int4_budget(Budget& b) {
  const double factor = cut_c(b) * b.u;
  const DType storage = b.storage();
  const auto lost = [&](double value) { return std::abs(round_to(storage, value) - value); };
  Table errors = int4_weights(b.truth).map([&](double code, double zero, double scale) {
    const double weight = (code - zero) * scale;
    const double of_steps = b.stores_steps() ? lost(code * scale) + lost(zero * scale) : 0;
    return factor * (code + zero) * std::abs(scale) +
           (of_steps > 0 ? of_steps + b.storing_error(std::abs(weight) + of_steps) : lost(weight));
  });
  Table left = aligned(b.truth["a"], storage);
  reference::multiply(view(left), view(errors), single(b.truth, false), b.bounds["y"]);
  finish_bounds(b, true);
  b.shares_steps();
}

const Contract& matmul_int4 = declare({
    .name = "matmul_int4",
    .family = "matmul",
    .meaning =
        "y = a w + bias, with w[i, j] = (b[i, j] - zero[g, j]) * scales[g, j] and g = i / "
        "group_size, in GPTQ's format: a word of b holds eight rows of one column, and a word of "
        "zeros holds eight columns. GPTQ stores each zero less 1; with `plain_zeros` they are "
        "stored as they are. Without zeros, all are 8.",
    .dtypes = kHalves,
    .dimensions = {{"m"}, {.name = "n", .multiple_of = 8}, {.name = "k", .multiple_of = 8}},
    .operands = {in("a", "m, k"), in("b", "k / 8, n").stored_as(DType::u4),
                 in("scales", "groups, n").scales().within(-4096, 4096),
                 in("zeros", "groups, n / 8").stored_as(DType::u4).absent_means("0"), bias,
                 out("y", "m, n")},
    .parameters = {integer("group_size", "128", "group_size >= 32 && group_size % 32 == 0",
                           {"32", "64", "max(ceil_div(k, 32), 1) * 32"}),
                   derived("groups", "ceil_div(k, group_size)"),
                   presence_of("has_zeros", {"zeros"}), flag("plain_zeros")},
    .domain = Assumption{"zeros_in_range", "No zero is above 15.", keep_zeros_in_range},
    .arrange =
        [](Values<double>& v, Data data, Random& /*random*/) {
          if (data == Data::negative) v["scales"] *= -1;
        },
    .independent = {{"m"}},
    .reference =
        [](Values<double>& v) {
          Table weights = int4_weights(v).weights();
          reference::multiply(v["a"], view(weights), single(v, false), v["y"]);
          add_bias(v);
        },
    .budget =
        {"That of `matmul`, on the terms |a| (b + zero) scales, and |a| times what rounding a "
         "weight to the storage type loses. b scales and zero scales may be stored too.",
         int4_budget},
    .sums = sums({{{"k"}, {"a"}}}),
    .flops = "2 * m * n * k",
    .workloads = {"m=16 n=14336 k=4096 has_zeros=1 zeros",
                  "m=128 n=14336 k=4096 has_zeros=1 zeros"},
    .required_cases = tiled_cases(
        {"group_size=32", "group_size=128"},
        {"m=5 n=8480 k=264", "m=9 n=8480 k=264", "m=1100 n=64 k=296", "m=4300 n=64 k=296",
         "m=4300 n=72 k=296", "m=17000 n=72 k=296", "m=129 n=16904 k=384"}),
});

}  // namespace
}  // namespace kassay::ops
