#include "tests/reference/expect.hpp"

namespace {

const Numbers kSix{1, 2, 3, 4, 5, 6};

Scope view(Size rows, Size cols, Size row_stride, Size col_stride, Scope more = {}) {
  more.insert({{"size6", rows}, {"size7", cols}, {"stride6", row_stride}, {"stride7", col_stride}});
  for (const char* name : {"size0", "size1", "size2", "size3", "size4", "size5"})
    more.emplace(name, Size{1});
  more.emplace("spare", Size{0});
  return more;
}

}  // namespace

BOOST_AUTO_TEST_CASE(strided_copy_permutes_flips_and_repeats) {
  expect("strided_copy", view(3, 2, 1, 3), {{"x", kSix}}, {{"y", {1, 4, 2, 5, 3, 6}}});
  expect("strided_copy", view(2, 3, 3, -1), {{"x", kSix}}, {{"y", {3, 2, 1, 6, 5, 4}}});
  expect("strided_copy", view(2, 2, 0, 2, {{"start", Size{2}}, {"spare", Size{1}}}), {{"x", kSix}},
         {{"y", {3, 5, 3, 5}}});
}

BOOST_AUTO_TEST_CASE(plain_copies) {
  expect("broadcast", matrix(2, 2), {{"x", {1, 2}}}, {{"y", {1, 2, 1, 2}}});
  expect("transpose", matrix(2, 3), {{"x", kSix}}, {{"y", {1, 4, 2, 5, 3, 6}}});
  expect("diagonal", matrix(2, 3), {{"x", kSix}}, {{"y", {1, 5}}});
  expect("diagonal", matrix(3, 2), {{"x", kSix}}, {{"y", {1, 4}}});
  expect("copy_cols", matrix(2, 1, {{"x_start", Size{2}}, {"y_start", Size{1}}}),
         {{"x", kSix}, {"y", {7, 8, 9, 10}}}, {{"y", {7, 3, 9, 6}}});
}

BOOST_AUTO_TEST_CASE(heads_and_halves_come_apart_and_together) {
  const Scope heads{
      {"batch", Size{2}}, {"length", Size{3}}, {"heads", Size{2}}, {"head_size", Size{1}}};
  const Numbers merged{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const Numbers split{1, 3, 5, 2, 4, 6, 7, 9, 11, 8, 10, 12};
  expect("split_heads", heads, {{"x", merged}}, {{"y", split}});
  expect("merge_heads", heads, {{"x", split}}, {{"y", merged}});

  const ByName<Numbers> halves{{"re", {1, 2, 3, 7, 8, 9}}, {"im", {4, 5, 6, 10, 11, 12}}};
  expect("split_complex", matrix(2, 3), {{"x", merged}}, halves);
  expect("join_complex", matrix(2, 3), halves, {{"y", merged}});
}

BOOST_AUTO_TEST_CASE(an_index_out_of_range_gives_zeros_or_is_skipped) {
  const Scope settings = matrix(3, 2, {{"table_rows", Size{3}}});
  expect("gather_rows", settings, {{"x", kSix}, {"index", {2, 3, 2}}}, {{"y", {5, 6, 0, 0, 5, 6}}});
  expect("scatter_rows", settings, {{"x", kSix}, {"index", {2, 3, 0}}, {"y", Numbers(6, 9)}},
         {{"y", {5, 6, 9, 9, 1, 2}}});
  expect("scatter_add_rows", settings, {{"x", kSix}, {"index", {1, 3, 1}}},
         {{"y", {0, 0, 6, 8, 0, 0}}});
}
