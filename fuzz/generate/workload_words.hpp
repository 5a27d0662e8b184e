// The text of a workload, such as "rows=65536 cols=1024 gamma beta".
#pragma once

#include "contracts/contract/contract.hpp"

namespace kassay {

struct WorkloadWords {
  Scope settings;                     // dimensions and parameters
  std::vector<std::string> operands;  // the optional ones that are present
  Size offset = 0;                    // of every operand, in elements
  std::optional<DType> second_type;
};

// Throws an InputError for a word that the op does not know.
WorkloadWords parse_workload(const std::string& workload, const Contract& contract);

}  // namespace kassay
