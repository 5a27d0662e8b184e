// Coverage, and planted faults.
#include <array>
#include <cmath>
#include <map>

#include "support.hpp"

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

// y[i] = 3·x[i] + 1 for i below 2. Its instructions count from 2, after the loads of parameters.
const std::string kAffine = kernel_with_body(
    "mov.u32 %r0, %tid.x;\n"
    "setp.ge.u32 %p0, %r0, 2;\n"
    "@%p0 ret;\n"
    "mad.wide.u32 %a, %r0, 4, %a; mad.wide.u32 %b, %r0, 4, %b; prefetch.global.L2 [%a];\n"
    "ld.global.f32 %f0, [%a];\n"
    "fma.rn.f32 %f0, %f0, 0f40400000, 1.0;\n"
    "st.global.f32 [%b], %f0;\n"
    "@%p0 trap;");

}  // namespace

BOOST_FIXTURE_TEST_SUITE(mutation, Fixture)

BOOST_AUTO_TEST_CASE(coverage_counts_what_ran_with_its_guard_true) {
  const void* kernel = load_kernel(kAffine);
  const float* x = input<float>("x", {1, 2});
  float* y = output("y", 2);
  std::vector<bool> want(13, true);
  want[4] = want[11] = false;
  const Observation narrow = run(kernel, {1, 2}, x, y);
  BOOST_REQUIRE(narrow.coverage.size() == 1);
  BOOST_TEST(narrow.coverage[0].kernel == "test");
  BOOST_TEST((narrow.coverage[0].reached == want));

  const Observation both = observe([&] {
    launch(kernel, {1, 3}, x, y);
    launch(compiled("trap_if"), {}, 0);
    return launch(kernel, {1, 2}, x, y);
  });
  want[4] = true;
  BOOST_REQUIRE(both.coverage.size() == 2);
  BOOST_TEST((both.coverage[0].reached == want));
  BOOST_TEST(both.coverage[1].kernel == "trap_if");
}

BOOST_AUTO_TEST_CASE(a_dry_run_lists_the_kernel_and_runs_nothing) {
  const void* kernel = load_kernel(kAffine);
  const float* x = input<float>("x", {1, 2});
  float* y = inout<float>("y", {0, 0});
  watch.dry_run = true;
  const Observation dry = run(kernel, {1, 2}, x, y);
  BOOST_REQUIRE(dry.launches.size() == 1);
  BOOST_TEST(dry.launches[0].kernel == "test");
  BOOST_TEST(dry.launches[0].block_threads == 2);
  BOOST_TEST(dry.thread_instructions == 0);
  BOOST_TEST(control().instruction_count("test") == 13);
  BOOST_TEST(control().kernels_beside("test") == std::vector<std::string>{"test"});
  BOOST_TEST(control().kernels_beside("absent").empty());
}

BOOST_AUTO_TEST_CASE(each_mutant_does_what_it_says) {
  const void* kernel = load_kernel(kAffine);
  constexpr float kX = 1.0001F;
  const float* x = input<float>("x", {kX, 2, 5});
  float* y = inout<float>("y", {0, 0, 0});
  const float sound = std::fma(3.0F, kX, 1.0F);
  const std::map<std::string, std::vector<float>> outcomes{
      {"bound 3 setp.ge.u32 -> setp.gt.u32, PTX line 3", {sound, 7, 16}},
      {"term 9 fma.rn.f32 -> its addend, PTX line 7", {1, 1, 0}},
      {"term 9 fma.rn.f32 -> mul.rn.f32, PTX line 7", {3 * kX, 6, 0}},
      {"constant 9 fma.rn.f32 -> 3.0009 for its 3, PTX line 7", {std::fma(3.0009F, kX, 1.0F)}},
      {"constant 9 fma.rn.f32 -> 1.0003 for its 1, PTX line 7", {std::fma(3.0F, kX, 1.0003F)}},
      {"precision 9 fma.rn.f32 -> its result in 11 bits, PTX line 7", {4, 7, 0}},
      {"store 10 st.global.f32 -> nothing, PTX line 8", {0, 0, 0}},
  };
  const std::vector<Mutation> mutations = control().mutations("test");
  BOOST_TEST(mutations.size() == outcomes.size());
  watch.mutated_kernel = "test";
  for (const Mutation& mutation : mutations) {
    BOOST_TEST_INFO_SCOPE(mutation.change);
    cudaMemset(y, 0, 12);
    const Observation seen = run(kernel, {1, 3}, x, y);
    BOOST_TEST(seen.coverage.at(0).reached.size() == 13);
    BOOST_TEST(seen.coverage.at(0).reached[mutation.instruction]);
    BOOST_TEST(holds(y, outcomes.at(mutation.kind + ' ' + std::to_string(mutation.instruction) +
                                    ' ' + mutation.change)));
    ++watch.mutation;
  }
  BOOST_TEST(finds(run(kernel, {1, 3}, x, y), Fault::unsupported, {"no mutation 7"}));
  watch.mutated_kernel.clear();
  BOOST_TEST(is_quiet(run(kernel, {1, 3}, x, y)));
  BOOST_TEST(holds(y, {sound, 7, 0}));
}

