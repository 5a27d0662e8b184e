// A libFuzzer target for the fat binary reader.
#include "exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  kassay::emulator::test::exercise_fatbin({data, size});
  return 0;
}
