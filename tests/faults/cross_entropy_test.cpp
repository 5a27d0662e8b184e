#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string forward(int fault) {
  return faults::table("cross_entropy", "cross_entropy",
                       "'logits', 'target', 'loss', 'i64:rows', 'i64:cols'", fault,
                       "assume = ['live_rows']");
}

std::string backward(int fault) {
  return faults::table("cross_entropy_backward", "cross_entropy_backward",
                       "'probs', 'target', 'dloss', 'dlogits', 'i64:rows', 'i64:cols'", fault, "");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cross_entropy_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(forward(0), {});
  caught(backward(0), {});
}
BOOST_AUTO_TEST_CASE(upstream_gradient_taken_as_a_scalar) {
  caught(backward(1), {"gradient", "value"}, false);
}
BOOST_AUTO_TEST_CASE(logarithm_of_an_underflowed_probability) { caught(forward(2), {"value"}); }

BOOST_AUTO_TEST_SUITE_END()
