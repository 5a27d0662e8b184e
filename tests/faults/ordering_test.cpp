// Faults that today's GPUs forgive: of order between threads and streams, and of launch limits.
#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string sum(const char* symbol, int fault, const std::string& sizes = "n <= 300") {
  return faults::table("sum_squares", symbol, "'x', 'i64:n', 'y', 'workspace'", fault,
                       "workspace = 1024\nwhere = '" + sizes + "'");
}

std::string scale(const char* symbol, int fault, const std::string& claims = "") {
  return faults::table(
      "scale", symbol, "'x', 'y', 'i64:rows * cols', 'f32:value', 'workspace'", fault,
      "workspace = 4\nwhere = 'rows * cols >= 1 && rows * cols <= 300'\nclaims = [" + claims + "]");
}

struct Ordering : Faults {
  // The check fails with these words, whatever else it explains.
  void found(const std::string& kernel, const std::string& check, const std::string& words,
             const std::string& options = "") const {
    const Outcome outcome = check_fault(kernel, options);
    BOOST_TEST_CONTEXT(kernel << outcome.out << outcome.errors) {
      BOOST_REQUIRE(outcome.exit_code == 1);
      BOOST_TEST(outcome.checks("failed").contains(check));
      BOOST_TEST(has(outcome.result(check).dump(), words));
    }
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ordering, Ordering)

// The first drops the values of racing loads, and divides by the texture alignment. The last two
// use a cooperative-groups tile of 64, and read pinned memory.
BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  for (const char* symbol :
       {"last_block_sum", "vector_sum", "wide_sum", "grid_barrier_sum", "tile_sum"})
    caught(sum(symbol, 0), {});
  caught(scale("pinned_scale", 0), {});
  caught(scale("forked_scale", 0, "'graph_safe', 'reentrant'"), {});
}

BOOST_AUTO_TEST_CASE(within_a_launch) {
  int fault = 0;
  for (const char* words :
       {"orders no memory", "volatile is no barrier", "nothing orders the two blocks", "no acquire",
        "scope of a block", "__ldg", "leaves it out", "races with a store"}) {
    found(sum("last_block_sum", ++fault), "race", words);
  }
}

BOOST_AUTO_TEST_CASE(volatile_or_atomic_data_needs_its_fence) {
  for (const char* symbol : {"volatile_sum", "atomic_sum"}) {
    caught(sum(symbol, 0), {});
    for (const int fault : {3, 13})
      found(sum(symbol, fault), "race", "__threadfence() after the first");
  }
}

BOOST_AUTO_TEST_CASE(launch_limits) {
  found(sum("vector_sum", 9), "memory", "misaligned");
  found(sum("wide_sum", 10), "status", "cudaErrorLaunchOutOfResources");
  found(sum("grid_barrier_sum", 11, "n == 1"), "status", "are resident at once");
}

BOOST_AUTO_TEST_CASE(between_streams) {
  found(scale("forked_scale", 1), "stream", "never waits");
  found(scale("forked_scale", 2), "race", "neither stream waits");
  found(scale("forked_scale", 3), "race", "cudaMemset");
  found(scale("pinned_scale", 4), "stream", "the host uses");
  caught(scale("forked_scale", 5, "'graph_safe'"), {"graph_safe"});
  caught(scale("forked_scale", 6, "'reentrant'"), {"reentrant"});
}

BOOST_AUTO_TEST_CASE(on_the_gpu_that_is_named) {
  const std::string kernel = sum("last_block_sum", 12);
  const Outcome sound = check_fault(kernel, "--emulate a100 --emulate l40s");
  BOOST_TEST(sound.exit_code == 0);
  BOOST_TEST(sound.report["environment"]["device_name"] ==
             "kassay PTX emulator (a100); kassay PTX emulator (l40s)");
  found(kernel, "status", "--emulate rtx5090", "--emulate h100 --emulate rtx5090");
  BOOST_TEST(check_fault(sum("last_block_sum", 0), "--emulate rtx5090").exit_code == 0);
  expect_gap(check_fault(kernel, "--emulate t4"), "no PTX that the t4 can run");
  expect_refusal(check_fault(kernel, "--emulate a100 --emulate b200"), "choose from a100, t4");
  expect_refusal(kassay("check neg --device gpu --emulate t4"), "--device gpu");
}

BOOST_AUTO_TEST_CASE(a_gpu_with_little_shared_memory_takes_every_length) {
  const Outcome outcome =
      kassay("check fft --candidate kassay --emulate l40s --workload 'rows=2 n=16384'");
  BOOST_TEST(outcome.exit_code == 0);
}

BOOST_AUTO_TEST_SUITE_END()
