// The same check as a Boost.Test case, with no plugin.

#define BOOST_TEST_MODULE swiglu
#include "swiglu.hpp"

#include <boost/test/unit_test.hpp>
#include <kassay/oracle.hpp>
#include <kassay/reference.hpp>

KASSAY_BOOST_TEST(the_kernel_computes_swiglu, "swiglu.toml", swiglu)

BOOST_AUTO_TEST_CASE(swiglu_of_a_plain_gate_is_silu) {
  double gate = 0.7;
  double up = 1;
  double y = 0;
  swiglu.forward(
      {{{"gate", {&gate, {1, 1}}}, {"up", {&up, {1, 1}}}, {"y", {&y, {1, 1}}}}, {{"beta", 1}}});
  const auto silu = kassay::oracle::reference("silu", {{"x", {{1, 1}, {gate}}}});
  BOOST_TEST(y == silu.at("y").values.at(0), boost::test_tools::tolerance(1e-15));
}
