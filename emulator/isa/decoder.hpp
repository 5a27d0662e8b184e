#pragma once

#include "isa/linker.hpp"
#include "machine/program.hpp"

namespace kassay::emulator {

// Parses and decodes one kernel and what it calls. Throws PtxError or Unsupported.
Program decode(const ptx::Function& kernel, Linker& linker);

}  // namespace kassay::emulator
