// Binding files tie someone's kernels to ops. docs/bindings.md describes the keys.
#pragma once

#include <filesystem>
#include <vector>

#include "compare/candidate/candidate.hpp"
#include "compare/candidate/key_value.hpp"

namespace kassay {

// Throws an InputError that names the file, line and key of the first mistake.
std::vector<Candidate> load_binding(const std::filesystem::path& path);

// From one [[kernel]] table's keys, whose `library` and `symbol` name nothing.
Candidate bind_function(const KeyValue::Table& keys, HostFunction function, bool on_device);

}  // namespace kassay
