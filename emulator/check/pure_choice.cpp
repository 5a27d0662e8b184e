#include "check/pure_choice.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

namespace kassay::emulator {
namespace {

bool has_no_effect(const Instruction& instruction) {
  const bool load = instruction.flow == Flow::memory && instruction.output_count > 0 &&
                    instruction.input_count == 2;
  return instruction.flow < Flow::control || instruction.space == Space::local || load;
}

class Joins {
 public:
  explicit Joins(const Program& program) : program_(program) {}

  // The first place that every way from `pc` comes to.
  std::optional<u32> after(u32 pc) {
    constexpr unsigned kMostSteps = 8192;
    constexpr std::size_t kMostBranches = 256;
    if (pc >= program_.code.size() || ++steps_ > kMostSteps) return std::nullopt;
    const Instruction& instruction = program_.code[pc];
    if (instruction.role != Role::branch)
      return has_no_effect(instruction) ? std::optional(pc + 1) : std::nullopt;
    if (instruction.guard == kZeroRow) return instruction.offset;
    // A way that comes back to a branch which is still open is a loop, and finds none here.
    if (of_branch_.size() < kMostBranches && of_branch_.try_emplace(pc).second) {
      const std::optional<u32> join = meeting_of(pc + 1, instruction.offset);
      of_branch_[pc] = join;
    }
    const auto found = of_branch_.find(pc);
    return found != of_branch_.end() ? found->second : std::nullopt;
  }

 private:
  std::optional<u32> meeting_of(u32 first, u32 second) {
    if (first == second) return first;
    std::array<std::optional<u32>, 2> heads{first, second};
    std::array<std::unordered_set<u32>, 2> seen{{{first}, {second}}};
    while (heads[0] || heads[1]) {
      const bool way = !heads[0] || (heads[1] && *heads[1] < *heads[0]);
      std::optional<u32>& head = heads[way];
      head = after(*head);
      if (head && seen[!way].contains(*head)) return head;
      if (head && !seen[way].insert(*head).second) head.reset();
    }
    return std::nullopt;
  }

  const Program& program_;
  std::unordered_map<u32, std::optional<u32>> of_branch_;
  unsigned steps_ = 0;
};

}  // namespace

std::optional<PureChoice> pure_choice_at(const Program& program, u32 pc) {
  const std::optional<u32> end = Joins(program).after(pc);
  if (!end) return std::nullopt;
  PureChoice choice{*end, {}};
  std::unordered_set<u32> seen{*end};
  for (std::vector<u32> open{pc}; !open.empty();) {
    const u32 at = open.back();
    open.pop_back();
    if (!seen.insert(at).second) continue;
    const Instruction& instruction = program.code[at];
    std::ranges::copy(instruction.outputs(), std::back_inserter(choice.rows));
    if (instruction.role == Role::branch) open.push_back(instruction.offset);
    if (instruction.role != Role::branch || instruction.guard != kZeroRow) open.push_back(at + 1);
  }
  return choice;
}

}  // namespace kassay::emulator
