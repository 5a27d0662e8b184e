// Linear algebra through the C interface, on the emulator: the cases of cortiq-engine's own tests
// at their tolerances, and what our kernels promise beyond the contracts.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "tests/cuda/on_device.hpp"

namespace {

using Size = std::int64_t;
using Floats = OnDevice<float>;
using Counts = OnDevice<std::uint32_t>;

struct Host {
  Host(Size rows, Size cols) : rows(rows), cols(cols), values(rows * cols) {}
  Host(Size rows, Size cols, const Floats& from) : Host(rows, cols) {
    std::ranges::copy(from.read(), values.begin());
  }

  double& operator()(Size i, Size j) { return values[i * cols + j]; }
  double operator()(Size i, Size j) const { return values[i * cols + j]; }
  [[nodiscard]] std::vector<float> floats() const { return {values.begin(), values.end()}; }

  Size rows, cols;
  std::vector<double> values;
};

template <class Entry>
Host tabulate(Size rows, Size cols, Entry entry) {
  Host result(rows, cols);
  for (Size i = 0; i < rows * cols; ++i) result.values[i] = entry(i / cols, i % cols);
  return result;
}

// In [-1, 1).
Host uniform(Size rows, Size cols) {
  static std::mt19937 bits;
  return tabulate(rows, cols, [](Size, Size) { return std::ldexp(bits(), -31) - 1; });
}

Host identity(Size n) {
  return tabulate(n, n, [](Size i, Size j) { return i == j ? 1 : 0; });
}

Host transposed(const Host& a) {
  return tabulate(a.cols, a.rows, [&](Size i, Size j) { return a(j, i); });
}

Host operator*(const Host& a, const Host& b) {
  Host c(a.rows, b.cols);
  for (Size i = 0; i < a.rows; ++i) {
    for (Size k = 0; k < a.cols; ++k) {
      for (Size j = 0; j < b.cols; ++j) c(i, j) += a(i, k) * b(k, j);
    }
  }
  return c;
}

double distance(const Host& a, const Host& b) {
  return std::sqrt(std::transform_reduce(a.values.begin(), a.values.end(), b.values.begin(), 0.0,
                                         std::plus(),
                                         [](double x, double y) { return (x - y) * (x - y); }));
}

double length(const Host& a) { return distance(a, Host(a.rows, a.cols)); }

bool everywhere_within(const Host& a, const Host& b, double tolerance) {
  return std::ranges::equal(a.values, b.values,
                            [=](double x, double y) { return std::abs(x - y) < tolerance; });
}

Floats upload(const Host& a) { return {{a.rows, a.cols}, a.floats()}; }

// Returns the bytes of workspace that the call took.
template <class Args>
std::size_t run(kassay_status (*op)(const Args*, kassay_stream),
                kassay_status (*workspace)(const Args*, std::size_t*), Args args) {
  BOOST_REQUIRE_MESSAGE(workspace(&args, &args.workspace_bytes) == 0, kassay_last_error());
  const Floats scratch({static_cast<Size>(args.workspace_bytes / sizeof(float)) + 1});
  args.workspace = scratch.tensor()->data;
  BOOST_REQUIRE_MESSAGE(op(&args, nullptr) == KASSAY_SUCCESS, kassay_last_error());
  BOOST_REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  return args.workspace_bytes;
}

#define RUN(op, args) run(kassay_##op, kassay_##op##_workspace, args)

kassay_gemm_args product_of(const Floats& a, const Floats& b, const Floats& c) {
  kassay_gemm_args args = kassay_gemm_init();
  args.a = a.tensor(), args.b = b.tensor(), args.c = c.tensor();
  return args;
}

kassay_eigh_top_args eigenpairs_of(const Floats& a, const Floats& values, const Floats& vectors) {
  kassay_eigh_top_args args = kassay_eigh_top_init();
  args.a = a.tensor(), args.values = values.tensor(), args.vectors = vectors.tensor();
  args.top = values.tensor()->shape[0];
  return args;
}

// In place. Returns the status.
std::uint32_t factor(const Floats& a) {
  const Counts status({1}, {99});
  kassay_cholesky_args args = kassay_cholesky_init();
  args.a = args.l = a.tensor(), args.status = status.tensor();
  RUN(cholesky, args);
  return status.read()[0];
}

void invert(const Floats& l) {
  kassay_triangular_inverse_args args = kassay_triangular_inverse_init();
  args.l = args.x = l.tensor();
  RUN(triangular_inverse, args);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(linalg)

BOOST_AUTO_TEST_CASE(ragged_products_with_the_hadamard_epilogue) {
  using Shape = std::array<Size, 3>;
  for (const auto& [m, n, k] : {Shape{1, 1, 1}, {37, 129, 70}, {200, 64, 300}, {130, 257, 17}}) {
    const Host a = uniform(m, k), b = uniform(k, n), e = uniform(m, n), old = uniform(m, n);
    Host want = a * b;
    for (Size i = 0; i < m * n; ++i)
      want.values[i] = 0.5 * want.values[i] * e.values[i] - 1.5 * old.values[i];
    for (const int flags : {0, 1, 2, 3}) {
      const Floats left = upload(flags / 2 != 0 ? transposed(a) : a);
      const Floats right = upload(flags % 2 != 0 ? transposed(b) : b);
      const Floats factors = upload(e), c = upload(old);
      kassay_gemm_args args = product_of(left, right, c);
      args.e = factors.tensor(), args.alpha = 0.5, args.beta = -1.5;
      args.trans_a = flags / 2, args.trans_b = flags % 2;
      RUN(gemm, args);
      BOOST_TEST(distance({m, n, c}, want) < 1e-5 * length(want));
    }
  }
}

// The shapes are those at which the emulator's 108 multiprocessors take large tiles: first in each
// order of the factors, then in parts, in slices in turn, and in slices side by side.
BOOST_AUTO_TEST_CASE(large_tiles_keep_the_order_of_the_terms) {
  struct Case {
    Size m, n, k, slice;
    int flags = 0;
    bool takes_workspace = false;
  };
  for (const auto& [m, n, k, slice, flags, takes_workspace] : {Case{1796, 1792, 176, 176, 0},
                                                               {1796, 1792, 288, 288, 2},
                                                               {1796, 1792, 176, 176, 3},
                                                               {1793, 1791, 95, 95, 1},
                                                               {1793, 1791, 143, 143, 2},
                                                               {1793, 1791, 111, 111, 3},
                                                               {2301, 2301, 191, 191, 0, true},
                                                               {3450, 511, 1151, 576, 0, true},
                                                               {767, 511, 3327, 448, 0, true}}) {
    const Host a = uniform(m, k), b = uniform(k, n);
    const Floats left = upload(flags / 2 != 0 ? transposed(a) : a);
    const Floats right = upload(flags % 2 != 0 ? transposed(b) : b), c({m, n});
    kassay_gemm_args args = product_of(left, right, c);
    args.trans_a = flags / 2, args.trans_b = flags % 2;
    BOOST_TEST((RUN(gemm, args) > 0) == takes_workspace);
    const std::vector<float> got = c.read(), rows = a.floats(), cols = b.floats();
    Size wrong = 0;
    for (Size index = 0; index < m * n; index += 101) {
      float total = 0;
      for (Size begin = 0; begin < k; begin += slice) {
        float sum = 0;
        for (Size term = begin; term < std::min(begin + slice, k); ++term)
          sum = std::fma(rows[index / n * k + term], cols[term * n + index % n], sum);
        total += sum;
      }
      wrong += got[index] != total ? 1 : 0;
    }
    BOOST_TEST(wrong == 0, m << " x " << n << " x " << k << ", flags " << flags);
  }
}

BOOST_AUTO_TEST_CASE(forty_pairs_of_a_graded_spectrum) {
  constexpr Size kOrder = 300, kTop = 40;
  const auto eigenvalue = [](Size i) { return 1000 * std::pow(0.96, i) + 1e-3 * (i % 3); };
  Host a = tabulate(kOrder, kOrder, [&](Size i, Size j) { return i == j ? eigenvalue(i) : 0; });
  for (int count = 0; count < 3; ++count) {
    const Host normal = uniform(kOrder, 1);
    const double factor = 2 / std::pow(length(normal), 2);
    const Host mirror = tabulate(kOrder, kOrder, [&](Size i, Size j) {
      return (i == j ? 1 : 0) - factor * normal(i, 0) * normal(j, 0);
    });
    a = mirror * a * mirror;
  }
  const Floats given = upload(a), values({kTop}), vectors({kOrder, kTop});
  RUN(eigh_top, eigenpairs_of(given, values, vectors));
  const Host lambda(1, kTop, values), z(kOrder, kTop, vectors), az = a * z;
  BOOST_TEST(everywhere_within(lambda,
                               tabulate(1, kTop, [&](Size, Size j) { return eigenvalue(j); }),
                               2e-5 * eigenvalue(0)));
  for (Size j = 0; j < kTop; ++j) {
    const auto residual = [&](Size i, Size) { return az(i, j) - lambda(0, j) * z(i, j); };
    BOOST_TEST(length(tabulate(kOrder, 1, residual)) <= 2e-4 * eigenvalue(0));
  }
  BOOST_TEST(everywhere_within(transposed(z) * z, identity(kTop), 1e-3));
}

BOOST_AUTO_TEST_CASE(a_solve_and_the_upper_factor_of_the_inverse) {
  constexpr Size kOrder = 150;
  const Host samples = uniform(kOrder, kOrder + 20), b = uniform(kOrder, 1);
  Host h = samples * transposed(samples);
  for (Size i = 0; i < kOrder; ++i) h(i, i) += i % 7 == 0 ? 40.5 : 0.5;
  const Floats a = upload(h), x({kOrder}, b.floats());
  kassay_spd_solve_args solve = kassay_spd_solve_init();
  solve.a = a.tensor(), solve.b = solve.x = x.tensor();
  RUN(spd_solve, solve);
  BOOST_TEST(distance(h * Host(kOrder, 1, x), b) < 1e-4 * length(b));

  std::vector<std::uint32_t> order(kOrder);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](Size i) { return h(i, i); });
  const Host roots = tabulate(1, kOrder, [&](Size, Size i) { return std::sqrt(h(i, i)); });
  const Host ordered = tabulate(1, kOrder, [&](Size, Size i) { return roots(0, order[i]); });
  const Counts perm({kOrder}, order);
  const Floats d({kOrder}, roots.floats()), ordered_d({kOrder}, ordered.floats());
  const Floats f({kOrder, kOrder}), u({kOrder, kOrder});
  kassay_equilibrate_args scaling = kassay_equilibrate_init();
  scaling.a = a.tensor(), scaling.d = d.tensor(), scaling.perm = perm.tensor(),
  scaling.f = f.tensor();
  RUN(equilibrate, scaling);
  BOOST_REQUIRE(factor(f) == 0);
  invert(f);
  kassay_inverse_factor_args reversal = kassay_inverse_factor_init();
  reversal.x = f.tensor(), reversal.d = ordered_d.tensor(), reversal.u = u.tensor();
  RUN(inverse_factor, reversal);
  const Host upper(kOrder, kOrder, u);
  const Host permuted =
      tabulate(kOrder, kOrder, [&](Size i, Size j) { return h(order[i], order[j]); });
  BOOST_TEST(everywhere_within(transposed(upper) * upper * permuted, identity(kOrder), 1e-3));
}

