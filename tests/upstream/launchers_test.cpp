// Other people's launchers, judged through binding files alone.
#include <boost/test/unit_test.hpp>
#include <sstream>

#include "compare/candidate/binding.hpp"
#include "tests/tools/command.hpp"

namespace {

std::vector<std::filesystem::path> binding_files() {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(BINDINGS_DIR)) {
    if (entry.path().extension() == ".toml")
      files.push_back(UPSTREAM_BUILD_DIR / entry.path().filename());
  }
  return files;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(upstream_launchers, Sandbox)

// A known defect that no longer shows is a finding too.
BOOST_AUTO_TEST_CASE(everything_but_the_known_defects_passes) {
  for (const std::filesystem::path& file : binding_files()) {
    const Outcome outcome = reported("check --require value --bind '" + file.string() + "'");
    BOOST_TEST(outcome.exit_code == 0, outcome.out << outcome.errors);
  }
}

BOOST_AUTO_TEST_CASE(all_are_bound_and_each_defect_has_its_case) {
  std::set<std::string> unbound;
  std::istringstream symbols(shell("nm -D -j --defined-only '" UPSTREAM_BUILD_DIR
                                   "'/lib*.so | grep -E '^(mkt|makepad_cuda)_'")
                                 .out);
  for (std::string symbol; symbols >> symbol;) unbound.insert(symbol);
  BOOST_TEST(unbound.size() == 57 + 8);

  for (const std::filesystem::path& file : binding_files()) {
    for (const kassay::Candidate& candidate : kassay::load_binding(file)) {
      unbound.erase(std::get<kassay::BoundCode>(candidate.code).symbol);
      for (const kassay::KnownFailure& known : candidate.expect)
        BOOST_TEST(!known.saved_case.empty(), candidate.origin << ": " << known.reason);
    }
  }
  BOOST_TEST(unbound == std::set<std::string>(), boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(undeclared_the_defects_are_findings) {
  std::filesystem::create_symlink(UPSTREAM_BUILD_DIR "/libtrain.so", folder / "libtrain.so");
  BOOST_REQUIRE(shell("grep -v ^expect '" BINDINGS_DIR "/reduce.toml' > bare.toml").exit_code == 0);

  const Outcome rows = reported("check row_dot --bind bare.toml");
  BOOST_TEST(rows.exit_code == 1);
  BOOST_TEST(rows.checks("failed") == std::set<std::string>{"status"});
  BOOST_TEST(
      rows.result("status")["failure"]["case"].get<std::string>().starts_with("rows=0 cols=1 "));

  const Outcome sum = reported("check sum_squares --bind bare.toml");
  BOOST_TEST(sum.exit_code == 1);
  BOOST_TEST(sum.checks("failed") == std::set<std::string>{"repeatable"});
}

BOOST_AUTO_TEST_SUITE_END()
