// The cases that a contract names: its required cases, and small forms of its workloads.
#pragma once

#include "fuzz/generate/draw.hpp"

namespace kassay {

// OPERAND=DTYPE, as in a workload, chooses the second type.
CaseConstraints required_case(const Contract& contract, const std::string& settings);

// Kernels have code of their own for common settings, such as a 3 × 3 window with stride 2, which
// independent draws would seldom meet together. This is a small case with a workload's integer
// parameters, if it sets any, and with widths that are as divisible as the workload's.
std::optional<CaseConstraints> small_workload(const Contract& contract, const std::string& workload,
                                              Random& random);

// The same settings, with only the sizes that are small by nature, such as a window's.
CaseConstraints of_any_extent(const Contract& contract, CaseConstraints small_workload);

// Its sizes and parameters, on normal values and aligned operands.
CaseConstraints whole_workload(const Contract& contract, const std::string& workload);

// Those of a workload's sizes that are small by nature.
ByName<Size> small_sizes_of(const Contract& contract, const std::string& workload);

void add_small_workloads(const Contract& contract, std::vector<CaseConstraints>& wanted,
                         Random& random);

}  // namespace kassay
