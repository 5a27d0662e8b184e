#include "reference/alignment/alignment.hpp"

#include <bit>
#include <random>

#include "tests/reference/expect.hpp"

namespace {

using reference::Array;

Scope grid(Size batch, Size tokens, Size frames, Scope more = {}) {
  more.insert({{"batch", batch}, {"tokens", tokens}, {"frames", frames}});
  return more;
}

// Bit f of `moves` says that frame f + 1 starts the next token.
double score_of(const Array<double>& scores, unsigned moves) {
  double sum = 0;
  for (Size token = 0, frame = 0; frame < scores.cols(); token += (moves >> frame++) & 1U)
    sum += scores(token, frame);
  return sum;
}

double best_of_all_paths(const Array<double>& scores) {
  double best = -kInfinity;
  for (unsigned moves = 0; moves < 1U << (scores.cols() - 1); ++moves) {
    if (std::popcount(moves) == scores.rows() - 1) best = std::max(best, score_of(scores, moves));
  }
  return best;
}

void expect_a_best_path(Array<double> scores) {
  double tokens = scores.rows();
  double frames = scores.cols();
  double status = 1;
  Array<double> durations(1, scores.rows());
  reference::monotonic_align<double>({scores.data(), scores.rows(), scores.cols()}, {&tokens, 1, 1},
                                     {&frames, 1, 1}, {durations.data(), 1, scores.rows()},
                                     {&status, 1, 1});
  BOOST_REQUIRE(status == 0);
  BOOST_REQUIRE(durations.minCoeff() >= 1);
  BOOST_REQUIRE(durations.sum() == frames);
  unsigned moves = 0;
  for (Size token = 1; token < scores.rows(); ++token)
    moves |= 1U << static_cast<unsigned>(durations.leftCols(token).sum() - 1);
  BOOST_TEST(score_of(scores, moves) == best_of_all_paths(scores), scores);
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_search_finds_the_best_of_all_paths) {
  std::mt19937 generator;
  // Few values make many ties, and the least of them forbids a cell.
  for (const int values : {3, 8, 1000}) {
    const auto draw = [&] {
      const double value = generator() % values;
      return value == 0 && values == 8 ? -kInfinity : value - 1;
    };
    for (Size frames = 1; frames <= 10; ++frames) {
      for (Size trial = 0; trial < 10 * frames; ++trial)
        expect_a_best_path(Array<double>::NullaryExpr(1 + trial % frames, frames, draw));
    }
  }
}

BOOST_AUTO_TEST_CASE(items_with_no_path_get_zeros) {
  Numbers scores(24, kNaN);
  std::ranges::copy(Numbers{0, 5, 0, 9, 1, 1}, scores.begin() + 18);
  expect("monotonic_align", grid(4, 2, 3),
         {{"scores", scores}, {"token_len", {0, 1, 2, 7}}, {"frame_len", {3, 0, 1, 7}}},
         {{"durations", {0, 0, 0, 0, 0, 0, 2, 1}}, {"status", {0, 1, 1, 0}}});
}

BOOST_AUTO_TEST_CASE(scores_are_half_the_squared_distance_below_zero) {
  expect("alignment_scores", grid(1, 1, 2, {{"features", Size{2}}}),
         {{"dots", {5, 11}}, {"means", {1, 2}}, {"mel", {1, 2, 3, 4}}}, {{"scores", {0, -4}}});
}

BOOST_AUTO_TEST_CASE(durations_are_cut_off_or_padded) {
  expect("durations_to_index", grid(2, 3, 4), {{"durations", {1, 0, 9, 2, 1, 0}}},
         {{"index", {0, 2, 2, 2, 3, 3, 4, 5}},
          {"log_durations", {std::log(2.0), 0, std::log(10.0), std::log(3.0), std::log(2.0), 0}}});
  expect("durations_to_index", grid(1, 0, 1), {{"durations", {}}}, {{"index", {0xffffffff}}});
}
