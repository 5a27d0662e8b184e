// Reference: reference/select/rows.hpp
// Kernels: cuda/select/argmax.cu, cumsum.cu, top_k.cu
// Check: kassay check argmax cumsum top_k
#include "contracts/ops/select/validity.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

using reference::is_above;

bool ties_with(double a, double b) { return !is_above(a, b) && !is_above(b, a); }

// Indices are right if the values that they name are. `best` has those, the largest first.
void judge_largest(Budget& b, const char* values, const char* indices, Index k, bool any_order) {
  const Table best = b.truth[values];
  b.judge_together({values, indices}, [=, x = Table(b.truth["x"])](Criteria& criteria) {
    const auto got = criteria.got[indices];
    for (Index r = 0; r < x.rows(); ++r) {
      if (chosen_in(criteria, indices, r, k, x.cols()).empty()) return;
      std::vector<double> named;
      for (Index place = r * k; place < (r + 1) * k; ++place) {
        named.push_back(x(r, static_cast<Index>(got(place))));
        const double value = criteria.has(values) ? criteria.got[values](place) : named.back();
        if (ties_with(named.back(), value)) continue;
        return criteria.fail(
            fmt::format("row {} of {} has {:.9g} for position {}, where x has {:.9g}", r, values,
                        value, got(place), named.back()));
      }
      if (any_order) std::ranges::sort(named, is_above);
      for (Index j = 0; j < k; ++j) {
        if (ties_with(named[j], best(r * k + j))) continue;
        return criteria.fail(
            fmt::format("row {} of {} takes {:.9g} for rank {}, which belongs to {:.9g}", r,
                        indices, named[j], j, best(r * k + j)));
      }
    }
  });
  b.bounds[values].setConstant(any_order ? kInfinity : 0);
  // An infinity would be wanted in its own place, whatever its bound.
  if (any_order) b.truth[values].setZero();
}

// A kernel goes wrong at the ends of a row and of its tiles, where chance seldom puts the largest.
// The last row of long ones always has it last. Some rows have a rival one last place below it, and
// some masked ones lie at the end of the type's range, below any stand-in for −∞.
void move_largest_to_edges(Values<double>& v, Data data, Random& random) {
  constexpr Index kLong = 32768;
  const auto type = static_cast<DType>(v.integer("dtype"));
  auto x = v["x"];
  for (Index r = 0; r < x.rows(); ++r) {
    if (data == Data::masked && random.chance(0.25)) {
      for (double& value : x.row(r))
        value = std::min(value, -info(type).largest * (1 + random.uniform()) / 2);
    }
    double& largest = x(r, reference::largest(row_of(x, r), 1).front());
    double& rival = x(r, random.between(0, x.cols() - 1));
    if (random.chance(0.25) && &rival != &largest && std::abs(largest) < info(type).largest)
      rival = largest - spacing(type, std::abs(largest));
    const Index tile = Index{1} << random.between(2, 13);
    const Index edge = (x.cols() - 1) / tile * tile;
    const auto places = std::to_array<Index>({0, x.cols() - 1, edge, std::max<Index>(edge - 1, 0)});
    if (r + 1 == x.rows() && x.cols() > kLong) {
      std::swap(largest, x(r, x.cols() - 1));
    } else if (random.chance(0.5)) {
      std::swap(largest, x(r, random.pick(places)));
    }
  }
}

const Assumption no_nan{"no_nan", "x holds no NaN",
                        [](Values<double>& v) { v["x"] = v["x"].isNaN().select(0, v["x"]); }};
const Assumption finite_x{"finite", "x holds no NaN and no infinity",
                          [](Values<double>& v) { v["x"] = v["x"].isFinite().select(v["x"], 0); }};
const Operand ranked = in("x", "rows, cols").logits().any_value();

