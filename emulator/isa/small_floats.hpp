#pragma once

#include "isa/form.hpp"

namespace kassay::emulator {

// Decodes a cvt to or from a pair of 4, 6 or 8-bit floats. Returns false if it is another.
bool decode_small_float_conversion(Form& form);
// Two of a word's e4m3 or e5m2, from the byte at `first` on, as an f16 pair.
Value widen_fp8_pair(Form& form, Type type, Value word, unsigned first);

}  // namespace kassay::emulator
