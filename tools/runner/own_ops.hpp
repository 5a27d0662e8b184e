// From the public description of an op to its contracts.
#pragma once

#include <filesystem>

#include "tools/runner/inferred.hpp"

namespace kassay {

// It takes the place of any op of its name, so that an op which the catalogue gains breaks no
// plugin. Both throw an InputError that says what is wrong with it.
void declare_own(const oracle::Op& op, const Inferred& inferred = {});
void load_plugin(const std::filesystem::path& path);

}  // namespace kassay
