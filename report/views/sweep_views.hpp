// Sweeps as tables and as plots.
#pragma once

#include "report/report.hpp"
#include "report/views/markup.hpp"

namespace kassay {

// A heading, and then a line for each sweep.
std::vector<std::vector<std::string>> sweep_table(const std::vector<Sweep>& sweeps);

// For the terminal: that table, the worst shapes, and those that have no time. It is empty when
// nothing was swept.
std::string render_sweeps(const std::vector<Timed>& timings);

void add_sweeps(Element section, const std::vector<Sweep>& sweeps);

}  // namespace kassay
