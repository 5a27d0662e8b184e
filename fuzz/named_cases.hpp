// The cases that a contract names: its landmarks, and its workloads in miniature.
#pragma once

#include "fuzz/draw.hpp"

namespace kassay {

// OPERAND=DTYPE, as in a workload, chooses the second type.
Wish landmark(const Contract& contract, const std::string& settings);

// Kernels have code of their own for common settings, such as a 3 × 3 window with stride 2, which
// independent draws would seldom meet together. This is a small case with a workload's integer
// parameters, if it sets any, and with widths that are as divisible as the workload's.
std::optional<Wish> miniature(const Contract& contract, const std::string& workload,
                              Random& random);

// The same settings, with only the sizes that are small by nature, such as a window's.
Wish of_any_extent(const Contract& contract, Wish miniature);

void add_miniatures(const Contract& contract, std::vector<Wish>& wishes, Random& random);

}  // namespace kassay
