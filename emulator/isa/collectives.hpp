#pragma once

#include "isa/form.hpp"

namespace kassay::emulator {

// Emits a step that runs `handler` once all `members` of the warp have arrived. They are input 0.
Instruction& emit_collective(Form& form, Handler handler, Value members);
void emit_syncwarp(Form& form, Value members);

}  // namespace kassay::emulator
