#include "fuzz/generate/named_cases.hpp"

#include <sstream>

#include "fuzz/generate/workload_words.hpp"

namespace kassay {

CaseConstraints required_case(const Contract& contract, const std::string& settings) {
  CaseConstraints constraints{.data = Data::normal, .busy = true, .aligned = true};
  std::istringstream words(settings);
  for (std::string word; words >> word;) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(name.size() + 1, word.size()));
    if (value.empty()) {
      constraints.presence[name] = true;
    } else if (name == "values") {
      constraints.data = parse_data(value);
    } else if (contract.operand(name) != nullptr) {
      constraints.second_type = parse_storage_type(value);
    } else if (contract.parameter(name) != nullptr) {
      constraints.parameters.emplace(name, value);
    } else {
      constraints.sizes[name] = Expression(value).integer({});
    }
  }
  return constraints;
}

std::optional<CaseConstraints> small_workload(const Contract& contract, const std::string& workload,
                                              Random& random) {
  constexpr Size kDivisibility = 16;
  CaseConstraints constraints{.most_work = 8192, .least_size = 2};
  const Scope settings = parse_workload(workload, contract).settings;
  for (const Dimension& dimension : contract.dimensions) {
    if (dimension.outer || !settings.contains(dimension.name)) continue;
    const Size size = Expression(dimension.name).integer(settings);
    constraints.sizes[dimension.name] =
        std::min(size, size % kDivisibility + kDivisibility * random.between(1, 4));
  }
  for (const Parameter& parameter : contract.parameters) {
    if (parameter.kind == Parameter::Kind::integer && settings.contains(parameter.name))
      constraints.parameters.emplace(parameter.name, to_string(settings.at(parameter.name)));
  }
  if (constraints.parameters.empty()) return std::nullopt;
  for (const Parameter& parameter : contract.parameters) {
    if (parameter.kind == Parameter::Kind::integer)
      constraints.parameters.emplace(parameter.name, parameter.fallback);
  }
  return constraints;
}

CaseConstraints of_any_extent(const Contract& contract, CaseConstraints small_workload) {
  for (const Dimension& dimension : contract.dimensions) {
    if (!dimension.tried_up_to) small_workload.sizes.erase(dimension.name);
  }
  return small_workload;
}

CaseConstraints whole_workload(const Contract& contract, const std::string& workload) {
  CaseConstraints constraints{.data = Data::normal, .aligned = true};
  const Scope settings = parse_workload(workload, contract).settings;
  for (const auto& [name, value] : settings) {
    if (contract.parameter(name) != nullptr) {
      constraints.parameters.emplace(name, to_string(value));
    } else {
      constraints.sizes[name] = Expression(name).integer(settings);
    }
  }
  for (const Parameter& parameter : contract.parameters)
    constraints.parameters.emplace(parameter.name, parameter.fallback);
  return constraints;
}

ByName<Size> small_sizes_of(const Contract& contract, const std::string& workload) {
  ByName<Size> sizes = whole_workload(contract, workload).sizes;
  std::erase_if(sizes, [&](const auto& size) {
    const Dimension& dimension = *find_named(contract.dimensions, size.first);
    return !dimension.tried_up_to || dimension.costly;
  });
  return sizes;
}

void add_small_workloads(const Contract& contract, std::vector<CaseConstraints>& wanted,
                         Random& random) {
  constexpr Size kOfEachWorkload = 10;
  for (const std::string& workload : contract.workloads) {
    for (Size count = 0; count < kOfEachWorkload; ++count) {
      const std::optional<CaseConstraints> constraints = small_workload(contract, workload, random);
      if (!constraints) break;
      wanted.push_back(*constraints);
      if (count % 2 != 0) continue;
      // The same code also gets planes that are all edge.
      CaseConstraints& edges = wanted.emplace_back(of_any_extent(contract, *constraints));
      edges.most_work = 16 * (count + 2);
      edges.least_size = 1;
    }
  }
}

}  // namespace kassay
