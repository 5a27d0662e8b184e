// Reference: reference/layout/indexed.hpp
// Kernels: cuda/layout/indexed.cu, scatter_add_rows.cu
// Check: kassay check gather_rows scatter_add_rows scatter_rows
#include "reference/layout/indexed.hpp"

#include "contracts/ops/copying.hpp"

namespace kassay::ops {
namespace {

const Dimension table_rows{.name = "table_rows", .least = 1, .outer = true};

// For each row of the table, the number of indices that name it.
std::vector<Size> uses(const Values<double>& v) {
  std::vector<Size> counts(v.integer("table_rows"));
  for (const double index : v.tensor("index").values) {
    if (index < static_cast<double>(counts.size())) ++counts[static_cast<std::size_t>(index)];
  }
  return counts;
}

void poison_unnamed_rows(Values<double>& v) {
  const std::vector<Size> counts = uses(v);
  auto x = v["x"];
  for_each_row(x, [&](Size r) {
    if (counts[r] == 0) x.row(r) = kNaN;
  });
}

const Contract& gather_rows = declare({
    .name = "gather_rows",
    .family = "layout",
    .meaning = "y[r] = x[index[r]]. An index out of range gives a row of zeros. "
               "In cortiq-engine's linalg.rs: permute_rows.",
    .dimensions = {{"rows"}, {"cols"}, table_rows},
    .operands = {moved("x", "table_rows, cols").traffic("min(rows, table_rows) * cols"),
                 in("index", "rows").indices("table_rows"), out("y", "rows, cols")},
    .parameters = {accumulate()},
    .independent = {{"rows"}, {"cols"}},
    .reference = [](auto& v) { reference::gather_rows(v["x"], v["index"], v["y"]); },
    .budget = exact_copy({"y"}),
    .poison_ignored = poison_unnamed_rows,
    .workloads = {"rows=65536 cols=1024 table_rows=65536"},
});

const Contract& scatter_rows = declare({
    .name = "scatter_rows",
    .family = "layout",
    .meaning = "y[index[r]] = x[r], and the other rows of y keep their values. An index out of "
               "range is skipped. No two indices in range may be equal: `scatter_add_rows` takes "
               "duplicates. "
               "In cortiq-engine's linalg.rs: permute_rows with scatter, and scatter_vec.",
    .dimensions = {{.name = "rows", .outer = true}, {"cols"}, table_rows},
    .operands = {moved("x", "rows, cols"), in("index", "rows").distinct_indices("table_rows"),
                 updated("y", "table_rows, cols").traffic("rows * cols * (1 + accumulate)")},
    .parameters = {accumulate()},
    .needs = {"rows <= table_rows"},
    .independent = {{"cols"}},
    .reference =
        [](auto& v) { reference::scatter_rows(v["x"], v["index"], partly_written(v, "y")); },
    .budget = exact_copy({"y"}),
    .workloads = {"rows=65536 cols=1024 table_rows=65536"},
});

const Contract& scatter_add_rows = declare({
    .name = "scatter_add_rows",
    .family = "layout",
    .meaning =
        "y[t] = the sum of x[r] over all r with index[r] = t, and zeros where there is none. "
        "An index out of range is skipped. There may be up to 2^31 rows.",
    .dimensions = {{"rows"}, {"cols"}, table_rows},
    .operands = {in("x", "rows, cols").any_value(), in("index", "rows").indices("table_rows"),
                 out("y", "table_rows, cols")},
    .parameters = {accumulate()},
    .independent = {{"cols"}},
    .reference = [](auto& v) { reference::scatter_add_rows(v["x"], v["index"], v["y"]); },
    .budget =
        {"c u sum |x|, over as many terms as the commonest index has. Exact on small integers.",
         [](Budget& b) { b.sum_of_products("y", std::ranges::max(uses(b.truth))); }},
    // A team's rows, the teams of a span, and the spans: at most 272 + rows / 256.
    .chain = "768 + rows / 128",
    .sums = sums({{{"rows"}, {"x"}}}),
    .flops = "rows * cols",
    .workloads = {"rows=131072 cols=512 table_rows=8192 accumulate=1",
                  "rows=131072 cols=512 table_rows=1 accumulate=1"},
});

}  // namespace
}  // namespace kassay::ops
