#include "fuzz/named_cases.hpp"

#include <sstream>

namespace kassay {

Wish landmark(const Contract& contract, const std::string& settings) {
  Wish wish{.data = Data::normal, .busy = true, .aligned = true};
  std::istringstream words(settings);
  for (std::string word; words >> word;) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(name.size() + 1);
    if (name == "values") {
      wish.data = parse_data(value);
    } else if (contract.operand(name) != nullptr) {
      wish.second_type = parse_storage_type(value);
    } else if (contract.parameter(name) != nullptr) {
      wish.parameters.emplace(name, value);
    } else {
      wish.sizes[name] = Expression(value).integer({});
    }
  }
  return wish;
}

std::optional<Wish> miniature(const Contract& contract, const std::string& workload,
                              Random& random) {
  constexpr Size kDivisibility = 16;
  Wish wish{.most_work = 8192, .least_size = 2};
  std::istringstream words(workload);
  for (std::string word; words >> word;) {
    const std::string name = word.substr(0, word.find('='));
    const Parameter* parameter = contract.parameter(name);
    const Dimension* dimension = find_named(contract.dimensions, name);
    if (parameter != nullptr && parameter->kind == Parameter::Kind::integer)
      wish.parameters.emplace(name, word.substr(name.size() + 1));
    if (dimension == nullptr || dimension->outer) continue;
    const Size size = Expression(word.substr(name.size() + 1)).integer({});
    wish.sizes[name] = std::min(size, size % kDivisibility + kDivisibility * random.between(1, 4));
  }
  if (wish.parameters.empty()) return std::nullopt;
  for (const Parameter& parameter : contract.parameters) {
    if (parameter.kind == Parameter::Kind::integer)
      wish.parameters.emplace(parameter.name, parameter.fallback);
  }
  return wish;
}

Wish of_any_extent(const Contract& contract, Wish miniature) {
  for (const Dimension& dimension : contract.dimensions) {
    if (!dimension.tried_up_to) miniature.sizes.erase(dimension.name);
  }
  return miniature;
}

void add_miniatures(const Contract& contract, std::vector<Wish>& wishes, Random& random) {
  constexpr Size kOfEachWorkload = 10;
  for (const std::string& workload : contract.workloads) {
    for (Size count = 0; count < kOfEachWorkload; ++count) {
      const std::optional<Wish> wish = miniature(contract, workload, random);
      if (!wish) break;
      wishes.push_back(*wish);
      if (count % 2 != 0) continue;
      // The same code also gets planes that are all edge.
      Wish& edges = wishes.emplace_back(of_any_extent(contract, *wish));
      edges.most_work = 16 * (count + 2);
      edges.least_size = 1;
    }
  }
}

}  // namespace kassay
