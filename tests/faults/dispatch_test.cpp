// Cases go where the launcher changes its mind, and to the sizes and indices of real use.
#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

enum Fault {
  kSound,
  kInstance,
  kTallInstance,
  kInstanceForBoth,
  kLaunchFails,
  kLauncherAborts,
  kBranchOnWidth,
  kBranchOnBoth,
  kBranchOnTall,
  kBranchOnOne,
  kFollowsIndex,
  kAbortsAndInstance,
  kVectorInstance,
  kAsksOnlyAboutX,
  kLosesLastRows,
  kLosesLastColumns,
  kSumsOneTile,
  kRawSquares,
  kNeedsBeta,
  kFixedEps,
  kGammaNeedsBeta,
  kIgnoresStride,
  kKeepsMean,
  kInstanceForOnes,
  kInstanceForThree,
  kWrapsBadly,
  kWrongInClusters,
  kBranchOnHopper,
  kAbortsAndWraps,
  kAbortsOnModels,
  kRefusesThree,
  kAbortsInDryRuns,
  kBranchOnTallTiles,
  kBranchOnWideTiles
};

std::string silu(Fault fault, int size = 0, const std::string& more = "") {
  const std::string arguments = fmt::format("'x', 'y', 'i64:rows', 'i64:cols', 'i64:{}'", size);
  return faults::table("silu", "sized_silu", arguments.c_str(), fault, more);
}

std::string norm(Fault fault, int width = 1234, int least_rows = 1) {
  const std::string arguments = fmt::format(
      "'x', 'gamma?', 'beta?', 'y', 'i64:rows', 'i64:cols', 'i64:x.stride0', 'f32:eps', 'i64:{}', "
      "'i64:{}'",
      least_rows, width);
  return faults::table(
      "layer_norm", "sized_norm", arguments.c_str(), fault,
      fmt::format("where = 'rows <= {} && cols <= {}'", least_rows + 200, width + 66));
}

std::string gemm_where(Fault fault, const std::string& where) {
  return faults::table("gemm", "sized_gemm", "'a', 'b', 'c', 'i64:m', 'i64:n', 'i64:k'", fault,
                       fmt::format("where = '{}'", where));
}

std::string gemm(Fault fault, int longest = 1100) {
  return gemm_where(fault, fmt::format("k <= 40 && max(m, n) <= {}", longest));
}

