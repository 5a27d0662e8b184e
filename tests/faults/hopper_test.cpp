// With no GPU named, a launcher's or a kernel's branch for Hopper is judged too.
#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

struct HopperBranches : Faults {
  [[nodiscard]] Outcome check(const std::string& library, int fault,
                              const std::string& options = "", const std::string& keys = "") const {
    write("binding.toml",
          "library = '" + library + "'\n[[kernel]]\n" +
              faults::neg(fault,
                          "align = 16\nfixed = { rows = 1 }\nwhere = 'cols <= 1000'\n" + keys));
    return reported("check --device emulator --bind binding.toml " + options);
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hopper, HopperBranches)

BOOST_AUTO_TEST_CASE(cases_that_differ_also_run_as_an_h100) {
  const Outcome sound = check(BOTH_BRANCHES, 0);
  BOOST_TEST(sound.exit_code == 0, sound.out + sound.errors);
  BOOST_TEST(has(sound.report["environment"]["device_name"], "(h100)"));
  BOOST_TEST(!has(sound.out, "not the code for"), sound.out);
  BOOST_TEST(!has(sound.out, "branch for Hopper"), sound.out);
  for (const int fault : {1, 2, 3, 4, 5, 6}) {
    const Outcome outcome = check(BOTH_BRANCHES, fault);
    BOOST_TEST(outcome.exit_code == 1);
    BOOST_TEST(has(outcome.out, "--emulate h100"), outcome.out);
    BOOST_TEST(has(outcome.out, "fence.proxy.async") == (fault == 3), outcome.out);
    BOOST_TEST(has(outcome.out, "griddepcontrol.wait") == (fault == 6), outcome.out);
  }
  const Outcome fuzzed = reported("fuzz --device emulator --bind binding.toml --cases 3");
  BOOST_TEST(has(fuzzed.out, "any branch for Hopper"), fuzzed.out);
}

BOOST_AUTO_TEST_CASE(a_gpu_that_is_named_is_the_only_one) {
  const Outcome outcome = check(BOTH_BRANCHES, 2, "--emulate a100");
  BOOST_TEST(outcome.exit_code == 0);
  BOOST_TEST(has(outcome.out, "not the code for sm_90a"), outcome.out);
}

BOOST_AUTO_TEST_CASE(a_known_failure_may_be_hoppers_alone) {
  const std::string known = "expect = [{ check = 'race', reason = 'no fence' }]";
  const Outcome outcome = check(BOTH_BRANCHES, 3, "", known);
  BOOST_TEST(outcome.exit_code == 0, outcome.out + outcome.errors);
  BOOST_TEST(check(BOTH_BRANCHES, 0, "", known).exit_code == 1);
}

BOOST_AUTO_TEST_CASE(code_that_is_alike_runs_once) {
  const Outcome outcome = check_fault(faults::neg(0, "fixed = { rows = 1 }\nwhere = 'cols <= 40'"));
  BOOST_TEST(outcome.report["environment"]["device_name"] == "kassay PTX emulator");
}

// Its kernels' parameters have padding, and only its long rows take another path.
BOOST_AUTO_TEST_CASE(padding_in_parameters_is_no_difference) {
  const Outcome outcome = reported("check layer_norm --dtype f32 --device emulator");
  const std::string text = outcome.out + outcome.errors;
  const std::string words = "h100, where ";
  BOOST_REQUIRE(has(text, words));
  const int again = std::stoi(text.substr(text.find(words) + words.size()));
  BOOST_TEST(3 * again < outcome.result("value")["cases"].get<int>());
}

BOOST_AUTO_TEST_CASE(code_for_hopper_alone_runs_as_an_h100) {
  const Outcome outcome = check(HOPPER_BRANCH, 3);
  BOOST_TEST(outcome.exit_code == 1);
  BOOST_TEST(outcome.report["environment"]["device_name"] == "kassay PTX emulator (h100)");
}

BOOST_AUTO_TEST_SUITE_END()
