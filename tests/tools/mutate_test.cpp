// `kassay mutate`, on a kernel whose every mutant is known.
#include <boost/test/unit_test.hpp>

#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

namespace {

// y = a + b. Each line from 9 on has one instruction that can be mutated.
const std::string kAdd = R"(.version 6.0
.target sm_50
.address_size 64
.visible .entry add(.param .u64 a, .param .u64 b, .param .u64 y, .param .u32 n) {
  .reg .u32 i, count, spare; .reg .u64 p; .reg .f32 u, v; .reg .pred past, rare;
  mov.u32 i, %tid.x; ld.param.u32 count, [n];
  ld.param.u64 p, [a]; mad.wide.u32 p, i, 4, p;

  setp.ge.u32 past, i, count; @past ret;
  ld.global.f32 u, [p]; ld.param.u64 p, [b]; mad.wide.u32 p, i, 4, p; ld.global.f32 v, [p];
  add.rn.f32 u, u, v;
  add.u32 spare, i, 1;
  setp.eq.u32 rare, count, 1000; @rare add.u32 i, i, 0;
  ld.param.u64 p, [y]; mad.wide.u32 p, i, 4, p;
  st.global.f32 [p], u;
  ret;
}
)";

struct Mutating : Sandbox {
  [[nodiscard]] Outcome mutate(const std::string& ptx, const std::string& options = "",
                               const std::string& more = "") const {
    write("add.ptx", ptx);
    write("add.toml",
          "ptx = 'add.ptx'\n[[kernel]]\nop = 'add'\nsymbol = 'add'\n"
          "args = ['a', 'b', 'y', 'u32:cols']\ngrid = 1\nblock = 64\n"
          "fixed = { rows = 1, b_shape = 'full' }\nwhere = 'cols < 64'\n" +
              more);
    return reported("mutate --bind add.toml " + options);
  }

  static std::string with(const std::string& from, const std::string& to) {
    return std::string(kAdd).replace(kAdd.find(from), from.size(), to);
  }

