#pragma once

#include "isa/linker.hpp"
#include "machine/program.hpp"

namespace kassay::emulator {

// What to decode in place of one PTX instruction.
struct Replacement {
  std::size_t instruction = 0;
  std::vector<ptx::Operation> operations;
};

struct DecodeOptions {
  const Replacement* replacement = nullptr;
  std::vector<ptx::Operation>* seen = nullptr;  // receives the PTX instructions, in order
};

// Parses and decodes one kernel and what it calls. Throws PtxError or Unsupported.
Program decode(const ptx::Function& kernel, Linker& linker, DecodeOptions options = {});

}  // namespace kassay::emulator
