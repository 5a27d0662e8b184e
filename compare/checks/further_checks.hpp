// The checks that follow a first run which succeeded, and the cases that get each.
#pragma once

#include "compare/checks/case_run.hpp"

namespace kassay {

// Each does nothing where it does not apply.
void check_second_call(CaseRun& case_run);
void check_other_seed(CaseRun& case_run);
void check_fills(CaseRun& case_run);
void check_stream(CaseRun& case_run);
void check_isolation(CaseRun& case_run);
void check_gradient(CaseRun& case_run);
void check_refusals(CaseRun& case_run);
void check_repeatable(CaseRun& case_run);
void check_batch_invariant(CaseRun& case_run);
void check_layout_invariant(CaseRun& case_run);
void check_graph_safe(CaseRun& case_run);
void check_reentrant(CaseRun& case_run);
void check_equivalent(CaseRun& case_run);
void check_index_safe(CaseRun& case_run);

struct FurtherCheck {
  enum class Cases {
    all,
    thorough,             // those up to kThoroughWork
    sampled,              // the same, and of those above kEveryCheckWork a quarter
    a_quarter,            // of the thorough ones
    sampled_at_any_size,  // on the emulator; a GPU has to be caught at it, and gets all
  };

  Check check;
  void (*run)(CaseRun&);
  Cases cases = Cases::all;
};

// In the order in which they run.
inline constexpr auto kFurtherChecks = [] {
  using enum FurtherCheck::Cases;
  return std::to_array<FurtherCheck>({
      {Check::repeatable, check_repeatable, sampled_at_any_size},
      {Check::batch_invariant, check_batch_invariant},
      {Check::memory, check_fills, sampled},
      {Check::stream, check_stream, thorough},
      {Check::isolation, check_isolation, sampled},
      {Check::gradient, check_gradient},
      {Check::value, check_second_call, a_quarter},
      {Check::value, check_other_seed},
      {Check::layout_invariant, check_layout_invariant},
      {Check::graph_safe, check_graph_safe, sampled},
      {Check::reentrant, check_reentrant, a_quarter},
      {Check::equivalent, check_equivalent, thorough},
      {Check::status, check_refusals, sampled},
      {Check::index_safe, check_index_safe, sampled},
  });
}();

}  // namespace kassay
