// An op of one's own: its shapes, and its forward in f64. The budget is estimated.
#pragma once

#include <cmath>
#include <kassay/op.hpp>

inline const kassay::oracle::Op swiglu{
    .name = "swiglu",
    .inputs = {{"gate", "rows, cols"}, {"up", "rows, cols"}},
    .outputs = {{"y", "rows, cols"}},
    .parameters = {{"beta", 1.0, {1.702}}},
    .independent = "rows",
    .forward =
        [](const kassay::oracle::Call& call) {
          const auto &gate = call["gate"], &up = call["up"], &y = call["y"];
          const double beta = call.parameter("beta");
          for (std::int64_t i = 0; i < y.size(); ++i)
            y[i] = up[i] * gate[i] / (1 + std::exp(-beta * gate[i]));
        },
};
