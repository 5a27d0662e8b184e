// Exported by the stand-in libcudart, to tell whether a launcher would do the same on another GPU.
#pragma once

#include <cstdint>

namespace kassay::emulator {

// The scope of a run with no GPU named, if its code may have done something else on an H100.
inline constexpr const char* kHopperScope =
    "any branch for Hopper, since this ran as the a100: emulate the h100 too";

}  // namespace kassay::emulator

extern "C" {

// Of all that the last dry run asked for: each launch with its PTX, shape and arguments, and the
// order of copies and fills.
std::uint64_t kassay_emulator_digest();
// Whether anything in this process has asked what the device is, or what a kernel needs of it.
bool kassay_emulator_was_asked();
}