BOOST_AUTO_TEST_CASE(zeros_replace_the_upper_triangle) {
  constexpr Size kOrder = 131;
  const auto diagonal = [](double value, double above) {
    return tabulate(kOrder, kOrder, [=](Size i, Size j) {
      return j > i ? above : i == j ? value : 0;
    });
  };
  const Floats a = upload(diagonal(9, NAN)), l = upload(diagonal(4, NAN));
  BOOST_TEST(factor(a) == 0);
  BOOST_TEST((a.read() == diagonal(3, 0).floats()));
  invert(l);
  BOOST_TEST((l.read() == diagonal(0.25, 0).floats()));
}

BOOST_AUTO_TEST_CASE(eigenvalues_at_any_scale_and_of_what_is_not_finite) {
  const auto solved = [](float diagonal, float beside) {
    const Floats a({2, 2}, {diagonal, NAN, beside, diagonal}), values({2}), vectors({2, 2});
    RUN(eigh_top, eigenpairs_of(a, values, vectors));
    return values.read();
  };
  for (const float scale : {0.0F, 0x1p-140F, 1.0F, 0x1p125F})
    BOOST_TEST((solved(2 * scale, scale) == std::vector{3 * scale, scale}), scale);
  for (const float bad : {NAN, INFINITY})
    BOOST_TEST(std::ranges::all_of(solved(1, bad), [](float value) { return std::isnan(value); }));
}

