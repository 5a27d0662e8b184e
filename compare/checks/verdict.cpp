#include "compare/checks/verdict.hpp"

#include <nlohmann/json.hpp>

namespace kassay {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, kind, message, source)

void to_json(nlohmann::json& json, const Verdict& verdict) {
  json = {{"outcomes", verdict.outcomes}, {"budget_used", verdict.budget_used}};
}

void from_json(const nlohmann::json& json, Verdict& verdict) {
  json.at("outcomes").get_to(verdict.outcomes);
  json.at("budget_used").get_to(verdict.budget_used);
}

}  // namespace kassay