BOOST_AUTO_TEST_CASE(a_mutant_does_not_wait_for_a_phase) {
  const void* kernel =
      load_kernel(kernel_with_body(".shared .b64 full; mbarrier.init.shared.b64 [full], 1;\n"
                                   "mbarrier.test_wait.parity.shared.b64 %p0, [full], 0;\n"
                                   "selp.f32 %f0, 1.0, 2.0, %p0; st.global.f32 [%b], %f0;"));
  float* y = output("y", 1);
  BOOST_TEST(is_quiet(run(kernel, {1, 1}, y, y)));
  BOOST_TEST(holds(y, {2.0F}));
  BOOST_TEST(control().mutations("test").at(0).kind == "barrier");
  watch.mutated_kernel = "test";
  BOOST_TEST(is_quiet(run(kernel, {1, 1}, y, y)));
  BOOST_TEST(holds(y, {1.0F}));
}

BOOST_AUTO_TEST_CASE(a_graph_replays_the_mutant_of_the_moment) {
  const float* x = input("x", random_floats(64));
  float* y = output("y", 64);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  launch(compiled("two_reductions"), {1, 64}, x, y, 0);
  cudaStreamEndCapture(stream, &graph);
  BOOST_REQUIRE(cudaGraphInstantiate(&executable, graph) == cudaSuccess);
  const auto replay = [&] { return observe([&] { return cudaGraphLaunch(executable, stream); }); };
  int barriers = 0;
  watch.mutated_kernel = "two_reductions";
  for (const Mutation& mutation : control().mutations("two_reductions")) {
    if (mutation.kind == "barrier") {
      ++barriers;
      BOOST_TEST(mutation.source.find("faults.cu:") != std::string::npos);
      BOOST_TEST(std::ranges::count(replay().findings, Fault::race, &Finding::fault) == 1);
    }
    ++watch.mutation;
  }
  BOOST_TEST(barriers == 3);
  watch.mutated_kernel.clear();
  BOOST_TEST(is_quiet(replay()));
}

BOOST_AUTO_TEST_CASE(every_mutant_decodes) {
  std::map<std::string, int> kinds;
  watch.step_budget = 1000;
  for (const char* name : {"accumulate", "compute_on_padding", "half_of_a_word", "recursion",
                           "struct_arguments", "last_block_sums", "maximum_by_swapping"}) {
    const void* kernel = compiled(name);
    std::array<char, 32> zeros{};
    watch.mutated_kernel = name;
    watch.mutation = 0;
    for (const Mutation& mutation : control().mutations(name)) {
      ++kinds[mutation.kind];
      const Observation seen = run(kernel, {1, 1}, zeros, zeros, zeros, zeros);
      BOOST_TEST(std::ranges::count(seen.findings, Fault::unsupported, &Finding::fault) == 0,
                 mutation.change);
      ++watch.mutation;
    }
  }
  BOOST_TEST(kinds.size() == 7);
  BOOST_TEST(control().mutations("no such kernel").empty());
}

BOOST_AUTO_TEST_SUITE_END()
