#include "compare/checks/verdict.hpp"

#include <nlohmann/json.hpp>

namespace kassay {

void to_json(nlohmann::json& json, const Outcome& outcome) {
  json = std::tie(outcome.kind, outcome.message, outcome.source);
}

void from_json(const nlohmann::json& json, Outcome& outcome) {
  outcome = {json.at(0).get<Outcome::Kind>(), json.at(1), json.at(2)};
}

void to_json(nlohmann::json& json, const Verdict& verdict) {
  json = {{"outcomes", verdict.outcomes}, {"budget_used", verdict.budget_used}};
}

void from_json(const nlohmann::json& json, Verdict& verdict) {
  json.at("outcomes").get_to(verdict.outcomes);
  json.at("budget_used").get_to(verdict.budget_used);
}

}  // namespace kassay
