// Small faults to plant in a kernel, to learn whether a test suite would notice them.
#pragma once

#include "isa/decoder.hpp"
#include "kassay/emulator/control.hpp"

namespace kassay::emulator {

struct Mutant {
  Mutation mutation;
  Replacement replacement;
};

// In the order of the kernel's instructions. Throws as decode() does.
std::vector<Mutant> list_mutants(const ptx::Function& kernel, Linker& linker);

}  // namespace kassay::emulator
