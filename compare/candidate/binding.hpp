// Binding files tie someone's kernels to ops. docs/bindings.md describes the keys.
#pragma once

#include <filesystem>
#include <vector>

#include "compare/candidate/candidate.hpp"

namespace kassay {

// Throws an InputError that names the file, line and key of the first mistake.
std::vector<Candidate> load_binding(const std::filesystem::path& path);

// From the text of one [[kernel]] table's keys, whose `library` and `symbol` name nothing.
Candidate bind_function(const std::string& keys, HostFunction function);

}  // namespace kassay
