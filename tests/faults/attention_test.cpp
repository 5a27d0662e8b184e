#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string attention(int fault, const std::string& dtype) {
  return faults::table(
      "attention", "attention",
      "'q', 'k', 'v', 'key_len', 'y', "
      "'i64[]:batch, heads, group, queries, keys, head_size, causal', "
      "'i64:batch * heads * queries', 'i64:queries', 'i64:head_size', 'f32:scale', 'i32:dtype'",
      fault, "dtypes = ['" + dtype + "']");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(attention_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(attention(0, "f32"), {});
  caught(attention(0, "f16"), {});
}
BOOST_AUTO_TEST_CASE(running_sums_in_f16) { caught(attention(1, "f16"), {"value"}); }
BOOST_AUTO_TEST_CASE(zero_times_nan_from_padding) { caught(attention(2, "f32"), {"isolation"}); }
BOOST_AUTO_TEST_CASE(undeclared_tf32) { caught(attention(3, "f32"), {"value"}); }
BOOST_AUTO_TEST_CASE(causal_mask_aligned_with_the_last_key) {
  caught(attention(4, "f16"), {"value"}, false);
}
BOOST_AUTO_TEST_CASE(sums_not_rescaled_after_the_first_tile) {
  caught(attention(5, "f16"), {"value"});
}
BOOST_AUTO_TEST_CASE(the_first_items_length_in_an_instance_for_decoding) {
  caught(attention(6, "f16"), {"value"}, false);
}
BOOST_AUTO_TEST_CASE(no_maximum_in_an_instance_for_one_head_size) {
  caught(attention(7, "f16"), {"value"});
}

BOOST_AUTO_TEST_SUITE_END()
