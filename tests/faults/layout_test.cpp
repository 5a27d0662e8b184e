#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string copy(int fault, const std::string& more = "") {
  return faults::table("copy_cols", "copy_halves",
                       "'x', 'i64:x.stride0', 'y', 'i64:y.stride0', 'i64:rows', 'i64:cols'", fault,
                       "dtypes = ['bf16']\nfixed = { cols = 46 }\n" + more);
}

std::string scatter_add(int fault, const std::string& more = "") {
  return faults::table("scatter_add_rows", "scatter_add",
                       "'x', 'index', 'y', 'i64:rows', 'i64:cols', 'i64:table_rows'", fault,
                       "fixed = { accumulate = true }\n" + more);
}

std::string write_cache(int fault, bool takes_head_strides) {
  const std::string arguments = fmt::format(
      "'k', 'v', 'slots', 'k_cache', 'v_cache', 'i64:tokens', 'i64:kv_heads', 'i64:head_size', "
      "'i64:k.stride0', 'i64:v.stride0', {}",
      takes_head_strides ? "'i64:k.stride1', 'i64:v.stride1'" : "'i64:head_size', 'i64:head_size'");
  return faults::table("write_kv_cache", "write_cache", arguments.c_str(), fault,
                       "dtypes = ['f16']\nwhere = 'tokens <= 70 && pages <= 100'");
}

std::string strided(int fault, const std::string& more = "") {
  return faults::table(
      "strided_copy", "strided",
      "'x', 'y', 'i64:count', 'i32:8', "
      "'i32[]:size0, size1, size2, size3, size4, size5, size6, size7', "
      "'i32[]:stride0, stride1, stride2, stride3, stride4, stride5, stride6, stride7', 'i64:start'",
      fault, more);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(layout_faults_are_caught, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(copy(0, kEveryClaim), {});
  caught(scatter_add(0, kEveryClaim), {});
  caught(strided(0, "claims = ['repeatable', 'layout_invariant', 'graph_safe']"), {});
}

BOOST_AUTO_TEST_CASE(a_copy_checks_only_the_alignment_of_its_source) {
  caught(copy(1), {"memory"}, false);
}

BOOST_AUTO_TEST_CASE(a_scatter_keeps_one_of_its_duplicates) { caught(scatter_add(1), {"value"}); }
BOOST_AUTO_TEST_CASE(a_scatter_adds_without_atomics) {
  caught(scatter_add(2), {"race", "value"}, false);
}

BOOST_AUTO_TEST_CASE(each_stride_that_is_passed_varies_and_no_other) {
  for (const bool takes_head_strides : {false, true})
    caught(write_cache(0, takes_head_strides), {});
  caught(write_cache(2, false), {"value"}, false);
  for (const int fault : {1, 3}) caught(write_cache(fault, true), {"value"}, false);
}

BOOST_AUTO_TEST_CASE(strides_are_taken_as_unsigned) { caught(strided(1), {"memory"}); }
BOOST_AUTO_TEST_CASE(a_stride_of_zero_is_taken_as_packed) { caught(strided(2), {"value"}, false); }

BOOST_AUTO_TEST_SUITE_END()
