#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string fft(int fault) {
  return faults::table("fft", "fft", "'x_re', 'x_im', 'i64:rows', 'i32:n'", fault,
                       "inplace = { y_re = 'x_re', y_im = 'x_im' }\n"
                       "where = '1024 % n == 0 && rows <= 64'");
}

std::string overlap_add(int fault) {
  return faults::table("overlap_add", "overlap_add",
                       "'x', 'window', 'y', 'i64:batch', 'i64:frames', 'i64:n', 'i64:hop', "
                       "'i64:length', 'i32:accumulate'",
                       fault, "");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(audio_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(fft(0), {});
  caught(overlap_add(0), {});
}
BOOST_AUTO_TEST_CASE(direct_sums_pass_with_their_chain) {
  caught(
      "op = 'stft'\nsymbol = 'direct_stft'\nchain = 'n'\nwhere = 'batch * frames * n * n < "
      "1000000'\n"
      "args = ['x', 'window', 're', 'im', 'i64:batch', 'i64:frames', 'i64:n', 'i64:hop', "
      "'i64:length', 'stream']\n",
      {});
}
BOOST_AUTO_TEST_CASE(roots_by_recurrence) { caught(fft(1), {"value"}); }
BOOST_AUTO_TEST_CASE(pi_to_five_digits) { caught(fft(2), {"value"}); }
BOOST_AUTO_TEST_CASE(overwrites_where_it_should_add) { caught(overlap_add(1), {"value"}); }
BOOST_AUTO_TEST_CASE(a_hop_that_does_not_divide_the_frame) { caught(overlap_add(2), {"value"}); }

BOOST_AUTO_TEST_SUITE_END()
