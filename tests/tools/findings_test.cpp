// What `kassay check` makes of failures, and what it says that it ran.
#include <boost/test/unit_test.hpp>

#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

namespace {

const std::string kOneRow = "fixed = { rows = 1, b_shape = 'full' }\nwhere = 'cols <= 40'\n";

int findings_shown(const Outcome& outcome) {
  int count = 0;
  for (auto at = outcome.out.find("\nFAIL "); at != std::string::npos;
       at = outcome.out.find("\nFAIL ", at + 1))
    ++count;
  return count;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(findings, Sandbox)

BOOST_AUTO_TEST_CASE(two_causes_in_one_check_are_two_findings) {
  const Outcome outcome = check_fault(faults::rare_add(1, kOneRow));
  const nlohmann::json memory = outcome.result("memory");
  const nlohmann::json& store = memory.at("failure");
  const nlohmann::json& load = memory.at("other_failures").at(0);
  BOOST_TEST((has(store["message"], "store to") && has(store["case"], "cols=1 ")));
  BOOST_TEST((has(load["message"], "load from") && has(load["case"], "cols=2 ")));
  BOOST_TEST(store["source"] != load["source"]);
  BOOST_TEST(store["finding"] != load["finding"]);
  BOOST_TEST(findings_shown(outcome) == 2);
  BOOST_TEST(has(shell(load["replay"]).out, load["message"]));
}

BOOST_AUTO_TEST_CASE(one_cause_in_three_dtypes_and_two_checks_is_one_finding) {
  const Outcome outcome =
      check_fault(faults::rare_add(2, kOneRow + "dtypes = ['f32', 'f16', 'bf16']"));
  BOOST_TEST(outcome.report["summary"]["failed"] == 6);
  BOOST_TEST(findings_shown(outcome) == 1, outcome.out);
  BOOST_TEST(has(outcome.out, "FAIL memory, value: add (rare_add, f32 f16 bf16)"));
  BOOST_TEST(has(outcome.out, "also    value: y[0, 0]: got"));
}

BOOST_AUTO_TEST_CASE(values_shrink_to_what_the_fault_needs) {
  const nlohmann::json failure =
      check_fault(faults::rare_add(3, kOneRow)).result("value")["failure"];
  BOOST_TEST(failure["inputs"] == "a = [0, 0, 3]; b = [0, 0, 0]");
  BOOST_TEST(has(shell(failure["replay"]).out, "got 0, wanted 3,"));
}

BOOST_AUTO_TEST_CASE(the_corpus_is_run_by_check_too) {
  const Outcome first = check_fault(faults::rare_add(3, kOneRow), "--save corpus");
  const Outcome again = check_fault(faults::rare_add(3, kOneRow), "--corpus corpus");
  const auto saved = std::ranges::distance(std::filesystem::directory_iterator(folder / "corpus"));
  BOOST_TEST(saved > 0);
  BOOST_TEST(again.result("value")["failed_cases"] ==
             first.result("value")["failed_cases"].get<int>() + saved);
}

BOOST_AUTO_TEST_CASE(an_interrupted_check_keeps_its_findings_and_never_passes) {
  const Outcome clean = check_fault(faults::rare_add(5, kOneRow), "--jobs 1");
  BOOST_TEST(clean.exit_code == 3);
  BOOST_TEST(clean.report["interrupted"] == true);
  BOOST_TEST(has(clean.errors, "interrupted"));

  const Outcome wrong = check_fault(faults::gelu(18), "--jobs 1");
  BOOST_TEST(wrong.exit_code == 1);
  BOOST_TEST(wrong.result("status")["cases"] < 50);
  BOOST_TEST(exists(folder / wrong.result("value")["failure"]["case_file"].get<std::string>()));
}

BOOST_AUTO_TEST_CASE(a_killed_worker_loses_no_finding_and_makes_none) {
  const Outcome killed = check_fault(faults::rare_add(6, kOneRow));
  BOOST_REQUIRE(exists(folder / "killed"));
  BOOST_TEST(killed.checks("failed") == std::set<std::string>{"value"});
  BOOST_TEST(killed.report == check_fault(faults::rare_add(6, kOneRow)).report);
}

BOOST_AUTO_TEST_CASE(coverage_names_the_kernels_that_ran_and_those_that_did_not) {
  const Outcome outcome = check_fault(
      "op = 'add'\nsymbol = 'dispatching_add'\n"
      "args = ['a', 'b', 'y', 'i64:rows * cols', 'stream']\n" +
      kOneRow);
  const nlohmann::json coverage = outcome.report["coverage"].at(0);
  BOOST_TEST(coverage["cases"] == outcome.result("status")["cases"]);
  BOOST_TEST(coverage["most_elements"] == 40);
  const nlohmann::json& ran = coverage["kernels"].at(0);
  const nlohmann::json& variant = coverage["kernels"].at(1);
  BOOST_TEST(ran["name"] == "sum_kernel<1>");
  BOOST_TEST((ran["cases"] > 0 && ran["reached"] > 0 && ran["reached"] <= ran["instructions"]));
  BOOST_TEST(variant["name"] == "sum_kernel<4>");
  BOOST_TEST((variant["cases"] == 0 && variant["reached"] == 0 && variant["instructions"] > 0));
  BOOST_TEST(has(coverage["idle_kernels"].dump(), "\"idle_kernel\""));
  BOOST_TEST(has(outcome.out, "1 of 2"));
}

BOOST_AUTO_TEST_SUITE_END()
