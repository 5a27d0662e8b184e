// Where commands print. The library points both at the text that it hands back.
#pragma once

#include <cstdio>

namespace kassay::cli {

inline std::FILE* standard_output = stdout;
inline std::FILE* standard_error = stderr;

}  // namespace kassay::cli
