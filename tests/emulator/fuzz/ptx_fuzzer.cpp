// A libFuzzer target for the PTX reader, and for the interpreter behind it.
#include <random>
#include <string>

#include "exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  kassay::emulator::test::exercise_ptx({data, size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t max_size);

// Changed bytes rarely get past the lexer. Half of the time, this puts one word or statement of the
// input in the place of another instead.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 2 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::string text(data, size);
  const char* const separators = random() % 3 == 0 ? ";" : " \t\n.,;[]{}+";
  const auto pick = [&] {
    const std::size_t start = text.find_last_of(separators, random() % size) + 1;
    return std::pair{start, text.find_first_of(separators, start) - start};
  };
  const auto [from, length] = pick();
  const auto [to, old_length] = pick();
  return text.replace(to, old_length, text.substr(from, length)).copy(data, max_size);
}
