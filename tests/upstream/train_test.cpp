// Other people's launchers, judged through a binding file alone.
#include <boost/test/unit_test.hpp>
#include <fstream>

#include "tests/tools/command.hpp"

BOOST_FIXTURE_TEST_SUITE(upstream_train, Sandbox)

BOOST_AUTO_TEST_CASE(everything_but_its_known_defects_passes) {
  const Outcome outcome = reported("check --bind '" UPSTREAM_BUILD_DIR "/train.toml'");
  BOOST_REQUIRE_MESSAGE(outcome.exit_code == 0, outcome.out << outcome.errors);
  std::set<std::string> valued;
  std::set<std::string> defects;
  for (const auto& result : outcome.report["results"]) {
    const std::string candidate = result["candidate"];
    if (result["check"] == "value" && result["status"] == "passed") valued.insert(candidate);
    if (result["status"] == "expected")
      defects.insert(candidate + " " + result["check"].get<std::string>());
  }
  BOOST_TEST(valued.size() == 12);
  BOOST_TEST(defects ==
             std::set<std::string>({"mkt_col_dot_acc status", "mkt_dwconv_bwd_w status",
                                    "mkt_layer_norm status", "mkt_softmax_bwd_rows status",
                                    "mkt_softmax_rows status", "mkt_sumsq repeatable"}));
}

BOOST_AUTO_TEST_CASE(undeclared_its_defects_are_findings) {
  std::ifstream original(UPSTREAM_BUILD_DIR "/train.toml");
  std::string binding;
  for (std::string line; std::getline(original, line);) {
    if (!line.starts_with("expect")) binding += line + "\n";
  }
  write("train.toml", binding);
  std::filesystem::create_symlink(UPSTREAM_BUILD_DIR "/libtrain.so", folder / "libtrain.so");

  const Outcome norm = reported("check layer_norm --bind train.toml");
  BOOST_TEST(norm.exit_code == 1);
  BOOST_TEST(norm.checks("failed") == std::set<std::string>{"status"});
  BOOST_TEST(
      norm.result("status")["failure"]["case"].get<std::string>().starts_with("rows=0 cols=1 "));

  const Outcome sum = reported("check sum_squares --bind train.toml");
  BOOST_TEST(sum.exit_code == 1);
  BOOST_TEST(sum.checks("failed") == std::set<std::string>{"repeatable"});
}

BOOST_AUTO_TEST_SUITE_END()
