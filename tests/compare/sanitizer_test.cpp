// Reading compute-sanitizer's output.
#include <boost/test/unit_test.hpp>

#include "compare/workers/sanitizer.hpp"

using namespace kassay;

namespace {

Outcome read(const std::string& log) {
  return read_sanitizer_log(kSanitizerTools[2], "========= COMPUTE-SANITIZER\n" + log);
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_sanitizer_finding_keeps_its_words_and_source_line) {
  const Outcome outcome =
      read(R"(========= Error: Race reported between Read access at sum(float)+0x1580 in sums.cu:22
=========     and Write access at sum(float)+0x2580 in sums.cu:20 [72 hazards]
=========
kassay ran every listed case
========= RACECHECK SUMMARY: 1 hazard displayed (3 errors, 0 warnings)
)");
  BOOST_TEST((outcome.kind == Outcome::Kind::failed));
  BOOST_TEST(outcome.message.ends_with(
      "in sums.cu:22, and Write access at sum(float)+0x2580 in sums.cu:20 [72 hazards]"));
  BOOST_TEST(outcome.source == "sums.cu:22");
}

BOOST_AUTO_TEST_CASE(only_a_sanitizer_that_saw_every_case_gives_a_pass) {
  const std::string summary = "========= ERROR SUMMARY: 0 errors\n";
  BOOST_TEST((read("kassay ran every listed case\n" + summary).kind == Outcome::Kind::passed));
  BOOST_TEST((read(summary).kind == Outcome::Kind::unsupported));
  BOOST_TEST((read("").kind == Outcome::Kind::unsupported));

  const Outcome refused =
      read("========= Error: Device not supported\n========= ERROR SUMMARY: 1 error\n");
  BOOST_TEST((refused.kind == Outcome::Kind::unsupported));
  BOOST_TEST(refused.message.ends_with("Device not supported"));
}

BOOST_AUTO_TEST_CASE(a_sanitizer_that_stops_early_names_the_case) {
  const Outcome outcome = read(
      "kassay begins rows=1\nkassay begins rows=2\n"
      "========= Error: process didn't terminate successfully\n========= ERROR SUMMARY: 0 "
      "errors\n");
  BOOST_TEST((outcome.kind == Outcome::Kind::unsupported));
  BOOST_TEST(outcome.message.find("did not finish rows=2: ") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_sanitizer_that_lost_track_gives_no_verdict) {
  const std::string overflow =
      "========= Warning: Detected overflow of tracked cuda::barrier structures.\n=========\n";
  const std::string dropped = "========= Warning: Error buffer overflow has been detected.\n";
  const std::string finding =
      "========= Barrier error detected. Missing init.\n=========     at sum() in sums.cu:7\n";
  for (const std::string& log : {overflow, dropped, overflow + finding}) {
    const Outcome outcome =
        read(log + "kassay ran every listed case\n========= ERROR SUMMARY: 0 errors\n");
    BOOST_TEST((outcome.kind == Outcome::Kind::unsupported));
    BOOST_TEST(outcome.message.find("overflow") != std::string::npos);
  }
}
