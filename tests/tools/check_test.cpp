// `kassay check` and `replay`: reports, exit codes, and candidates that misbehave.
#include <boost/test/unit_test.hpp>

#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

namespace {

// Keeps these runs short; faults_test.cpp has the whole suite.
const std::string kSmall = "where = 'rows <= 9 && cols <= 9'\n";
// With one row, the library's hostile faults strike at seven columns only.
const std::string kOneRow = "fixed = { rows = 1 }\nwhere = 'cols <= 300'\n";

const char* const kHandWrittenAdd = R"(// y = a + b
.version 6.0
.target sm_50
.address_size 64
.visible .entry add(.param .u64 a, .param .u64 b, .param .u64 y, .param .u32 n) {
  .reg .u32 i, t, count; .reg .u64 at, p; .reg .f32 u, v; .reg .pred past;
  mov.u32 i, %ctaid.x; mov.u32 t, %tid.x; mad.lo.u32 i, i, 64, t;
  ld.param.u32 count, [n]; setp.ge.u32 past, i, count; @past ret;
  mul.wide.u32 at, i, 4;
  ld.param.u64 p, [a]; add.u64 p, p, at; ld.global.f32 u, [p];
  ld.param.u64 p, [b]; add.u64 p, p, at; ld.global.f32 v, [p];
  add.f32 u, u, v;
  ld.param.u64 p, [y]; add.u64 p, p, at; st.global.f32 [p], u;
  ret;
}
)";

struct PtxSandbox : Sandbox {
  [[nodiscard]] Outcome check_ptx(const std::string& ptx, const std::string& symbol = "add",
                                  const std::string& last = "'u32:rows * cols'") const {
    write("add.ptx", ptx);
    write("add.toml",
          "ptx = 'add.ptx'\n[[kernel]]\nop = 'add'\nsymbol = '" + symbol +
              "'\nargs = ['a', 'b', 'y', " + last +
              "]\ngrid = 'ceil_div(rows * cols, 64)'\nblock = [64, 1]\nclaims = ['graph_safe']\n" +
              kSmall);
    return reported("check --device emulator --bind add.toml");
  }