// With k = I, the best signs are the target's.
BOOST_AUTO_TEST_CASE(the_search_takes_rank_4096_and_no_more) {
  constexpr Size kRank = 4096;
  std::vector<float> unit(kRank * kRank), target(kRank, 1);
  for (Size i = 0; i < kRank; ++i) unit[i * kRank + i] = 1;
  for (const Size i : {0, 1023, 2500, 4095}) target[i] = -1;
  const std::vector<float> ones(kRank, 1);
  const Floats k({kRank, kRank}, unit), ks({1, kRank}, ones), u({1, 1}, {1}), b({1, kRank}, target);
  const Floats s({1, kRank}, ones), g({1}), e({1, kRank});
  kassay_search_input_signs_args args = kassay_search_input_signs_init();
  args.k = k.tensor(), args.ks = ks.tensor(), args.u = u.tensor(), args.b = b.tensor();
  args.s = s.tensor(), args.g = g.tensor(), args.e = e.tensor();
  RUN(search_input_signs, args);
  BOOST_TEST((s.read() == target));
  BOOST_TEST(g.read()[0] == 1);

  args.begin = 2;
  refused(kassay_search_input_signs(&args, nullptr), "begin is 2, and must be from 0 to 1");
  Sizes larger{kRank + 1, kRank + 1};
  DLTensor too_large = *k.tensor();
  too_large.shape = larger.data();
  args.k = &too_large;
  refused(kassay_search_input_signs(&args, nullptr), "k has more than 4096 rows");
}

BOOST_AUTO_TEST_CASE(bad_shapes_and_settings_are_refused_by_name) {
  const Floats wide({2, 3}), square({2, 2}), other({2, 2}), values({3});
  refused(kassay_eigh_top(std::array{eigenpairs_of(wide, values, other)}.data(), nullptr),
          "a must be square");
  refused(kassay_eigh_top(std::array{eigenpairs_of(square, values, wide)}.data(), nullptr),
          "top is 3, and must be from 0 to 2");
  kassay_gemm_args args = product_of(wide, square, other);
  refused(kassay_gemm(&args, nullptr), "b has size 2 on axis 0, and needs 3");
  args = product_of(square, other, other);
  refused(kassay_gemm(&args, nullptr), "c overlaps b");
  args = product_of(square, square, other);
  args.alpha = NAN;
  refused(kassay_gemm(&args, nullptr), "alpha is nan");
}

BOOST_AUTO_TEST_SUITE_END()
