// Where the value that an instruction loads may go, judged from the code that follows it.
#pragma once

#include "machine/program.hpp"

namespace kassay::emulator {

// It decides whether a loop goes on, as a look at a flag does.
bool decides_a_loop(const Program& program, u32 pc);
// The same, of a loop that has a barrier of the whole block, so that all threads must agree on it.
bool decides_a_loop_of_barriers(const Program& program, u32 pc);
// It goes into a shuffle, a vote or a matrix product, so the load is over before that begins.
bool feeds_a_collective(const Program& program, u32 pc);
// It decides a guard, an address or what is stored.
bool is_used(const Program& program, u32 pc);
// The same, and before the next store that could raise a flag for other blocks.
bool is_used_before_a_flag(const Program& program, u32 pc);

// One of those, for a checker that asks it of one program at every lane's access.
template <bool (*Question)(const Program&, u32)>
class Remembered {
 public:
  bool operator()(const Program& program, u32 pc) {
    const auto [answer, is_new] = answers_.try_emplace(pc);
    if (is_new) answer->second = Question(program, pc);
    return answer->second;
  }

 private:
  std::map<u32, bool> answers_;
};

}  // namespace kassay::emulator
