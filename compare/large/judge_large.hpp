// Runs a large case in a worker, and judges the small case's items in it.
#pragma once

#include "compare/candidate/worker_context.hpp"
#include "compare/checks/verdict.hpp"
#include "compare/large/spread.hpp"

namespace kassay {

// All of it is empty when stretching changes every output.
struct LargeOutcome {
  Size count = 0;  // of items; 0 when it did not run
  Verdict verdict;
  std::string obstacle;
};

// `run` has the small case's items of each output, and `expectation` is the small case's.
Verdict judge_stretched(const Run& run, const LargeCase& large, const Spread& spread,
                        const Expectation& expectation);

// With the first of the `counts` of items that memory and the binding allow.
LargeOutcome judge_large(const LargeCase& large, const std::vector<Size>& counts,
                         const Candidate& candidate, int bits, WorkerContext& context);

}  // namespace kassay
