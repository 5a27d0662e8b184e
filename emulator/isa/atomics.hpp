// Steps that read, change and write a word as one.
#pragma once

#include "isa/memory.hpp"

namespace kassay::emulator {

struct UpdateInputs {
  u64 old;
  u64 b;
  u64 c;
  bool global;
};
using Update = u64 (*)(UpdateInputs);

enum class UpdateKind : u8 {
  add,
  keep_bits,
  set_bits,
  toggle_bits,
  exchange,
  swap,
  increment,
  decrement,
  minimum,
  maximum
};
UpdateKind take_update_kind(Form& form);
// Null if the type has no such update.
Update update_for(UpdateKind kind, Type type);

}  // namespace kassay::emulator
