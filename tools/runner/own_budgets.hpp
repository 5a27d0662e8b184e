// How an op of one's own is called and judged: its reference, budget and validity test.
#pragma once

#include "contracts/contract/contract.hpp"
#include "tools/runner/inferred.hpp"

namespace kassay {

// Gives the contract those, and declares it. With neither budget, one is estimated.
const Contract& declare_judged(Contract contract, const oracle::Function& function,
                               const oracle::BudgetFunction& budget, const TracedBudget& traced,
                               const oracle::ValidityTest& valid,
                               const std::vector<std::string>& several_right);

}  // namespace kassay
