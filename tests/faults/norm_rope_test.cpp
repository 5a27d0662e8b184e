// Faults of the norm and rope families, and the claim `equivalent`.
#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

std::string rope(int fault, const std::string& more = "") {
  return faults::table("rope", "rope",
                       "'x', 'y', 'i64:rows', 'i64:heads', 'i64:head_size', 'i64:seg', 'i64:start'",
                       fault, more);
}

std::string decode_step(int fault, const std::string& more = "") {
  return faults::table("qk_norm_rope_cache", "decode_step",
                       "'qkv', 'cos', 'sin', 'position', 'q', 'k_cache', 'v_cache', 'i64:heads', "
                       "'i64:kv_heads', 'i64:head_size', 'i64:min(capacity, table_rows)'",
                       fault, more);
}

std::string statistics(int fault) {
  return faults::table("batch_norm_stats", "batch_statistics",
                       "'x', 'mean', 'variance', 'i64:batch', 'i64:channels', 'i64:pixels'", fault,
                       "");
}

std::string in_bf16(const char* op, const std::string& operands, int fault,
                    const std::string& more) {
  return faults::table(op, "fused_norm", (operands + ", 'i64:rows', 'i64:cols'").c_str(), fault,
                       "dtypes = ['bf16']\n" + more);
}

std::string fused(int fault, const std::string& claims = "claims = ['equivalent']") {
  return in_bf16("add_rms_norm", "'x', 'update?', 'residual', 'y'", fault, claims);
}

std::string add_partner(const std::string& more = "") {
  return "[[kernel]]\n" + in_bf16("add", "'a', 'b', 'y', 'null'", 0, more);
}

std::string norm_partner(const std::string& more = "") {
  return "[[kernel]]\n" + in_bf16("rms_norm", "'x', 'null', 'null', 'y'", 0, more);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(norm_and_rope_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  caught(rope(0, kEveryClaim), {});
  caught(decode_step(0, "claims = ['repeatable', 'layout_invariant', 'graph_safe']"), {});
  caught(statistics(0), {});
}

BOOST_AUTO_TEST_CASE(position_in_16_bits) { caught(rope(1), {"value"}); }
BOOST_AUTO_TEST_CASE(position_off_by_one_at_a_million) { caught(rope(2), {"value"}); }
BOOST_AUTO_TEST_CASE(a_table_is_long_though_its_length_is_not_passed) {
  const auto with_bits = [](int bits) {
    return faults::table(
        "rope", "lookup",
        "'x', 'cos', 'sin', 'positions', 'y', 'i64:rows', 'i64:heads', 'i64:head_size', 'i64:seg'",
        bits, "");
  };
  caught(with_bits(31), {});
  caught(with_bits(16), {"value"});
}
BOOST_AUTO_TEST_CASE(interleaved_pairs) { caught(rope(3), {"value"}); }

// Its own stream is a second fault.
BOOST_AUTO_TEST_CASE(position_kept_on_the_host) {
  caught(decode_step(1, "claims = ['graph_safe']"), {"graph_safe", "stream"});
}

BOOST_AUTO_TEST_CASE(unchecked_position_is_a_fault_unless_assumed) {
  caught(decode_step(2), {"memory"}, false);
  caught(decode_step(2, "assume = ['valid_position']\nwhere = 'capacity > 0 && table_rows > 0'"),
         {});
}

BOOST_AUTO_TEST_CASE(variance_from_squares) { caught(statistics(1), {"value"}); }
BOOST_AUTO_TEST_CASE(unbiased_variance) { caught(statistics(2), {"value"}); }

BOOST_AUTO_TEST_CASE(a_fusion_that_skips_a_rounding_fails_only_its_claim) {
  const std::string partners = add_partner() + norm_partner();
  const Outcome sound = check_fault(fused(0) + partners, "add_rms_norm");
  BOOST_TEST(sound.exit_code == 0);
  BOOST_TEST(sound.result("equivalent")["status"] == "passed");

  const Outcome faulty = check_fault(fused(1) + partners, "add_rms_norm");
  BOOST_TEST(faulty.exit_code == 1);
  BOOST_TEST(faulty.checks("failed") == Checks{"equivalent"});
  BOOST_TEST(has(faulty.out, "through fused_norm's add, fused_norm's rms_norm"));
}

BOOST_AUTO_TEST_CASE(equivalent_is_refused_without_partners) {
  expect_refusal(check_fault(fused(0) + add_partner()), "this file binds no kernel to rms_norm");
}

BOOST_AUTO_TEST_CASE(a_step_goes_to_the_first_partner_that_takes_it) {
  const std::string unwilling = add_partner() + norm_partner("fixed = { eps = 0.5 }");
  const Outcome alone = check_fault(fused(1) + unwilling, "add_rms_norm --require equivalent");
  BOOST_TEST(alone.exit_code == 3);
  BOOST_TEST(has(alone.result("equivalent")["reason"], "it fixes eps at 0.5"));

  const Outcome both = check_fault(fused(1) + unwilling + norm_partner(), "add_rms_norm");
  BOOST_TEST(both.checks("failed") == Checks{"equivalent"});
}

BOOST_AUTO_TEST_CASE(one_table_without_the_other_is_refused) {
  expect_refusal(check_fault("op = 'rope'\nsymbol = 'rope'\nargs = ['x', 'cos', 'y']"),
                 "cos and sin come together");
}

BOOST_AUTO_TEST_SUITE_END()
