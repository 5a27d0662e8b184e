#include "tests/reference/expect.hpp"

#include <cmath>

#include "compare/case/evaluate.hpp"

void expect(const std::string& op, const Scope& settings, const ByName<Numbers>& inputs,
            const ByName<Numbers>& outputs) {
  Case subject{{.contract = &find_contract(op), .settings = settings}};
  for (const Parameter& parameter : subject.contract->case_parameters) {
    subject.settings.try_emplace(parameter.name, parameter.fallback.evaluate(subject.settings));
  }
  for (const auto& [name, numbers] : inputs) {
    Tensor& tensor = subject.tensors[name] = Tensor(subject.shape(name));
    BOOST_REQUIRE(tensor.values.size() == numbers.size());
    std::ranges::copy(numbers, tensor.values.begin());
  }
  const Values<double> results = evaluate<double>(*subject.contract, subject);
  for (const auto& [name, numbers] : outputs) {
    const auto& got = results.tensor(name).values;
    BOOST_REQUIRE(got.size() == numbers.size());
    for (std::size_t index = 0; index < got.size(); ++index) {
      const bool same =
          got[index] == numbers[index] || (std::isnan(got[index]) && std::isnan(numbers[index]));
      BOOST_TEST((same || std::abs(got[index] - numbers[index]) < 1e-9),
                 op << " " << name << "[" << index << "] is " << got[index]);
    }
  }
}
