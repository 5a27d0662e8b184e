// One finding for each cause, however many dtypes and checks it shows in.
#pragma once

#include "compare/report/report.hpp"

namespace kassay {

// Numbers the failures of one candidate's results, going on from `last`. Returns the last number.
int number_findings(std::vector<Result>& results, int last);

// Each finding in full, for the terminal.
std::string render_findings(const Report& report);

}  // namespace kassay
