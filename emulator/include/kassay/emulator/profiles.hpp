// Exported by the stand-in libcudart, to tell whether a launcher would do the same on another GPU.
#pragma once

#include <cstdint>

extern "C" {

// Of the PTX of the last loaded kernel of that name, with its callees. 0 if there is none that
// runs.
std::uint64_t kassay_emulator_digest(const char* kernel);
// Whether anything in this process has asked what the device is, or what a kernel needs of it.
bool kassay_emulator_was_asked();
}
