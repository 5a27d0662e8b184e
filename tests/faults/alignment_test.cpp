#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string search(int fault) {
  return faults::table(
      "monotonic_align", "monotonic_align",
      "'scores', 'token_len?', 'frame_len?', 'durations', 'workspace', 'i64:batch', "
      "'i64:tokens', 'i64:frames'",
      fault, "workspace = '4 * batch * tokens * frames'\nwhere = 'tokens <= 130'");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(alignment_faults, Faults)

BOOST_AUTO_TEST_CASE(either_way_of_breaking_a_tie_passes) {
  caught(search(0), {});
  caught(search(1), {});
}
BOOST_AUTO_TEST_CASE(a_tie_picks_a_worse_path) { caught(search(2), {"value"}); }
BOOST_AUTO_TEST_CASE(running_scores_in_half_precision) { caught(search(3), {"value"}); }
BOOST_AUTO_TEST_CASE(more_tokens_than_frames) { caught(search(4), {"value"}); }

BOOST_AUTO_TEST_SUITE_END()
