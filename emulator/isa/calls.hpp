#pragma once

#include "isa/form.hpp"

namespace kassay::emulator {

// Declares the parameters or results of a device function, and says where a call finds them.
std::vector<Slot> declare_slots(Symbols& symbols, const std::vector<ptx::Variable>& variables);

}  // namespace kassay::emulator
