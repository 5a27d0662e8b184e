// The judge can fail: plain `kassay check --bind` rejects each fault by the right check, and passes
// its sound twin.
#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

BOOST_FIXTURE_TEST_SUITE(faults_are_caught, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  for (const auto binding : {faults::gelu, faults::gelu_backward, faults::add, faults::layer_norm,
                             faults::softmax, faults::conv}) {
    caught(binding(0, kEveryClaim), {});
  }
  caught(faults::sum_squares(0, "claims = ['repeatable', 'layout_invariant', 'graph_safe']"), {});
}

BOOST_AUTO_TEST_CASE(all_zeros) { caught(faults::gelu(1), {"value"}); }
BOOST_AUTO_TEST_CASE(one_wrong_element) { caught(faults::gelu(2), {"value"}); }
BOOST_AUTO_TEST_CASE(one_nan) { caught(faults::gelu(3), {"value"}); }
BOOST_AUTO_TEST_CASE(one_unwritten_element) { caught(faults::gelu(4), {"memory", "value"}); }
BOOST_AUTO_TEST_CASE(tanh_from_exponentials) { caught(faults::gelu(5), {"value"}); }
BOOST_AUTO_TEST_CASE(constant_off_by_3e_4) { caught(faults::gelu(6), {"value"}); }
BOOST_AUTO_TEST_CASE(write_past_the_end) { caught(faults::gelu(7), {"memory"}); }
BOOST_AUTO_TEST_CASE(read_past_the_end) { caught(faults::gelu(8), {"memory"}); }
BOOST_AUTO_TEST_CASE(size_on_grid_y) { caught(faults::gelu(9), {"status"}); }
BOOST_AUTO_TEST_CASE(first_call_differs) {
  caught(faults::gelu(10, "claims = ['repeatable']"), {"repeatable"});
}
BOOST_AUTO_TEST_CASE(work_on_the_default_stream) { caught(faults::gelu(11), {"stream"}); }
BOOST_AUTO_TEST_CASE(synchronises_under_capture) {
  caught(faults::gelu(12, "claims = ['graph_safe']"), {"graph_safe"});
}

BOOST_AUTO_TEST_CASE(wrong_backward) { caught(faults::gelu_backward(1), {"gradient", "value"}); }
BOOST_AUTO_TEST_CASE(overwrites_where_it_should_add) {
  caught(faults::gelu_backward(2), {"value"}, false);
}
BOOST_AUTO_TEST_CASE(backward_overwrites_dy) { caught(faults::gelu_backward(3), {"memory"}); }

BOOST_AUTO_TEST_CASE(shortcut_ignores_strides) { caught(faults::add(1), {"value"}, false); }
BOOST_AUTO_TEST_CASE(checks_only_the_source_alignment) { caught(faults::add(2), {"memory"}); }
BOOST_AUTO_TEST_CASE(reads_the_old_output) { caught(faults::add(3), {"memory"}); }

BOOST_AUTO_TEST_CASE(padded_lanes_in_the_variance) { caught(faults::layer_norm(1), {"value"}); }
BOOST_AUTO_TEST_CASE(one_pass_variance) { caught(faults::layer_norm(2), {"value"}); }
BOOST_AUTO_TEST_CASE(reductions_share_memory_without_a_barrier) {
  caught(faults::layer_norm(3), {"race"}, false);
}
BOOST_AUTO_TEST_CASE(order_follows_the_batch) {
  caught(faults::layer_norm(4, kEveryClaim), {"batch_invariant"});
}
BOOST_AUTO_TEST_CASE(order_follows_the_address) {
  caught(faults::layer_norm(5, "claims = ['repeatable', 'layout_invariant']"),
         {"layout_invariant"});
}

BOOST_AUTO_TEST_CASE(float_atomics_only_fail_under_a_claim) {
  caught(faults::sum_squares(1, "claims = ['repeatable']"), {"repeatable"});
  caught(faults::sum_squares(1), {});
}
// A GPU's f32 atomics flush subnormals, and are sound all the same.
BOOST_AUTO_TEST_CASE(atomics_may_flush_subnormal_sums) {
  caught(
      "op = 'col_dot'\nsymbol = 'column_sums'\nargs = ['a', 'y', 'i64:rows', 'i64:cols', "
      "'stream']\nzeroed = ['y']",
      {});
}
BOOST_AUTO_TEST_CASE(half_partial_sums) { caught(faults::sum_squares(2), {"value"}); }
BOOST_AUTO_TEST_CASE(reads_unwritten_workspace) {
  caught(faults::sum_squares(3), {"memory"}, false);
}
BOOST_AUTO_TEST_CASE(one_term_missing_from_a_long_sum) {
  caught(faults::sum_squares(4), {"value"});
}

BOOST_AUTO_TEST_CASE(dead_row) { caught(faults::softmax(1), {"value"}); }
BOOST_AUTO_TEST_CASE(zero_times_nan_from_padding) { caught(faults::softmax(2), {"isolation"}); }
BOOST_AUTO_TEST_CASE(maximum_starts_from_zero) { caught(faults::softmax(3), {"value"}); }

BOOST_AUTO_TEST_CASE(zero_weight_across_segments) { caught(faults::conv(1), {"isolation"}); }
BOOST_AUTO_TEST_CASE(short_last_segment) { caught(faults::conv(2), {"memory"}); }

// What is a fault undeclared is none once the binding declares it.
BOOST_AUTO_TEST_CASE(declared_preconditions_are_respected) {
  caught(faults::gelu_backward(3, "clobbers = ['dy']"), {});
  caught(faults::add(2, "align = 8"), {});
  caught(faults::layer_norm(1, "where = 'cols % 4 == 0'"), {});
  caught(faults::softmax(1, "assume = ['live_rows']"), {});
  caught(faults::conv(2, "where = 'rows % seg == 0'"), {});
  caught(faults::gelu(6, "math = 'fast'"), {});
  caught(faults::sum_squares(2, "compute = 'f16'"), {});
  caught(faults::gelu(0, "inplace = { y = 'x' }"), {});
}

BOOST_AUTO_TEST_CASE(a_declared_chain_tightens_the_budget) {
  const auto used = [&](const std::string& chain) {
    return check_fault(faults::sum_squares(2, "where = 'n == 4096'\n" + chain))
        .result("value")
        .at("budget_used")
        .get<double>();
  };
  BOOST_TEST(used("chain = '16 + n / 512'") > 4 * used(""));
}

BOOST_AUTO_TEST_SUITE_END()