  static std::string edited(std::string text, const std::string& from, const std::string& to) {
    for (std::size_t at = text.find(from); at != std::string::npos;
         at = text.find(from, at + to.size()))
      text.replace(at, from.size(), to);
    return text;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(check_command, Sandbox)

BOOST_AUTO_TEST_CASE(reports_every_check_and_says_which_device_it_took) {
  const Outcome outcome = reported("check sum_squares --dtype bf16");
  BOOST_REQUIRE(outcome.exit_code == 0);
  const std::string device = outcome.report["environment"]["device"];
  BOOST_TEST(outcome.out.starts_with(device == "gpu" ? "Running on the GPU"
                                                     : "Running on the emulator (no GPU: "));
  BOOST_TEST(outcome.report["format"] == 1);
  BOOST_TEST(outcome.report["summary"]["failed"] == 0);
  const nlohmann::json value = outcome.result("value");
  BOOST_TEST(
      (value["op"] == "sum_squares" && value["candidate"] == "kassay" && value["dtype"] == "bf16"));
  BOOST_TEST(value["status"] == "passed");
  BOOST_TEST((value["budget_used"] > 0 && value["budget_used"] < 1));
  // The empty case ran, and is no evidence of a right value.
  BOOST_TEST(value["cases"] < outcome.result("status")["cases"]);
}

BOOST_AUTO_TEST_CASE(json_on_standard_output_stands_alone) {
  const Outcome outcome = kassay("check --candidate cpu --dtype f32 --json - 'sum_sq*'");
  BOOST_TEST(nlohmann::json::parse(outcome.out)["results"][0]["op"] == "sum_squares");
}

BOOST_AUTO_TEST_CASE(results_depend_on_the_seed_and_not_on_the_jobs) {
  const auto results = [&](const std::string& options) {
    return check_fault(faults::gelu(6, kSmall), options).report.at("results");
  };
  BOOST_TEST(results("--jobs 1") == results("--jobs 3"));
  BOOST_TEST(results("--seed 1") != results("--seed 2"));
}

BOOST_AUTO_TEST_CASE(a_failure_is_shrunk_saved_and_replayed_by_its_printed_command) {
  const Outcome outcome = check_fault(faults::gelu(8, kSmall + R"(name = "-it's $(odd)\u001b/ é")"),
                                      "--save 'my findings'");
  BOOST_REQUIRE(outcome.exit_code == 1);
  const nlohmann::json failure = outcome.result("memory").at("failure");
  BOOST_TEST(failure["case"] == "rows=1 cols=1, integers values");
  BOOST_TEST(has(failure["source"], "elementwise.cu:"));
  BOOST_TEST(std::filesystem::is_regular_file(folder / failure["case_file"].get<std::string>()));
  BOOST_TEST(!has(outcome.out, "\x1b"));

  const Outcome again = shell(failure["replay"]);
  BOOST_TEST(again.exit_code == 1);
  BOOST_TEST(has(again.out, failure["message"]));
  // Our own kernel gets the same case right.
  BOOST_TEST(kassay("replay --device emulator my*/*.safetensors").exit_code == 0);
}

BOOST_AUTO_TEST_CASE(a_saved_case_is_not_given_to_a_kernel_that_rules_it_out) {
  const std::string dead_row =
      check_fault(faults::softmax(1, kSmall)).result("value")["failure"]["case_file"];
  bind_fault(faults::softmax(1, "assume = ['live_rows']"));
  expect_refusal(kassay("replay --device emulator --bind binding.toml " + dead_row),
                 "it assumes live_rows");
  bind_fault(faults::softmax(1, "fixed = { cols = 100 }"));
  expect_refusal(kassay("replay --device emulator --bind binding.toml " + dead_row),
                 "it fixes cols at 100");
}

BOOST_AUTO_TEST_CASE(a_finding_survives_a_folder_that_cannot_be_written) {
  write("file", "");
  const Outcome outcome = check_fault(faults::gelu(1, kSmall), "--save file/below");
  BOOST_TEST(outcome.exit_code == 1);
  BOOST_TEST(has(outcome.out, "the case was not saved"));
}

BOOST_AUTO_TEST_CASE(a_crash_or_a_hang_costs_only_its_cases) {
  const int all = check_fault(faults::gelu(0, kOneRow)).result("status").at("cases");
  for (const auto& [fault, cause] :
       {std::pair(13, "crashed (Aborted)"), {14, "exit code 0"}, {16, "spins"}}) {
    const Outcome outcome = check_fault(faults::gelu(fault, kOneRow));
    const nlohmann::json status = outcome.result("status");
    BOOST_TEST(outcome.checks("failed") == std::set<std::string>{"status"});
    BOOST_TEST(has(status["failure"]["message"], cause), status["failure"]["message"]);
    BOOST_TEST(has(status["failure"]["case"], "cols=7"));
    BOOST_TEST((status["cases"] >= all && status["failed_cases"] < 10));
  }
  const Outcome hung = check_fault(faults::gelu(15, kOneRow), "--timeout 2");
  BOOST_TEST(has(hung.result("status")["failure"]["message"], "did not finish within 2 s"));
  BOOST_TEST(hung.result("value")["status"] == "passed");
}

BOOST_AUTO_TEST_CASE(a_case_that_the_harness_cannot_finish_is_not_run_and_the_rest_go_on) {
  // The worker that has lost its memory must be given another case.
  const Outcome outcome = check_fault(faults::gelu(17, kOneRow), "--jobs 1");
  expect_gap(outcome, "the CUDA runtime failed");
  const nlohmann::json value = outcome.result("value");
  BOOST_TEST(value["status"] == "not_run");
  BOOST_TEST(has(value["reason"], "the CUDA runtime failed"));
  BOOST_TEST(value["cases"] > 50);
}

BOOST_AUTO_TEST_CASE(known_failures_are_expected_only_where_they_say) {
  const auto expecting = [&](int fault, const std::string& narrowing) {
    return check_fault(faults::gelu(
        fault, kOneRow + "expect = [{ check = 'status', reason = 'seven', " + narrowing + " }]"));
  };
  const Outcome known = expecting(13, "where = 'cols == 7'");
  BOOST_TEST(known.exit_code == 0);
  BOOST_TEST((known.result("status")["status"] == "expected" &&
              known.result("status")["reason"] == "seven"));
  BOOST_TEST(expecting(13, "where = 'cols == 8'").exit_code == 1);
  BOOST_TEST(expecting(13, "values = ['subnormal']").exit_code == 1);

  const Outcome mended = expecting(0, "where = 'cols == 7'");
  BOOST_TEST(mended.exit_code == 1);
  BOOST_TEST(has(mended.out, "no longer shows"));
}

BOOST_AUTO_TEST_CASE(a_known_failure_runs_its_saved_case) {
  const Outcome first = check_fault(faults::gelu(1, kSmall));
  const std::string file = first.result("value")["failure"]["case_file"];
  const Outcome second = check_fault(faults::gelu(
      1, kSmall + "expect = [{ check = 'value', reason = 'zeros', case = '" + file + "' }]"));
  BOOST_TEST(second.exit_code == 0);
  BOOST_TEST(second.result("value")["cases"] == first.result("value")["cases"].get<int>() + 1);
}

BOOST_AUTO_TEST_CASE(what_did_not_run_is_no_pass) {
  const Outcome no_case = check_fault(faults::gelu(0, "where = 'rows < 0'"));
  BOOST_TEST(no_case.exit_code == 3);
  BOOST_TEST(no_case.checks("passed").empty());

  const Outcome unclaimed = check_fault(faults::gelu(0, kSmall), "--require repeatable");
  BOOST_TEST(unclaimed.exit_code == 3);
  BOOST_TEST(unclaimed.result("repeatable")["reason"] == "the candidate does not claim it");
  BOOST_TEST(check_fault(faults::gelu(0, kSmall), "--require gradient").exit_code == 3);
  BOOST_TEST(check_fault(faults::gelu(0, kSmall), "--require memory,race").exit_code == 0);
}

BOOST_FIXTURE_TEST_CASE(ptx_binds_as_people_save_it, PtxSandbox) {
  const Outcome clean = check_ptx(kHandWrittenAdd);
  BOOST_TEST(clean.exit_code == 0, clean.out << clean.errors);
  BOOST_TEST(check_ptx("\xEF\xBB\xBF" + edited(kHandWrittenAdd, "\n", "\r\n")).report ==
             clean.report);
  BOOST_TEST(
      check_ptx(edited(kHandWrittenAdd, "add.f32", "sub.f32")).checks("failed").contains("value"));
}

BOOST_FIXTURE_TEST_CASE(ptx_that_cannot_run_says_why, PtxSandbox) {
  expect_refusal(check_ptx(edited(kHandWrittenAdd, "u, u, v;", "u, u v;")), "add.ptx:12: ");
  expect_refusal(check_ptx(kHandWrittenAdd, "sum"), "has no .entry named 'sum'");
  expect_refusal(check_ptx(kHandWrittenAdd, "add", "'u64:rows * cols'"),
                 "parameter 4 of add has 4 bytes");
  expect_refusal(check_ptx(kHandWrittenAdd, "add", "'u32:rows', 'u32:cols'"),
                 "has 4 parameters, and args lists 5");

  const Outcome unsupported =
      check_ptx(edited(kHandWrittenAdd, "add.f32 u, u, v;", "tcgen05.wait::ld.sync.aligned;"));
  BOOST_TEST(unsupported.exit_code == 3);
  BOOST_TEST(unsupported.checks("passed").empty());
  BOOST_TEST(has(unsupported.result("value")["reason"], "tcgen05"));
}

BOOST_AUTO_TEST_SUITE_END()
