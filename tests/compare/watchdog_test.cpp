// The times are made up, and so long that the test's own do not matter.
#include "compare/device/watchdog.hpp"

#include <boost/test/unit_test.hpp>

using kassay::Watchdog;
using std::chrono::hours;

BOOST_AUTO_TEST_CASE(only_a_long_launch_that_starts_new_blocks_counts_at_a_tenth) {
  static const std::shared_ptr<Watchdog> watchdog = Watchdog::make();
  watchdog->adopt();
  const kassay::TimedCall timed;
  const auto now = Watchdog::Clock::now();
  const auto discount = [] { return -std::chrono::round<hours>(watchdog->elapsed()).count(); };
  Watchdog::note_block(true, now);
  Watchdog::note_block(false, now + hours(100));
  BOOST_TEST(discount() == 90);
  Watchdog::note_block(true, now + hours(200));
  BOOST_TEST(discount() == 90);
  Watchdog::note_block(false, now + hours(210));
  BOOST_TEST(discount() == 99);
}
