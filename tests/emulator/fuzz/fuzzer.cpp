// A libFuzzer target. EXERCISE names the function under test.
#include <cstddef>

#include "exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  kassay::emulator::test::EXERCISE({data, size});
  return 0;
}
