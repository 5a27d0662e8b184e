// The catalogue's f64 references. Link kassay::reference.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kassay::oracle {

// Packed and row-major.
struct Array {
  std::vector<std::int64_t> shape;
  std::vector<double> values;
};

// Every output of the op, by name. Dimensions come from the shapes where those tell them, and
// parameters have their defaults, unless `settings` has them: {{"eps", "1e-6"}}. Throws a
// std::invalid_argument that names what does not fit.
std::map<std::string, Array> reference(const std::string& op,
                                       const std::map<std::string, Array>& inputs,
                                       const std::map<std::string, std::string>& settings = {});

}  // namespace kassay::oracle
