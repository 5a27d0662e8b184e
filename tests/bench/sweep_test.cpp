// The shapes of a sweep, the samples that judge them, and what reports make of their times.
#include "bench/sweep.hpp"

#include <boost/test/unit_test.hpp>
#include <nlohmann/json.hpp>

#include "bench/sampled.hpp"
#include "bench/workload.hpp"
#include "contracts/contract/values.hpp"
#include "report/diff.hpp"
#include "report/views/terminal.hpp"
#include "report/views/views.hpp"

namespace kassay {
namespace {

Candidate ours(const Contract& contract) {
  Candidate candidate = native_candidate(contract, KERNELS);
  candidate.dtypes = {DType::bf16};
  return candidate;
}

// None if samples cannot judge it.
std::optional<Verdict> sampled(const Contract& contract, const std::string& workload) {
  WorkerContext context({EMULATOR_RUNTIME});
  const Candidate candidate = ours(contract);
  const auto sample =
      SampledWorkload::of(workload_spec(workload, candidate, DType::bf16, 0), candidate);
  if (!sample) return std::nullopt;
  sample->prepare();
  return sample->judge(context.load(candidate), context.cuda());
}

// With the time over the floor that `slowness` gives each width.
Report swept(const std::function<double(Size)>& slowness) {
  Benchmarks benchmarks{.copy_bandwidth = 3e12};
  for (Planned& one : plan_benchmarks({ours(find_contract("rms_norm"))}, {.sweeps = true}, true)) {
    Measurement& m = benchmarks.measurements.emplace_back(one.measurement);
    m.floor = m.bytes / benchmarks.copy_bandwidth;
    m.kernel = m.floor * slowness(m.spec.integer("cols"));
  }
  return {.benchmarks = benchmarks};
}

BOOST_AUTO_TEST_CASE(a_sweep_has_dense_widths_at_equal_traffic_and_then_few_rows) {
  std::map<std::string, std::set<Size>> sizes;
  for (const SweepPoint& point :
       sweep_around("rows=64 cols=1024 gamma", ours(find_contract("rms_norm")), DType::bf16, 0)) {
    const SweepPlace place = point.place.value();
    sizes[place.dimension].insert(point.spec.integer(place.dimension));
    BOOST_TEST(point.spec.has("gamma"));
    if (place.dimension == "cols")
      BOOST_TEST(least_bytes(point.spec) == kSweepBytes, boost::test_tools::tolerance(0.04));
    BOOST_TEST(place.fills_gpu == (least_bytes(point.spec) >= kSweepBytes / 2));
  }
  for (const Size width : {3, 1023, 1024, 1025, 1536, 5120, 50257, 4'000'000})
    BOOST_TEST(sizes["cols"].contains(width), width);
  BOOST_TEST(sizes["rows"].contains(1));
}

BOOST_AUTO_TEST_CASE(samples_pass_sound_kernels_along_any_axis) {
  for (const auto& [op, workload] :
       {std::pair("softmax", "rows=300 cols=129"),
        {"softmax", "rows=3 cols=70001"},
        {"layer_norm_backward", "rows=300 cols=129 gamma dx dgamma dbeta"},
        {"transpose", "rows=7 cols=5001"},
        {"dot", "rows=300 cols=129 b"},
        {"depthwise_conv1d", "rows=640 channels=65 taps=3 seg=16"}}) {
    const std::optional<Verdict> verdict = sampled(find_contract(op), workload);
    BOOST_TEST(verdict.has_value(), op << " " << workload);
    if (!verdict) continue;
    BOOST_TEST(verdict->passed(Check::value), op << " " << workload);
    for (const auto& [check, outcome] : verdict->outcomes)
      BOOST_TEST(!verdict->failed(check), op << ": " << outcome.message);
  }
}

BOOST_AUTO_TEST_CASE(samples_fail_a_wrong_row_and_a_wrong_sum_over_the_rows) {
  for (const char* output : {"dx", "dgamma"}) {
    Contract other = find_contract("rms_norm_backward");
    other.reference = [output, right = other.reference](Values<double>& values) {
      right(values);
      for (double& value : values.tensor(output).values) value *= 1.1;
    };
    const std::optional<Verdict> verdict = sampled(other, "rows=300 cols=129 gamma dx dgamma");
    BOOST_TEST((verdict && verdict->failed(Check::value)), output);
  }
}

BOOST_AUTO_TEST_CASE(a_result_that_depends_on_the_count_of_items_is_not_sampled) {
  BOOST_TEST(!sampled(find_contract("rms_norm"), "rows=1 cols=70001"));
}

BOOST_AUTO_TEST_CASE(views_name_the_worst_shape) {
  const Report report = swept([](Size cols) { return cols == 8193 ? 3.5 : 1.0; });
  for (const std::string& text : {render_timings(report), as_html(report, nullptr)}) {
    BOOST_TEST(text.find("cols=8193 gamma rstd: ") != std::string::npos);
    BOOST_TEST(text.find("and 3.50 at the worst") != std::string::npos);
  }
  BOOST_TEST(totals(report) == std::to_string(report.timings().size()) + " benchmarks, 0 failed");
}

BOOST_AUTO_TEST_CASE(diff_reports_a_new_cliff_and_a_slower_mean_but_no_jitter) {
  const Report flat = swept([](Size) { return 1.0; });
  const auto slowdowns = [&](const std::function<double(Size)>& slowness) {
    return diff(flat, swept(slowness)).changes[ChangeKind::speed];
  };
  BOOST_TEST(slowdowns([](Size cols) { return cols % 7 == 0 ? 1.06 : 1.0; }).empty());
  const std::vector<Change> cliff = slowdowns([](Size cols) { return cols == 8193 ? 2.0 : 1.0; });
  BOOST_TEST_REQUIRE(cliff.size() == 1);
  BOOST_TEST(cliff.front().subject.find("cols=8193") != std::string::npos);
  BOOST_TEST(cliff.front().words == "a new cliff: 1.00 → 2.00 × floor");
  BOOST_TEST(slowdowns([](Size) { return 1.1; }).size() == 2);
}

}  // namespace
}  // namespace kassay
