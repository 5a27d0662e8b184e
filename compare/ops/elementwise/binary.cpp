#include "reference/elementwise/binary.hpp"

#include "compare/contract/vocabulary.hpp"

namespace kassay::ops {
namespace {

Operand broadcast(const char* name, const char* parameter) {
  return in(name, "rows, cols").shaped_by(parameter, {"cols", "rows", "1"});
}

Parameter broadcast_shape(const char* name) {
  return choice(name, {"full", "row", "col", "scalar"});
}

const Contract& add = declare({
    .name = "add",
    .family = "elementwise",
    .meaning = "y = a + b. Each input is full, or one row, one column or one element, repeated.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {broadcast("a", "a_shape"), broadcast("b", "b_shape"),
                 out("y", "rows, cols").over({"a", "b"})},
    .parameters = {broadcast_shape("a_shape"), broadcast_shape("b_shape"), accumulate()},
    .independent = {{"rows"}, {"cols"}},
    .reference =
        [](auto& v) {
          reference::add(v["a"], v.integer("a_shape"), v["b"], v.integer("b_shape"), v["y"]);
        },
    .budget = {"Correctly rounded. When accumulating, with fast math or below f32, 2u (|a| + |b|).",
               [](Budget& b) { b.single_addition("y"); }},
    .flops = "rows * cols",
    .workloads = {"rows=65536 cols=1024 b_shape=row", "rows=65536 cols=1024",
                  "rows=65536 cols=1023 b_shape=row"},
});

}  // namespace
}  // namespace kassay::ops
