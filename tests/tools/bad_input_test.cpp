// Input that would leave part of a request unjudged is refused, with its cause.
#include <boost/test/unit_test.hpp>

#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

namespace {

const std::string kOneRow = "fixed = { rows = 1 }\nwhere = 'cols <= 300'\n";
const std::string kFuzz =
    "fuzz --device emulator --bind binding.toml --cases 20 --resume state.json";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(bad_input, Sandbox)

BOOST_AUTO_TEST_CASE(a_selection_that_leaves_something_out) {
  write("empty.toml", "library = 'x.so'\nkernel = []\n");
  expect_refusal(kassay("check --bind empty.toml"), "has no [[kernel]] table");
  expect_refusal(check_fault(faults::neg(0), "--dtype f32,f16"), "no selected kernel takes f16");
  expect_refusal(kassay("check neg fft --dtype f16"), "fft was asked for, and takes no f16");
  expect_refusal(check_fault(faults::neg(0), "--sanitize"), "--sanitize needs a GPU");
}

BOOST_AUTO_TEST_CASE(keys_that_cannot_mean_what_they_say) {
  for (const auto& [key, cause] : std::vector<std::pair<std::string, std::string>>{
           {"where = '4 < cols < 8'", "comparisons do not chain"},
           {"where = 'rows > 1 and cols > 1'", "join conditions with &&"},
           {"where = 'rows == cols == 4'", "comparisons do not chain"},
           {"chain = -5", "chain: counts additions"},
           {"chain = '-cols'", "chain: counts additions"},
           {"expect = [{ check = 'gradient', reason = 'r' }]", "gradient is not checked"},
           {"expect = [{ check = 'value', reason = 'r', values = ['masked'] }]",
            "none of its `values`"},
           {"expect = [{ check = 'value', reason = 'r', where = 'dtype == f16' }]",
            "no case of the kernel has"},
           {kOneRow + "expect = [{ check = 'value', reason = 'r', where = 'rows == 2' }]",
            "can never apply"},
           {kOneRow + "expect = [{ check = 'value', reason = 'r', where = 'cols > 300' }]",
            "can never apply"}})
    expect_refusal(check_fault(faults::neg(0, key)), cause);
  for (const char* key : {"where = '(4 < cols) == (rows < 8) && rows * cols < 99'",
                          "chain = 'cols - 1'\nwhere = 'rows * cols < 99'",
                          "fixed = { rows = 1 }\nexpect = [{ check = 'value', reason = 'r', where "
                          "= 'cols % 100000 == 77777' }]"})
    BOOST_TEST(check_fault(faults::neg(0, key)).exit_code == 0, key);
}

BOOST_AUTO_TEST_CASE(a_key_with_very_many_dots) {
  std::string key = "a";
  for (int part = 0; part < 50'000; ++part) key += part % 2 == 0 ? ".a" : " . '#'";
  expect_refusal(check_fault(key + " = 1"), "binding.toml:3: a dotted key may have 16 parts");
  const std::string dots(99, '.');
  BOOST_TEST(check_fault(faults::neg(0, kOneRow + "# " + dots + "\nname = \"\\\"" + dots + "\""))
                 .exit_code == 0);
}

BOOST_AUTO_TEST_CASE(a_campaign_whose_code_has_changed) {
  std::filesystem::copy(FAULTS_LIBRARY, folder / "lib.so");
  const auto bind = [&](const std::string& kernel) {
    write("binding.toml", "library = 'lib.so'\n[[kernel]]\n" + kernel);
  };
  bind(faults::neg(0, kOneRow));
  BOOST_REQUIRE(kassay(kFuzz).exit_code == 0);
  const std::string state = text("state.json");
  bind("# a comment\r\n" + faults::neg(0, kOneRow));
  BOOST_TEST(kassay(kFuzz).exit_code == 0);
  bind(faults::neg(2, kOneRow));
  expect_refusal(kassay(kFuzz), "library or binding has changed");
  bind(faults::neg(0, kOneRow + "name = 'other'"));
  expect_refusal(kassay(kFuzz), "which this run does not select");
  bind(faults::neg(0, kOneRow));
  BOOST_REQUIRE(shell("echo >> lib.so").exit_code == 0);
  expect_refusal(kassay(kFuzz + " --json state.json"), "library or binding has changed");
  BOOST_TEST(text("state.json") == state);

  nlohmann::json released = nlohmann::json::parse(state);
  released["coverage"][0].erase("fingerprint");
  write("state.json", released.dump());
  const Outcome resumed = kassay(kFuzz);
  BOOST_TEST((resumed.exit_code == 0 && has(resumed.out, "has no fingerprint")));
}

BOOST_AUTO_TEST_CASE(mutants_of_a_kernel_that_already_fails) {
  bind_fault(faults::gelu(1, kOneRow));
  expect_refusal(kassay("mutate --bind binding.toml"), "the suite already fails in value: gelu");
}

BOOST_AUTO_TEST_CASE(relocatable_device_code) {
  write("binding.toml", "library = '" RELOCATABLE_LIBRARY
                        "'\n[[kernel]]\nop = 'gelu'\n"
                        "symbol = 'my_gelu'\nargs = ['x', 'y', 'i64:rows * cols', 'stream']\n");
  expect_refusal(kassay("check --device emulator --bind binding.toml"), "built with -rdc");
}

BOOST_AUTO_TEST_CASE(output_that_cannot_be_written) {
  bind_fault(faults::neg(0, kOneRow));
  const std::string check = "check --device emulator --bind binding.toml";
  expect_refusal(kassay(check + " --json report.json >/dev/full"), "cannot write");
  expect_refusal(kassay(check + " --json /dev/full"), "No space left");
  for (const char* command :
       {"list", "describe neg", "report report.json --markdown -", "diff report.json report.json"})
    expect_refusal(kassay(command + std::string(" >/dev/full")), "cannot write");
}

BOOST_AUTO_TEST_SUITE_END()
