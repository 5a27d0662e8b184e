// A launcher that asks whether x is aligned may forget to ask about y. So on each path that it
// takes, every operand and every row stride is moved off its alignment once.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

class Displacements {
 public:
  explicit Displacements(const Candidate& candidate) : candidate_(candidate) {}

  // Notes a case that will run, and the path that it takes.
  void know(const CaseSpec& spec, const std::string& path);

  struct Trial {
    std::string path;  // of the case before it was changed
    CaseSpec spec;
  };
  // For each move that no case of a path has: the path's smallest case, with that move alone.
  [[nodiscard]] std::vector<Trial> missing() const;

 private:
  enum class Part { address, row_stride };
  struct Move {
    std::string path;
    std::string operand;
    Part part;

    auto operator<=>(const Move&) const = default;
  };

  const Candidate& candidate_;
  std::set<Move> made_;
  std::map<Move, CaseSpec> smallest_;  // of the cases that lack the move
};

}  // namespace kassay
