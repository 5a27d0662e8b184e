// Copies, scatters and windows through the C interface, on the emulator: the permutations, sizes,
// bit patterns and bad settings that the suite does not draw.
#include <algorithm>
#include <array>

#include "tests/cuda/on_device.hpp"

BOOST_AUTO_TEST_SUITE(copies)

// The elements count up through the NaNs of f16, whose payloads must survive.
BOOST_AUTO_TEST_CASE(every_permutation_of_four_axes_keeps_every_bit) {
  for (const Sizes& shape : {Sizes{3, 16, 24, 40}, Sizes{3, 9, 11, 135}}) {
    std::vector<std::uint16_t> values(product(shape));
    std::iota(values.begin(), values.end(), 0);
    const OnDevice x({product(shape)}, values);
    const Sizes strides{shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
    std::array order{0, 1, 2, 3};
    do {
      const OnDevice<std::uint16_t> y({product(shape)});
      kassay_strided_copy_args args = kassay_strided_copy_init();
      args.x = x.tensor();
      args.y = y.tensor();
      std::tie(args.size0, args.stride0) = std::pair(shape[order[0]], strides[order[0]]);
      std::tie(args.size1, args.stride1) = std::pair(shape[order[1]], strides[order[1]]);
      std::tie(args.size2, args.stride2) = std::pair(shape[order[2]], strides[order[2]]);
      std::tie(args.size3, args.stride3) = std::pair(shape[order[3]], strides[order[3]]);
      BOOST_REQUIRE(kassay_strided_copy(&args, nullptr) == KASSAY_SUCCESS);

      std::vector<std::uint16_t> wanted(values.size());
      for (std::int64_t index = 0; index < product(shape); ++index) {
        std::int64_t rest = index;
        for (auto axis = order.rbegin(); axis != order.rend(); rest /= shape[*axis++])
          wanted[index] += rest % shape[*axis] * strides[*axis];
      }
      BOOST_TEST((y.read() == wanted), "order " << order[0] << order[1] << order[2] << order[3]);
    } while (std::ranges::next_permutation(order).found);
  }
}

// Each block of the sort has several tiles, and the indices have three bytes.
BOOST_AUTO_TEST_CASE(a_long_scatter_counts_every_row) {
  constexpr std::int64_t kRows = 600'001;
  constexpr std::int64_t kTableRows = 70'000;
  std::vector<std::uint32_t> indices(kRows);
  std::vector<float> values(kRows);
  std::vector<float> wanted(kTableRows);
  for (std::int64_t r = 0; r < kRows; ++r) {
    indices[r] = r % 3 == 0 ? 66'000 : r * 7919 % (kTableRows + 100);
    values[r] = static_cast<float>(r % 13 + 1);
    if (indices[r] < kTableRows) wanted[indices[r]] += values[r];
  }
  const OnDevice x({kRows, 1}, values);
  const OnDevice index({kRows}, indices);
  const OnDevice<float> y({kTableRows, 1});
  kassay_scatter_add_rows_args args = kassay_scatter_add_rows_init();
  args.x = x.tensor();
  args.index = index.tensor();
  args.y = y.tensor();
  BOOST_REQUIRE(kassay_scatter_add_rows_workspace(&args, &args.workspace_bytes) == KASSAY_SUCCESS);
  const OnDevice<float> workspace(
      {static_cast<std::int64_t>(args.workspace_bytes / sizeof(float))});
  args.workspace = workspace.tensor()->data;
  BOOST_REQUIRE(kassay_scatter_add_rows(&args, nullptr) == KASSAY_SUCCESS);
  BOOST_TEST((y.read() == wanted));
}

BOOST_AUTO_TEST_CASE(only_zero_is_masked) {
  const OnDevice<float> mask({1, 4}, {0.5F, -0.0F, 1e-45F, 0});
  const OnDevice<float> y({1, 1, 1, 4});
  kassay_mask_padding_args args = kassay_mask_padding_init();
  args.mask = mask.tensor();
  args.y = y.tensor();
  BOOST_REQUIRE(kassay_mask_padding(&args, nullptr) == KASSAY_SUCCESS);
  BOOST_TEST(y.read() == std::vector<float>({0, -1e9, 0, -1e9}));
}

BOOST_AUTO_TEST_CASE(strides_that_leave_x_are_refused) {
  const OnDevice<float> x({6});
  const OnDevice<float> y({3});
  kassay_strided_copy_args args = kassay_strided_copy_init();
  args.x = x.tensor();
  args.y = y.tensor();
  args.size0 = 3;
  args.stride0 = 3;
  refused(kassay_strided_copy(&args, nullptr),
          "x has 6 elements, and the strides reach from 0 to 6");
  args.stride0 = -2;
  args.start = 3;
  refused(kassay_strided_copy(&args, nullptr),
          "x has 6 elements, and the strides reach from -1 to 3");
  args.stride0 = INT64_MIN;
  refused(kassay_strided_copy(&args, nullptr), "stride0 is");
  args.size1 = -1;
  refused(kassay_strided_copy(&args, nullptr), "size1 is -1");
}

BOOST_AUTO_TEST_CASE(a_block_of_columns_may_lie_anywhere_inside_its_matrix) {
  const OnDevice<float> x({1, 4}, {1, 2, 3, 4});
  const OnDevice<float> y({1, 3}, {7, 8, 9});
  kassay_copy_cols_args args = kassay_copy_cols_init();
  args.x = x.tensor();
  args.y = y.tensor();
  args.cols = 2;
  args.x_start = 1;
  BOOST_REQUIRE(kassay_copy_cols(&args, nullptr) == KASSAY_SUCCESS);
  args.y_start = 2;
  refused(kassay_copy_cols(&args, nullptr), "y has 3 columns, and needs 4");
  BOOST_TEST(y.read() == std::vector<float>({2, 3, 9}));
}

BOOST_AUTO_TEST_CASE(bad_windows_are_refused) {
  const OnDevice<float> dy({1, 1, 2, 2});
  const OnDevice<float> dx({1, 1, 4, 4});
  kassay_avg_pool2d_backward_args args = kassay_avg_pool2d_backward_init();
  args.dy = dy.tensor();
  args.dx = dx.tensor();
  refused(kassay_avg_pool2d_backward(&args, nullptr),
          "dy has size 2 on axis 2, and the shape of dx needs 4");
  args.kernel_h = args.kernel_w = 2;
  BOOST_TEST(kassay_avg_pool2d_backward(&args, nullptr) == KASSAY_SUCCESS);
  args.padding_w = 2;
  refused(kassay_avg_pool2d_backward(&args, nullptr), "padding_w is 2, and must be from 0 to 1");
  args.stride_h = 0;
  refused(kassay_avg_pool2d_backward(&args, nullptr), "stride_h is 0");
}

BOOST_AUTO_TEST_SUITE_END()
