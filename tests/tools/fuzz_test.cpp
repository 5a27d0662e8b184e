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
