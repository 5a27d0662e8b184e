// The references of the cell family, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_SUITE(cell)

const Scope kOneUnit{{"batch", Size{1}}, {"hidden", Size{1}}};

BOOST_AUTO_TEST_CASE(lstm_gates_are_input_forget_cell_output) {
  expect("lstm_cell", kOneUnit,
         {{"input_gates", {1, 0, 0, 0}},
          {"hidden_gates", {0, 2, 0, 0}},
          {"input_bias", {0, 0, -1, 0}},
          {"hidden_bias", {0, 0, 0, 0.5}},
          {"cx", {3}}},
         {{"gates", {0.73105857863, 0.880797077978, -0.761594155956, 0.622459331202}},
          {"cy", {2.08562129279}},
          {"hy", {0.603538420495}}});
  // Two units: each gate is a block of columns.
  expect("lstm_cell", {{"batch", Size{1}}, {"hidden", Size{2}}},
         {{"input_gates", {100, 0, -100, 0, 100, 0, 0, 0}}, {"cx", {5, 6}}}, {{"cy", {1, 3}}});
  expect("lstm_cell_backward", kOneUnit,
         {{"gates", {0.5, 0.25, 0.5, 0.75}}, {"cx", {-1}}, {"cy", {0}}, {"dhy", {4}}, {"dcy", {5}}},
         {{"dinput_gates", {1, -1.5, 3, 0}}, {"dcx", {2}}});
}

BOOST_AUTO_TEST_CASE(the_reset_gate_scales_the_hidden_bias_too) {
  expect(
      "gru_cell", kOneUnit,
      {{"input_gates", {1, 0, 0}},
       {"hidden_gates", {0, -1, 0.5}},
       {"input_bias", {0, 0, 0.25}},
       {"hidden_bias", {0, 0, 1.5}},
       {"hx", {3}}},
      {{"gates", {0.73105857863, 0.26894142137, 0.936906785714, 3, 2}}, {"hy", {1.49175800718}}});
  expect("gru_cell_backward", kOneUnit, {{"gates", {0.5, 0.25, 0.5, 2.5, 4}}, {"dhy", {16}}},
         {{"dinput_gates", {9, 6, 9}}, {"dhidden_gates", {9, 6, 4.5}}, {"dhx", {4}}});
}

BOOST_AUTO_TEST_SUITE_END()
