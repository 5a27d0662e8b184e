#include "tests/faults/bindings.hpp"
#include "tests/faults/fixture.hpp"

namespace {

using faults::table;

// A thread walks a whole row or sum, so the sizes are kept down.
std::string quantize(int fault) {
  return table("quantize", "quantize_rows",
               "'x', 'q', 'scale', 'i64:rows', 'i64:cols', 'i32:fixed_scale'", fault,
               "where = 'cols <= 600'");
}

std::string scaled(int fault, const std::string& format) {
  return table("scaled_matmul", "block_scaled",
               "'a', 'b', 'a_scale', 'b_scale', 'y', 'i64:m', 'i64:n', 'i64:k', 'i32:format'",
               fault,
               "dtypes = ['f16']\nfixed = { a_scaling = 'per_group', b_scaling = 'per_block' }\n"
               "where = 'm <= 16 && n <= 300 && k <= 700'\nas = { a = '" +
                   format + "' }");
}

std::string gptq(int fault) {
  return table("matmul_int4", "gptq", "'a', 'b', 'scales', 'zeros', 'y', 'i64:m', 'i64:n', 'i64:k'",
               fault, "dtypes = ['f16']\nwhere = 'm <= 16 && n <= 300 && k <= 700'");
}

std::string paged(int fault, const std::string& more = "") {
  return table("paged_attention", "paged",
               "'q', 'k_cache', 'v_cache', 'block_table', 'lengths', 'y', "
               "'i64[]:batch, queries, kv_heads, group, page_size, max_pages, pages, window', "
               "'i64:batch * queries * heads', 'f32:scale'",
               fault, "dtypes = ['f16']\nfixed = { head_size = 8 }\n" + more);
}

std::string route(int fault) {
  return table("moe_route", "route",
               "'logits', 'weights', 'indices', 'workspace', 'i64:rows', 'i32:experts', 'i32:k'",
               fault, "workspace = '4 * rows * experts'\nwhere = 'experts <= 200'");
}

std::string nucleus(int fault, bool seeded) {
  const std::string arguments = fmt::format("'x', 'top_p', '{}', 'token', 'i64:rows', 'i32:cols'",
                                            seeded ? "null" : "uniform");
  return table("sample", "nucleus", arguments.c_str(), fault,
               "fixed = { from_probs = true }\nwhere = 'cols <= 40'");
}

std::string scan(int fault) {
  return table("cumsum", "scan", "'x', 'y', 'i64:rows', 'i64:cols'", fault,
               "where = 'cols <= 21000'");
}

std::string argmax(int fault) {
  return table("argmax", "last_argmax", "'x', 'index', 'i64:rows', 'i32:cols'", fault, "");
}

std::string draw(int fault) {
  return table("sample", "draw", "'x', 'token', 'i64:rows', 'i32:cols', 'i64:seed'", fault,
               "fixed = { from_probs = true }\nwhere = 'cols <= 33000'");
}

std::string combine(int fault, const std::string& more = "") {
  return table("moe_combine", "combine", "'x', 'places', 'y', 'i64:rows', 'i64:cols', 'i32:k'",
               fault, more);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(inference_faults, Faults)

BOOST_AUTO_TEST_CASE(sound_twins_pass) {
  for (const std::string& twin :
       {quantize(0), scaled(0, "e4m3"), scaled(0, "i8"), gptq(0), paged(0), route(0),
        nucleus(0, false), nucleus(0, true), draw(0), combine(0), scan(0), argmax(0)})
    caught(twin, {});
}
BOOST_AUTO_TEST_CASE(fp8_ties_away) { caught(quantize(1), {"value"}); }
BOOST_AUTO_TEST_CASE(fp8_overflows_to_nan) { caught(quantize(2), {"value"}); }
BOOST_AUTO_TEST_CASE(a_row_of_zeros_is_divided_by_zero) { caught(quantize(3), {"value"}); }
BOOST_AUTO_TEST_CASE(the_next_blocks_scale) { caught(scaled(1, "e4m3"), {"value"}); }
BOOST_AUTO_TEST_CASE(i8_of_the_next_row) { caught(scaled(2, "i8"), {"isolation"}); }
BOOST_AUTO_TEST_CASE(nibbles_swapped) { caught(gptq(1), {"value"}); }
BOOST_AUTO_TEST_CASE(zeros_without_their_offset) { caught(gptq(2), {"value"}); }
BOOST_AUTO_TEST_CASE(a_page_read_past_the_end) { caught(paged(1), {"value"}, false); }
BOOST_AUTO_TEST_CASE(zero_times_an_unused_slot) { caught(paged(2), {"isolation"}); }
BOOST_AUTO_TEST_CASE(a_window_off_by_one) { caught(paged(3), {"value"}); }
BOOST_AUTO_TEST_CASE(pages_taken_to_be_in_order) { caught(paged(4), {"value"}, false); }
BOOST_AUTO_TEST_CASE(the_contexts_windows_and_groups_of_real_models) {
  for (const int fault : {5, 6, 7}) caught(paged(fault), {"value"}, false);
}
BOOST_AUTO_TEST_CASE(a_maximum_that_starts_from_a_finite_number) {
  caught(paged(8), {"value"}, false);
  caught(argmax(3), {"value"});
}
BOOST_AUTO_TEST_CASE(arithmetic_in_f16_hides_neither_a_long_window_nor_a_finite_maximum) {
  const std::string keys = "compute = 'f16'\nmath = 'fast'\nwhere = 'max_pages <= 600'";
  caught(paged(0, keys), {});
  for (const int fault : {6, 8}) caught(paged(fault, keys), {"value"}, false);
}
BOOST_AUTO_TEST_CASE(a_choice_of_none_ends_the_sum) {
  caught(combine(1), {"value"});
  caught(combine(1, "assume = ['all_routed']"), {});
}
BOOST_AUTO_TEST_CASE(an_expert_chosen_twice) { caught(route(1), {"value"}); }
BOOST_AUTO_TEST_CASE(a_token_from_outside_the_nucleus) {
  for (const bool seeded : {false, true}) caught(nucleus(1, seeded), {"value"});
}
BOOST_AUTO_TEST_CASE(the_nucleus_is_not_renormalised) {
  for (const bool seeded : {false, true}) caught(nucleus(2, seeded), {"value"});
}
BOOST_AUTO_TEST_CASE(one_random_number_for_all_rows) { caught(nucleus(3, true), {"value"}); }
BOOST_AUTO_TEST_CASE(no_draw_from_a_vocabulary) { caught(draw(1), {"value"}); }
BOOST_AUTO_TEST_CASE(half_the_noise_in_a_vocabulary) { caught(draw(4), {"value"}); }
BOOST_AUTO_TEST_CASE(distant_rows_share_their_random_numbers) { caught(draw(2), {"value"}); }
BOOST_AUTO_TEST_CASE(wide_rows_ignore_the_seed) {
  const Outcome outcome = check_fault(draw(3));
  BOOST_TEST(outcome.exit_code == 1);
  BOOST_TEST(has(outcome.out, "every result is the same"), outcome.out);
  BOOST_TEST(!has(outcome.out, "would explain it"), outcome.out);
}
BOOST_AUTO_TEST_CASE(an_even_draw_from_the_nucleus) { caught(nucleus(4, true), {"value"}); }
BOOST_AUTO_TEST_CASE(a_bad_access_names_the_nan_that_led_to_it) {
  BOOST_TEST(
      has(check_fault(nucleus(5, false), "").out, "with NaN in the other rows, 4-byte load"));
}
BOOST_AUTO_TEST_CASE(cases_that_fixed_sizes_make_too_large_are_in_the_scope) {
  const auto with = [&](const std::string& where) {
    return check_fault(table("argmax", "last_argmax", "'x', 'index', 'i64:rows', 'i32:cols'", 0,
                             "fixed = { rows = 4096 }\nwhere = '" + where + "'"))
        .out;
  };
  for (const char* words : {"longest cases did not run", "room only for cols up to 3"}) {
    BOOST_TEST(has(with("cols < 4 || cols > 5000"), words));
    BOOST_TEST(!has(with("cols < 4"), words));
  }
}
BOOST_AUTO_TEST_CASE(a_scan_drops_a_carry) { caught(scan(1), {"value"}); }
BOOST_AUTO_TEST_CASE(no_index_for_a_row_of_minus_infinity) { caught(argmax(1), {"value"}); }
BOOST_AUTO_TEST_CASE(an_index_of_16_bits) { caught(argmax(2), {"value"}); }
BOOST_AUTO_TEST_CASE(keys_without_their_last_bits) { caught(argmax(4), {"value"}); }

BOOST_AUTO_TEST_SUITE_END()