  static nlohmann::json mutant(const Outcome& outcome, const std::string& change) {
    for (const auto& entry : outcome.report.at("mutation").at("mutants")) {
      if (has(entry.at("change"), change)) return entry;
    }
    throw std::out_of_range("no mutant has " + change);
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(mutate_command, Mutating)

BOOST_AUTO_TEST_CASE(each_mutant_gets_its_status) {
  const Outcome outcome = mutate(kAdd);
  BOOST_REQUIRE_MESSAGE(outcome.exit_code == 0, outcome.errors);
  BOOST_TEST(outcome.report["mutation"]["population"] == 8);
  BOOST_TEST(outcome.report["mutation"]["counts"]["all"]["caught"] == 6);
  BOOST_TEST(mutant(outcome, "setp.gt")["caught_by"]["check"] == "memory");
  BOOST_TEST(mutant(outcome, "11 bits")["caught_by"]["check"] == "value");
  BOOST_TEST(mutant(outcome, "line 12")["fate"] == "no_effect");
  BOOST_TEST(mutant(outcome, "line 13")["fate"] == "unreached");
  BOOST_TEST(has(outcome.out, "add: add.u32 -> sub.u32, PTX line 13"));
  BOOST_TEST(!has(outcome.out, "PTX line 12"));
}

BOOST_AUTO_TEST_CASE(a_mutant_within_budget_survives_and_allclose_misses_a_subtle_one) {
  const Outcome coarse = mutate(kAdd, "", "compute = 'tf32'");
  BOOST_TEST(mutant(coarse, "11 bits")["fate"] == "survived");

  // A small part is taken off the sum and put back. Losing it moves the sum by too little for
  // allclose.
  const Outcome outcome = mutate(with("add.u32 spare, i, 1;",
                                      "mul.rn.f32 v, u, 0f38000000; sub.rn.f32 u, u, v;\n"
                                      "add.rn.f32 u, u, v;"),
                                 "",
                                 "math = 'fast'\nexpect = [{ check = 'value', "
                                 "reason = 'inf - inf', values = ['special'] }]");
  BOOST_TEST(mutant(outcome, "its first term, PTX line 11")["allclose"] == true);
  const nlohmann::json subtle = mutant(outcome, "its first term, PTX line 13");
  BOOST_TEST((subtle["fate"] == "caught" && subtle["allclose"] == false));
}

BOOST_AUTO_TEST_CASE(a_failure_that_the_kernel_has_anyway_catches_nothing) {
  const Outcome outcome = mutate(with("add.rn.f32 u, u, v;", "add.rn.f32 u, u, 0f7F800000;"), "",
                                 "expect = [{ check = 'value', reason = 'it adds infinity' }]");
  BOOST_TEST(mutant(outcome, "sub.rn.f32")["fate"] == "survived");
  BOOST_TEST(mutant(outcome, "setp.gt")["fate"] == "caught");
}

BOOST_AUTO_TEST_CASE(the_longer_run_exposes_what_only_rare_sizes_reach) {
  std::string branches;
  for (int size = 18; size <= 30; ++size) {
    branches += fmt::format(
        "setp.eq.u32 rare, count, {}; @rare add.u32 i, i, 64; "
        "@rare xor.b32 i, i, 64;\n",
        size);
  }
  const Outcome outcome = mutate(with("add.u32 spare, i, 1;", branches), "--longer");
  const nlohmann::json counts = outcome.report["mutation"]["counts"]["operator"];
  BOOST_TEST(counts["exposed"] >= 3);
  BOOST_TEST(counts["exposed"] < counts["unreached"]);
}

BOOST_AUTO_TEST_CASE(only_the_kinds_that_are_named_are_drawn) {
  const nlohmann::json mutation = mutate(kAdd, "--kind bound --kind store").report["mutation"];
  BOOST_TEST(mutation["population"] == 2);
  BOOST_TEST(mutation["counts"]["bound"]["caught"] == 1);
  BOOST_TEST(mutation["counts"]["store"]["caught"] == 1);
  expect_refusal(kassay("mutate gelu --kind fence"), "barrier");
}

BOOST_AUTO_TEST_CASE(a_kernel_that_only_dry_runs_find_gets_their_cases) {
  constexpr int kVectorInstance = 12;
  bind_fault(faults::table("silu", "sized_silu", "'x', 'y', 'i64:rows', 'i64:cols', 'i64:13330'",
                           kVectorInstance, "fixed = { rows = 1 }"));
  const nlohmann::json mutation =
      reported("mutate --bind binding.toml --kind store").report.at("mutation");
  BOOST_TEST(std::ranges::any_of(mutation["mutants"], [](const nlohmann::json& entry) {
    return has(entry["kernel"], "paired_silu_kernel") && entry["fate"] == "caught";
  }));
}

BOOST_AUTO_TEST_CASE(the_sample_follows_the_seed_and_not_the_jobs) {
  const auto sample = [&](const std::string& options) {
    return reported("mutate sum_squares --dtype bf16 --sample 6 " + options).report.at("mutation");
  };
  const nlohmann::json first = sample("--jobs 1");
  BOOST_TEST(first["mutants"].size() == 6);
  BOOST_TEST(first == sample("--jobs 2"));
  BOOST_TEST(first["mutants"][0]["change"] != sample("--seed 1")["mutants"][0]["change"]);
}

BOOST_AUTO_TEST_CASE(an_interrupt_keeps_the_statuses_so_far) {
  // The launcher sends the interrupt at a call that no dry run of the suite comes to.
  bind_fault(faults::rare_add(7, "fixed = { rows = 1, b_shape = 'full' }\nwhere = 'cols <= 40'"));
  const Outcome outcome = reported("mutate --bind binding.toml --jobs 1");
  BOOST_TEST(outcome.exit_code == 3);
  BOOST_TEST(outcome.report["interrupted"] == true);
  const nlohmann::json all = outcome.report["mutation"]["counts"]["all"];
  BOOST_TEST((all["caught"] > 0 && all["undecided"] > 0));
}

BOOST_AUTO_TEST_CASE(what_cannot_be_mutated_is_refused) {
  expect_refusal(kassay("mutate gelu --device gpu"), "emulator");
  expect_refusal(kassay("mutate gelu --candidate cpu"), "no PTX");
  expect_refusal(kassay("mutate gelu --sample 0"), "--sample");
  bind_fault(faults::gelu(13, "fixed = { rows = 1 }"));
  expect_refusal(kassay("mutate --bind binding.toml"), "the suite already fails in status");
}

BOOST_AUTO_TEST_SUITE_END()
