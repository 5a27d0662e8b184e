// Faults of elementwise ops and optimisers, each beside its sound twins. The numbers are those of
// the enumerations in pointwise.cu.
#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string mul(int fault, const std::string& more = "") {
  return faults::table("mul", "mul_by_scalar",
                       "'a', 'b', 'y', 'i64:rows', 'i64:cols', 'i64:a.stride0'", fault,
                       "fixed = { b_shape = 'scalar' }\n" + more);
}

std::string cast(int fault) {
  return faults::table("cast", "cast_to_bf16", "'x', 'y', 'i64:rows * cols'", fault,
                       "as = { y = 'bf16' }");
}

std::string tanh_form(int form, const std::string& more = "") {
  return faults::table("tanh", "tanh_by_form", "'x', 'y', 'i64:rows * cols'", form,
                       "fixed = { rows = 1 }\n" + more);
}

std::string adamw(int form) {
  return faults::table(
      "adamw", "adamw_by_form",
      "'g', 'p', 'm', 'v', 'i64:n', 'f32:lr', 'f32:beta1', 'f32:beta2', 'f32:eps', "
      "'f32:weight_decay', 'f32:correction1', 'f32:correction2'",
      form, "where = 'n <= 4096'");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pointwise_faults, Faults)

BOOST_AUTO_TEST_CASE(a_shortcut_of_mul_ignores_strides) {
  caught(mul(0, kEveryClaim), {});
  caught(mul(1), {"value"}, false);
}

BOOST_AUTO_TEST_CASE(a_cast_must_round_to_nearest_even) {
  caught(cast(0), {});
  caught(cast(1), {"value"});
  caught(cast(2), {"value"});
}

BOOST_AUTO_TEST_CASE(tanh_may_neither_overflow_nor_cancel) {
  caught(tanh_form(0), {});
  caught(tanh_form(1), {});
  caught(tanh_form(2), {"value"});
  caught(tanh_form(3), {"value"});
  caught(tanh_form(3, "math = 'fast'"), {});
}

BOOST_AUTO_TEST_CASE(adamw_may_be_regrouped_but_not_changed) {
  caught(adamw(0), {});
  caught(adamw(1), {});
  for (const int form : {2, 3, 4}) caught(adamw(form), {"value"});
}

BOOST_AUTO_TEST_SUITE_END()
