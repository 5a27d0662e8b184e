#pragma once

#include <filesystem>

#include "compare/candidate/candidate.hpp"

namespace kassay::cli {

// Runs the command, whose own name is the first argument, and returns its exit code. Bad input is
// reported and gives 2; any other error is thrown. `given` are candidates beside those of --bind.
int run(const std::vector<std::string>& arguments, const std::vector<Candidate>& given = {});

// The folder above bin/ and lib/. The program and the library each define it, from their own file.
std::filesystem::path installation();

}  // namespace kassay::cli
