// The delta family's references, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

namespace {

Scope unit_sizes(const ByName<Size>& more) {
  Scope settings(more.begin(), more.end());
  for (const char* name : {"batch", "heads", "group", "key_size", "value_size"})
    settings.try_emplace(name, Size{1});
  settings["scale"] = 1.0;
  return settings;
}

const double kHalving = std::log(0.5);

}  // namespace

BOOST_AUTO_TEST_CASE(delta_gates_are_a_sigmoid_and_a_scaled_softplus) {
  expect("delta_gates", {{"rows", Size{1}}, {"heads", Size{2}}},
         {{"b", {0, std::log(3)}},
          {"a", {-1, 900}},
          {"a_log", {std::log(2), 0}},
          {"dt_bias", {1, 100}}},
         {{"beta", {0.5, 0.75}}, {"g", {-std::log(4), -1000}}});
}

BOOST_AUTO_TEST_CASE(the_state_decays_before_it_is_corrected) {
  // S goes from (8, 4) to (4, 2), then to (7, 2); the second step replaces its second row.
  for (const char* op : {"delta_rule", "delta_rule_chunked"}) {
    expect(op, unit_sizes({{"steps", 2}, {"key_size", 2}}),
           {{"q", {1, 1, 0, 2}},
            {"k", {1, 0, 0, 1}},
            {"v", {10, 5}},
            {"g", {kHalving, 0}},
            {"beta", {0.5, 1}},
            {"initial_state", {8, 4}}},
           {{"y", {9, 10}}, {"final_state", {7, 5}}});
  }
}

BOOST_AUTO_TEST_CASE(gradients_go_back_through_the_correction_and_the_decay) {
  // y = q S and S = exp(g) S0 (1 - beta k^2) + beta k v, so the loss is 7 S with S = 6.
  expect("delta_rule_chunked_backward", unit_sizes({{"steps", 1}}),
         {{"q", {3}},
          {"k", {0.5}},
          {"v", {10}},
          {"g", {kHalving}},
          {"beta", {0.5}},
          {"initial_state", {8}},
          {"dy", {2}},
          {"dfinal_state", {1}}},
         {{"dq", {12}},
          {"dk", {21}},
          {"dv", {1.75}},
          {"dg", {24.5}},
          {"dbeta", {28}},
          {"dinitial_state", {3.0625}}});
}

BOOST_AUTO_TEST_CASE(a_zero_key_stays_zero_under_the_norm) {
  expect("delta_rule_decode", unit_sizes({{"heads", 2}, {"key_size", 2}, {"l2norm", 1}}),
         {{"q", {0, 2, 3, 4}},
          {"k", {3, 4, 0, 0}},
          {"v", {5, 9}},
          {"g", {0, 0}},
          {"beta", {1, 1}},
          {"initial_state", {0, 0, 5, 10}}},
         {{"y", {4, 11}}, {"final_state", {3, 4, 5, 10}}});
}

BOOST_AUTO_TEST_CASE(neighbouring_value_heads_share_a_key) {
  expect("delta_rule", unit_sizes({{"steps", 1}, {"heads", 2}, {"group", 2}}),
         {{"q", {1, 10}},
          {"k", {1, 1}},
          {"v", {1, 2, 3, 4}},
          {"g", {0, 0, 0, 0}},
          {"beta", {1, 1, 1, 1}}},
         {{"y", {1, 2, 30, 40}}});
}

BOOST_AUTO_TEST_CASE(offsets_are_taken_in_order_and_in_range) {
  // Each step only halves the state.
  const auto halving = [](const Numbers& offsets, const Numbers& y, const Numbers& final_state) {
    expect("delta_rule", unit_sizes({{"batch", 3}, {"steps", 3}, {"ragged", 1}}),
           {{"q", {1, 1, 1}},
            {"k", {0, 0, 0}},
            {"v", {0, 0, 0}},
            {"g", {kHalving, kHalving, kHalving}},
            {"beta", {0, 0, 0}},
            {"initial_state", {4, 40, 400}},
            {"offsets", offsets}},
           {{"y", y}, {"final_state", final_state}});
  };
  halving({0, 0, 2, 3}, {20, 10, 200}, {4, 10, 200});
  halving({1, 2, 0, 9}, {0, 2, 200}, {2, 40, 200});
  halving({0, 1, 1, 1}, {2, 0, 0}, {2, 40, 400});
}
