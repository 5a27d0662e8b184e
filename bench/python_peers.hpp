// The peers that live in Python, which bench/peers/pytorch.py times in a process of its own.
#pragma once

#include "bench/benchmarks.hpp"

namespace kassay {

class PythonPeers {
 public:
  // Asks the script which of the `wanted` peers can run.
  PythonPeers(std::filesystem::path script, const std::vector<std::string>& wanted);

  // Adds their times on each case for which a subject has one. Returns why it could not, or
  // nothing.
  [[nodiscard]] std::string time(Benchmarks& benchmarks) const;

  ByName<std::string> missing;  // with the reason

 private:
  std::filesystem::path script_;
  std::vector<std::string> present_;
};

}  // namespace kassay
