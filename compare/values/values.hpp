#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

// Whether every input is sure to get the spec's kind of data, and not only the first.
bool draws_inputs_alike(const CaseSpec& spec);

// Draws a spec's values, within what the candidate assumes and can compute with.
Case draw_values(const CaseSpec& spec, const Candidate& candidate);

// Sets the values that follow from others: what a backward op gets from its forward, and an updated
// operand that lies over an input.
void derive_inputs(Case& subject);

// Why the candidate cannot be given a saved case, if it cannot: its reason to the spec, or
// values that it would never have been drawn.
std::optional<std::string> unsupported_saved(const Case& subject, const Candidate& candidate);

// The case saved in `file`, or without one, the spec's.
Case case_of(const CaseSpec& spec, const std::filesystem::path& file, const Candidate& candidate);

}  // namespace kassay