const Contract& argmax = declare({
    .name = "argmax",
    .family = "select",
    .meaning = "The position of each row's largest entry, and that entry. NaN is above every "
               "number, as in PyTorch. Any of several equals is right; our kernel takes the first.",
    .dimensions = {{"rows"}, {.name = "cols", .least = 1}},
    .operands = {ranked, positions("index", "rows"), out("value", "rows").optional()},
    .arrange = move_largest_to_edges,
    .independent = {{"rows"}},
    .reference = [](Values<double>& v) { reference::top_k(v["x"], 1, v["value"], v["index"]); },
    .budget = {"Exact, up to ties.",
               [](Budget& b) { judge_largest(b, "value", "index", 1, false); }},
    .assumptions = {no_nan, finite_x},
    .flops = "rows * cols",
    .workloads = {"rows=256 cols=131072"},
    .required_cases = {"rows=9 cols=50257", "rows=1 cols=262272",
                       "rows=3 cols=151936 values=integers", "rows=12 cols=9000 values=masked",
                       "rows=12 cols=9001 values=special"},
});

const Contract& top_k = declare({
    .name = "top_k",
    .family = "select",
    .meaning = "Each row's k largest entries and their positions, the largest first unless "
               "`any_order` is set. NaN is above every number, as in PyTorch. Equals may come in "
               "any order, and any of them may be the last taken; our kernel prefers the first.",
    .dimensions = {{.name = "rows", .costly = true}, {.name = "cols", .least = 1}},
    .operands = {ranked, out("values", "rows, k").optional(), positions("indices", "rows, k")},
    .parameters = {extent("k", "min(cols, 8)",
                          {"1", "min(cols, 2)", "min(cols, 5)", "min(cols, 32)", "min(cols, 50)",
                           "min(cols, 64)", "min(cols / 2 + 1, 257)", "min(cols, 300)"}),
                   flag("any_order")},
    .needs = {"k >= 1 && k <= cols && k <= 2048"},
    .arrange = move_largest_to_edges,
    .independent = {{"rows"}},
    .reference =
        [](Values<double>& v) {
          reference::top_k(v["x"], v.integer("k"), v["values"], v["indices"]);
        },
    .budget = {"Exact, up to ties.",
               [](Budget& b) {
                 judge_largest(b, "values", "indices", b.truth.integer("k"),
                               b.truth.integer("any_order") != 0);
               }},
    .assumptions = {no_nan, finite_x},
    .flops = "rows * cols",
    .workloads = {"rows=256 cols=131072 k=50 values", "rows=1 cols=131072 k=50 values"},
    .required_cases = {"rows=3 cols=50257 k=50", "rows=1 cols=262272 k=4",
                       "rows=2 cols=151936 k=20 values=integers", "rows=2 cols=20000 k=2048",
                       "rows=2 cols=32000 k=64 values=constant",
                       "rows=10 cols=9000 k=40 values=masked",
                       "rows=9 cols=9001 k=7 values=special", "rows=300 cols=260 k=8"},
});

// A scan may take a part's start as its end less its own sum, which rounds at the size of entries
// that come later.
void cumsum_budget(Budget& b) {
  const auto x = b.truth["x"];
  auto bounds = b.bounds["y"];
  for_each_row(x, [&](Index r) {
    const double total = x.row(r).abs().sum();
    if ((x.row(r) == x.row(r).floor()).all() && total * b.u <= 1) return;
    double magnitude = 0;
    for (Index c = 0; c < x.cols(); ++c) {
      magnitude += std::abs(x(r, c));
      bounds(r, c) = b.sum_error(c + 1, magnitude) + 8 * b.u * total;
    }
  });
}

const Contract& cumsum = declare({
    .name = "cumsum",
    .family = "select",
    .meaning = "y[r, c] = the sum of x[r, j] over j up to and with c.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, cols"), out("y", "rows, cols").over({"x"})},
    .independent = {{"rows"}},
    .reference = [](auto& v) { reference::cumsum(v["x"], v["y"]); },
    .budget = {"c u sum |x| over the terms so far, and 8u sum |x| over the row. Exact on small "
               "integers.",
               cumsum_budget},
    .chain = "64 + cols / 134217728",
    .sums = sums({{{"cols"}, {"x"}}}),
    .flops = "rows * cols",
    .workloads = {"rows=65536 cols=1024", "rows=1 cols=67108864"},
    .required_cases = {"rows=1 cols=2200000 values=integers", "rows=5 cols=20001 values=integers",
                       "rows=200 cols=2056"},
});

}  // namespace
}  // namespace kassay::ops