std::string gather(Fault fault, const std::string& more = "") {
  return faults::table("gather_rows", "signed_gather",
                       "'x', 'index', 'y', 'i64:rows', 'i64:cols', 'i64:table_rows'", fault,
                       "as = { index = 'i64' }\n" + more);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(dispatch, Faults)

BOOST_AUTO_TEST_CASE(the_sound_twin_passes) { caught(silu(kSound), {}); }

BOOST_AUTO_TEST_CASE(an_instance_for_one_width) {
  for (const int width : {768, 5120, 13331}) caught(silu(kInstance, width), {"value"});
}
BOOST_AUTO_TEST_CASE(an_instance_that_asks_about_the_alignment_of_one_operand) {
  caught(silu(kVectorInstance, 5120), {});
  for (const int width : {768, 5120, 13330}) caught(silu(kAsksOnlyAboutX, width), {"memory"});
}
BOOST_AUTO_TEST_CASE(an_instance_for_one_width_gets_other_options_and_hard_values) {
  caught(norm(kSound), {});
  caught(norm(kNeedsBeta), {"memory"});
  for (const Fault fault : {kRawSquares, kFixedEps, kGammaNeedsBeta})
    caught(norm(fault), {"value"});
  caught(norm(kIgnoresStride), {"memory"}, false);
}
BOOST_AUTO_TEST_CASE(raw_squares_show_in_wide_rows_with_no_chain) {
  caught(norm(kRawSquares, 4096), {"value"});
}
BOOST_AUTO_TEST_CASE(one_of_few_paths_gets_pairs_of_options_though_its_cases_are_large) {
  caught(norm(kGammaNeedsBeta, 1024, 500), {"value"});
}
BOOST_AUTO_TEST_CASE(an_instance_for_one_width_gets_more_rows_than_its_grid_holds) {
  caught(norm(kKeepsMean), {"value"}, false);
}
BOOST_AUTO_TEST_CASE(an_instance_for_one_size_beside_ones) {
  caught(gemm(kInstanceForOnes, 100), {"value"});
}
BOOST_AUTO_TEST_CASE(an_instance_for_many_rows) { caught(silu(kTallInstance, 300000), {"value"}); }
BOOST_AUTO_TEST_CASE(an_instance_for_two_long_axes) {
  for (const int size : {1000, 2100})
    caught(silu(kInstanceForBoth, size, "where = 'rows != cols'"), {"value"});
}
BOOST_AUTO_TEST_CASE(an_instance_for_two_long_axes_gets_edges_and_a_long_sum) {
  caught(gemm(kSound), {});
  for (const Fault fault : {kLosesLastRows, kLosesLastColumns, kSumsOneTile})
    caught(gemm(fault), {"value"});
}
BOOST_AUTO_TEST_CASE(an_instance_with_much_shared_memory_gets_a_sum_that_fills_it) {
  caught(gemm_where(kWrapsBadly, "max(m, n) <= 310 && k <= 400"), {"value"});
}
BOOST_AUTO_TEST_CASE(a_crash_past_the_limit_does_not_end_the_sweep) {
  caught(gemm_where(kAbortsAndWraps, "(max(m, n) <= 310 && k <= 400) || min(min(m, n), k) >= 2048"),
         {"value"});
}
BOOST_AUTO_TEST_CASE(a_failure_past_the_limit_is_a_gap) {
  for (const Fault fault : {kAbortsOnModels, kRefusesThree}) {
    const Outcome outcome =
        check_fault(gemm_where(fault, "max(max(m, n), k) <= 20 || min(min(m, n), k) >= 2048"));
    BOOST_TEST(outcome.exit_code == 3, outcome.out);
    BOOST_TEST(has(outcome.errors, "the launcher fails there in a dry run"), outcome.errors);
  }
}
BOOST_AUTO_TEST_CASE(a_launch_that_fails_on_three_long_axes) {
  caught(gemm_where(kRefusesThree, "max(max(m, n), k) <= 20 || min(min(m, n), k) >= 150"),
         {"status"});
}
BOOST_AUTO_TEST_CASE(a_crash_in_a_dry_run_alone_is_in_the_scope) {
  const Outcome outcome = check_fault(silu(kAbortsInDryRuns, 2777));
  BOOST_TEST(outcome.exit_code == 0, outcome.out);
  BOOST_TEST(has(outcome.out, "dry runs did not follow the launcher to every size"), outcome.out);
}
BOOST_AUTO_TEST_CASE(an_instance_for_three_long_axes) {
  caught(gemm_where(kInstanceForThree, "max(max(m, n), k) <= 20 || min(min(m, n), k) >= 150"),
         {"value"});
}
BOOST_AUTO_TEST_CASE(an_instance_past_the_limit_is_in_the_scope) {
  const Outcome outcome = check_fault(
      gemm_where(kInstanceForThree, "max(max(m, n), k) <= 20 || min(min(m, n), k) >= 2048"));
  BOOST_TEST(has(outcome.out, "--workload 'm=2048 n=2048 k=2048'"), outcome.out);
}
BOOST_AUTO_TEST_CASE(a_launch_in_clusters_at_one_width) {
  BOOST_TEST(check_fault(silu(kWrongInClusters, 13331), "--emulate h100").checks("failed") ==
             Checks{"value"});
}
BOOST_AUTO_TEST_CASE(a_launch_that_fails_at_one_width) {
  caught(silu(kLaunchFails, 2777), {"status"});
}
BOOST_AUTO_TEST_CASE(a_launcher_that_crashes_at_one_width) {
  caught(silu(kLauncherAborts, 2777), {"status"});
}

BOOST_AUTO_TEST_CASE(a_declared_crash_does_not_end_the_sweep) {
  const Outcome outcome = check_fault(
      silu(kAbortsAndInstance, 13331,
           "expect = [{ check = 'status', reason = 'it aborts', where = 'cols == 7' }]"));
  BOOST_TEST(outcome.checks("failed") == Checks{"value"});
}

BOOST_AUTO_TEST_CASE(a_branch_on_a_model_width) { caught(silu(kBranchOnWidth, 3584), {"value"}); }
BOOST_AUTO_TEST_CASE(a_branch_on_two_long_axes) {
  for (const Fault fault : {kBranchOnBoth, kBranchOnTall}) caught(silu(fault), {"value"});
}
BOOST_AUTO_TEST_CASE(a_branch_on_whole_tiles_of_unequal_sizes) {
  for (const Fault fault : {kBranchOnTallTiles, kBranchOnWideTiles}) caught(silu(fault), {"value"});
}
BOOST_AUTO_TEST_CASE(a_branch_on_a_single_element) { caught(silu(kBranchOnOne), {"value"}); }

BOOST_AUTO_TEST_CASE(a_workload_adds_a_shape_of_ones_own) {
  const std::string kernel = silu(kBranchOnWidth, 70001);
  caught(kernel, {});
  const Outcome outcome = check_fault(kernel, "--workload 'rows=70 cols=70001'");
  BOOST_TEST(outcome.exit_code == 1);
  BOOST_TEST(has(outcome.out, "cols=70001"), outcome.out);
}

BOOST_AUTO_TEST_CASE(a_workload_runs_as_the_h100_too) {
  const Outcome outcome =
      check_fault(silu(kBranchOnHopper, 70001), "--workload 'rows=7 cols=70001'");
  BOOST_TEST(outcome.checks("failed") == Checks{"value"});
}

BOOST_AUTO_TEST_CASE(a_workload_that_cannot_run_is_refused) {
  expect_refusal(check_fault(silu(kSound), "--workload 'rows=8 col=8'"), "col");
  expect_refusal(check_fault(silu(kSound), "--workload 'rows=8 cols=8 cols=9'"), "twice");
  expect_refusal(check_fault(faults::layer_norm(0), "--workload 'rows=8 cols=8 beta'"),
                 "does not take beta");
  expect_refusal(check_fault(silu(kSound), "--workload 'rows=8193 cols=8192'"), "2^26");
  expect_refusal(check_fault(gemm_where(kSound, "k > 0"), "--workload 'm=4096 n=4096 k=4096'"),
                 "2^34");
  expect_refusal(check_fault(silu(kSound, 0, "where = 'cols < 9'"), "--workload 'rows=8 cols=9'"),
                 "it needs cols < 9");
}

BOOST_AUTO_TEST_CASE(an_index_out_of_range_is_tried_only_under_the_claim) {
  caught(gather(kFollowsIndex), {});
  caught(gather(kFollowsIndex, "claims = ['index_safe']"), {"index_safe"});
  caught(gather(kSound, "claims = ['index_safe']"), {});
  expect_refusal(check_fault(silu(kSound, 0, "claims = ['index_safe']")), "does not apply to silu");
}

BOOST_AUTO_TEST_SUITE_END()
