// What a report records about the code that it judged. Each is empty when it cannot be told.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay::cli {

// The nvcc that each candidate's file names, and for the CPU baseline the compiler of kassay
// itself.
std::string compilers_of(const std::vector<Candidate>& candidates);
// Of the git checkout that holds the folder, with "-dirty" if its files have changed.
std::string commit_of(const std::filesystem::path& folder);

}  // namespace kassay::cli
