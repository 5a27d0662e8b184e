// The command line as a function, for tests in C++. Link kassay::oracle.
#pragma once

#include "kassay/op.hpp"

namespace kassay::oracle {

struct Outcome {
  int exit_code = 0;  // as the command's
  std::string text;   // all that the command would print

  [[nodiscard]] bool passed() const { return exit_code == 0; }
};

// As in run({"check", "--bind", "mine.toml"}, {swiglu}). Kernels run in forks of this process,
// which therefore must not have used CUDA, or link the CUDA runtime if they are to be emulated.
Outcome run(const std::vector<std::string>& arguments, const std::vector<Op>& ops = {});

}  // namespace kassay::oracle

// After <boost/test/unit_test.hpp>: a test case that `kassay check --bind BINDING` passes. Any ops
// of one's own follow the binding.
#define KASSAY_BOOST_TEST(name, binding, ...)                                              \
  BOOST_AUTO_TEST_CASE(name) {                                                             \
    const auto outcome = kassay::oracle::run({"check", "--bind", binding}, {__VA_ARGS__}); \
    BOOST_TEST(outcome.passed(), outcome.text);                                            \
  }
