// One choice of kernels by a launcher, and the cases that take it.
#pragma once

#include "fuzz/generate/line.hpp"

namespace kassay {

struct Path {
  // There must be a case.
  Path(const Candidate& candidate, const DryRun& dry_run, const std::string& name,
       const std::vector<CaseSpec>& cases);

  // Whether it is a valid case, and the launcher chooses these kernels for it.
  [[nodiscard]] bool is_taken_by(const CaseSpec& spec) const;

  const Candidate& candidate;
  const DryRun& dry_run;
  const std::string& name;
  const std::vector<CaseSpec>& cases;
  // The smallest case, with several of everything where the path allows that and it is cheap. With
  // one row, item or head, a wrong stride or index changes nothing.
  CaseSpec plural;
};

}  // namespace kassay
