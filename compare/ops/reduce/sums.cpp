#include "reference/reduce/sums.hpp"

#include "compare/contract/vocabulary.hpp"

namespace kassay::ops {
namespace {

const Contract& sum_squares = declare({
    .name = "sum_squares",
    .family = "reduce",
    .meaning = "y = the sum of x^2.",
    .dimensions = {{"n"}},
    .operands = {in("x", "n"), out("y", "1").f32()},
    .parameters = {accumulate()},
    .reference = [](auto& v) { reference::sum_squares(v["x"], v["y"]); },
    .budget = {"c u y, over n terms. Exact on small integers.",
               [](Budget& b) { b.sum_of_products("y", b.truth.integer("n")); }},
    .chain = "48 + n / 4194304",
    .flops = "2 * n",
    .workloads = {"n=67108864", "n=67108863 offset=1"},
});

const Contract& col_dot = declare({
    .name = "col_dot",
    .family = "reduce",
    .meaning = "y[c] = the sum over rows r of a[r, c] * b[r, c].",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("a", "rows, cols"), in("b", "rows, cols").absent_means("1"),
                 out("y", "cols").f32()},
    .parameters = {accumulate()},
    .independent = {{"cols"}},
    .reference = [](auto& v) { reference::col_dot(v["a"], v["b"], v["y"]); },
    .budget = {"c u sum |a b|, over `rows` terms. Exact on small integers.",
               [](Budget& b) { b.sum_of_products("y", b.truth.integer("rows")); }},
    .chain = "96 + rows / 16384",
    .flops = "2 * rows * cols",
    .workloads = {"rows=65536 cols=1024 b", "rows=65536 cols=1024", "rows=65536 cols=1023 b"},
});

}  // namespace
}  // namespace kassay::ops
