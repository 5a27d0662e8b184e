// `kassay fuzz`.
#include <boost/test/unit_test.hpp>

#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

namespace {

struct Fuzzing : Sandbox {
  [[nodiscard]] Outcome fuzz(const std::string& kernel, const std::string& options) const {
    bind_fault(kernel);
    return reported("fuzz --device emulator --bind binding.toml " + options);
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(fuzz_command, Fuzzing)

BOOST_AUTO_TEST_CASE(a_sound_kernel_passes_as_many_cases_as_asked_for) {
  const Outcome outcome = fuzz(faults::layer_norm(0), "--cases 100 --time 1h");
  BOOST_TEST(outcome.exit_code == 0);
  BOOST_TEST(outcome.result("status")["cases"] == 100);
}

BOOST_AUTO_TEST_CASE(findings_do_not_depend_on_the_jobs) {
  const Outcome outcome = fuzz(faults::layer_norm(2), "--cases 100 --jobs 1");
  BOOST_TEST(outcome.checks("failed") == std::set<std::string>{"value"});
  BOOST_TEST(fuzz(faults::layer_norm(2), "--cases 100 --jobs 3").report == outcome.report);
}

BOOST_AUTO_TEST_CASE(a_corpus_brings_back_a_rare_finding) {
  const std::string fails_at_seven = faults::gelu(13, "fixed = { rows = 1 }");
  BOOST_REQUIRE(fuzz(fails_at_seven, "--cases 1").exit_code == 0);
  BOOST_REQUIRE(check_fault(fails_at_seven, "--save corpus").exit_code == 1);
  BOOST_TEST(fuzz(fails_at_seven, "--cases 1 --corpus corpus").checks("failed").contains("status"));
}

BOOST_AUTO_TEST_CASE(guidance_reaches_a_branch_that_chance_does_not) {
  const std::string hidden = faults::rare_add(4, "where = 'rows * cols <= 12000'");
  // The fault lies behind five nested conditions on the sizes and the layout.
  const auto seeds_that_find_it = [&](const std::string& options) {
    int count = 0;
    for (const char* seed : {"0", "1", "2"})
      count += fuzz(hidden, options + " --cases 1500 --seed " + seed).checks("failed").size();
    return count;
  };
  BOOST_TEST(seeds_that_find_it("") == 0);
  BOOST_TEST(seeds_that_find_it("--guided") > 0);
}

BOOST_AUTO_TEST_CASE(guidance_does_not_depend_on_the_jobs_and_needs_the_emulator) {
  const std::string kernel = faults::rare_add(4, "where = 'rows * cols <= 2000'");
  BOOST_TEST(fuzz(kernel, "--cases 150 --guided --jobs 1").report ==
             fuzz(kernel, "--cases 150 --guided --jobs 3").report);
  expect_refusal(kassay("fuzz gelu --guided --device gpu"), "use --device emulator");
}

BOOST_AUTO_TEST_CASE(an_interrupt_loses_no_finding) {
  // This fault sends the interrupt itself, to the command and its worker, after wrong results.
  const Outcome outcome = fuzz(faults::gelu(18), "--time 1h --jobs 1");
  BOOST_TEST(outcome.exit_code == 1);
  BOOST_TEST(outcome.checks("failed") == std::set<std::string>{"value"});
  BOOST_TEST(exists(folder / outcome.result("value")["failure"]["case_file"].get<std::string>()));
}

BOOST_AUTO_TEST_CASE(bad_limits_are_refused) {
  expect_refusal(kassay("fuzz --time soon"), "--time");
  expect_refusal(kassay("fuzz --time 0m"), "--time");
  expect_refusal(kassay("fuzz --cases 0"), "--cases");
  expect_refusal(kassay("fuzz --corpus nowhere"), "nowhere");
}

BOOST_AUTO_TEST_SUITE_END()
