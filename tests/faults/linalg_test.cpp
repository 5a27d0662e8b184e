#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string gemm(int fault, const std::string& more = "") {
  return faults::table("gemm", "gemm",
                       "'a', 'b', 'c', 'i64:m', 'i64:n', 'i64:k', 'f32:alpha', 'f32:beta'", fault,
                       "where = 'm <= 300 && n <= 300 && k <= 300'\n" + more);
}

std::string cholesky(int fault, const char* arguments = "'a', 'status', 'i32:n'") {
  return faults::table("cholesky", "cholesky", arguments, fault,
                       "inplace = { l = 'a' }\nwhere = 'n <= 150'");
}

std::string jacobi(int fault) {
  return faults::table("eigh_top", "jacobi", "'a', 'values', 'vectors', 'i32:n', 'i32:top'", fault,
                       "where = 'n <= 32'");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(gemm(0), {});
  caught(cholesky(0), {});
  caught(cholesky(0, "'a', 'null', 'i32:n'"), {});
  caught(jacobi(0), {});
}
BOOST_AUTO_TEST_CASE(tf32_must_be_declared) {
  caught(gemm(1), {"value"});
  caught(gemm(1, "compute = 'tf32'"), {});
  caught(cholesky(1), {"value"});
}
BOOST_AUTO_TEST_CASE(c_is_read_when_beta_is_zero) { caught(gemm(2), {"memory"}); }
BOOST_AUTO_TEST_CASE(the_ignored_triangle_is_read) { caught(cholesky(3), {"isolation"}, false); }
BOOST_AUTO_TEST_CASE(nan_is_a_silent_success) {
  caught(cholesky(4), {"value"});
  caught(cholesky(4) + "\nassume = ['positive_definite']", {});
}
BOOST_AUTO_TEST_CASE(the_wrong_pivot_is_named) { caught(cholesky(5), {"value"}); }
BOOST_AUTO_TEST_CASE(an_eigensolver_stops_early) {
  caught(jacobi(6), {"value"});
  caught(jacobi(7), {"value"});
}
BOOST_AUTO_TEST_CASE(the_smallest_pairs_are_given) { caught(jacobi(8), {"value"}); }

BOOST_AUTO_TEST_SUITE_END()
