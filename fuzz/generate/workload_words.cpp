#include "fuzz/generate/workload_words.hpp"

#include <sstream>

#include "contracts/types/error.hpp"

namespace kassay {

WorkloadWords parse_workload(const std::string& workload, const Contract& contract) {
  std::vector<std::string> settings = names_of(contract.dimensions);
  for (const Parameter& parameter : contract.parameters) settings.push_back(parameter.name);
  settings.emplace_back("offset");

  WorkloadWords words;
  std::istringstream stream(workload);
  for (std::string word; stream >> word;) {
    if (word.ends_with(',')) word.pop_back();
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (equals == std::string::npos) {
      if (contract.operand(name) == nullptr)
        throw InputError(unknown("operand", name, names_of(contract.operands)));
      words.operands.push_back(name);
    } else if (const Operand* operand = contract.operand(name);
               operand != nullptr && operand->second_type) {
      words.operands.push_back(name);
      words.second_type = parse_storage_type(word.substr(equals + 1));
    } else if (words.settings.contains(name)) {
      throw InputError(name + " is given twice");
    } else if (!contains(settings, name)) {
      throw InputError(unknown("dimension or parameter", name, settings));
    } else if (const Expression value(word.substr(equals + 1)); name == "offset") {
      words.offset = value.integer({});
    } else {
      Scope known = contract.constants();
      known.insert(words.settings.begin(), words.settings.end());
      words.settings[name] = value.evaluate(known);
    }
  }
  return words;
}

}  // namespace kassay
