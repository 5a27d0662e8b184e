#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string flip(int fault) {
  return faults::table("flip_output_signs", "flip_signs",
                       "'b', 'q', 'row_scale', 'col_scale', 's', 'qs', 'i64:rows', 'i32:rank', "
                       "'f32:tolerance'",
                       fault, "where = 'rank <= 64 && rows <= 64'");
}

std::string search(int fault) {
  return faults::table("search_input_signs", "search_signs",
                       "'k', 'ks', 'u', 'b', 's', 'g', 'e', 'i32:n', 'i32:rank', 'i32:max_flips', "
                       "'f32:tolerance'",
                       fault, "clobbers = ['ks']\nwhere = 'rank <= 32 && n <= 32'");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(signs_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(flip(0), {});
  caught(search(0), {});
}
BOOST_AUTO_TEST_CASE(too_few_sweeps) { caught(flip(1), {"value"}); }
BOOST_AUTO_TEST_CASE(products_left_stale) { caught(flip(2), {"value"}); }
BOOST_AUTO_TEST_CASE(the_first_gain_taken_for_the_best) { caught(search(3), {"value"}); }
BOOST_AUTO_TEST_CASE(a_column_misses_its_feedback) { caught(search(4), {"value"}); }

BOOST_AUTO_TEST_SUITE_END()
