// The commands that only read contracts: list and describe.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "compare/support/text.hpp"
#include "contracts/contract/contract.hpp"
#include "report/file.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"

namespace kassay::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string indented(const std::string& text) {
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) result += "  " + line + "\n";
  return result;
}

std::string paragraph(const std::string& text) {
  constexpr std::size_t kWidth = 96;
  std::string result;
  std::size_t line_start = 0;
  std::istringstream words(text);
  for (std::string word; words >> word; result += word) {
    if (result.empty()) continue;
    const bool breaks = result.size() - line_start + word.size() >= kWidth;
    result += breaks ? '\n' : ' ';
    if (breaks) line_start = result.size();
  }
  return indented(result);
}

std::string signature(const Contract& contract) {
  std::array<std::vector<std::string>, 2> sides;
  for (const Operand& operand : contract.operands) {
    const std::string name = operand.name + (operand.optional ? "?" : "");
    if (operand.is_input()) sides[0].push_back(name);
    if (operand.is_output()) sides[1].push_back(name);
  }
  return fmt::format("{} -> {}", fmt::join(sides[0], ", "), fmt::join(sides[1], ", "));
}

std::vector<std::string> claim_names(const Contract& contract) {
  std::vector<std::string> names;
  for (const Check claim : contract.claims()) names.push_back(name_of(claim));
  return names;
}

std::string shapes_of(const Operand& operand) {
  std::vector<std::string> shapes;
  for (const auto& shape : operand.shapes) {
    std::vector<std::string> axes(shape.size());
    std::ranges::transform(shape, axes.begin(), &Expression::text);
    shapes.push_back(fmt::format("[{}]", fmt::join(axes, ", ")));
  }
  return fmt::to_string(fmt::join(shapes, " | "));
}

std::string remarks_on(const Operand& operand) {
  std::vector<std::string> remarks;
  if (!operand.shaped_by.empty()) remarks.push_back("shaped by " + operand.shaped_by);
  if (operand.role == Operand::Role::saved) remarks.emplace_back("from the forward");
  if (operand.optional)
    remarks.push_back(operand.when_absent && operand.content != Operand::Content::offsets
                          ? "absent means " + operand.when_absent->text()
                          : "optional");
  if (operand.content == Operand::Content::logits) remarks.emplace_back("may hold -inf");
  if (operand.content == Operand::Content::lengths)
    remarks.push_back("lengths up to " + operand.longest->text());
  if (operand.content == Operand::Content::offsets)
    remarks.push_back("cumulative lengths from 0 to " + operand.longest->text());
  if (operand.content >= Operand::Content::indices) {
    remarks.push_back(fmt::format("{}indices up to {}",
                                  operand.content == Operand::Content::indices ? "" : "distinct ",
                                  operand.longest->text()));
  }
  if (operand.may_be_none) remarks.emplace_back("-1 for none");
  if (operand.type && is_packed(*operand.type)) {
    remarks.push_back(fmt::format("the shape counts words of {}, the first in the lowest bits",
                                  info(*operand.type).lanes));
  }
  if (operand.range)
    remarks.push_back(fmt::format("from {} to {}", operand.range->low, operand.range->high));
  if (operand.read_when) remarks.push_back("read when " + operand.read_when->text());
  if (operand.any_value) remarks.emplace_back("may hold NaN and inf");
  if (!operand.over.empty())
    remarks.push_back(fmt::format("may replace {}", fmt::join(operand.over, " or ")));
  if (!operand.needed_for.empty())
    remarks.push_back(fmt::format("needed for {}", fmt::join(operand.needed_for, " and ")));
  return fmt::to_string(fmt::join(remarks, "; "));
}

std::vector<std::string> row_of(const Parameter& parameter) {
  switch (parameter.kind) {
    case Parameter::Kind::flag: return {parameter.name, "= false", "true or false"};
    case Parameter::Kind::choice:
      return {parameter.name, "= " + parameter.choices.front(),
              fmt::format("{}; numbered from 0", fmt::join(parameter.choices, ", "))};
    case Parameter::Kind::segment:
      return {parameter.name, "= " + parameter.fallback.text(),
              parameter.divides + " to a segment; the last may be short"};
    case Parameter::Kind::derived: return {parameter.name, "is " + parameter.fallback.text(), ""};
    case Parameter::Kind::real:
    case Parameter::Kind::integer: break;
  }
  return {parameter.name, "= " + parameter.fallback.text(),
          (parameter.domain.names().empty() ? "any" : parameter.domain.text()) +
              (parameter.is_extent ? "; any such size, from the shapes" : "")};
}

std::vector<std::string> row_of(const Dimension& dimension) {
  std::vector<std::string> remarks;
  if (dimension.multiple_of > 1)
    remarks.push_back(fmt::format("a multiple of {}", dimension.multiple_of));
  if (dimension.only) remarks.push_back(dimension.only->words);
  if (dimension.only && dimension.only->others_up_to > 0)
    remarks.push_back(fmt::format("with any_size, any up to {}", dimension.only->others_up_to));
  if (dimension.passed) remarks.emplace_back("a field of the C struct");
  return {dimension.name, fmt::format(">= {}", dimension.least),
          fmt::to_string(fmt::join(remarks, "; "))};
}

std::vector<std::string> dtype_names(const Contract& contract) {
  std::vector<std::string> names;
  names.reserve(contract.dtypes.size());
  for (const DType type : contract.dtypes) names.push_back(name_of(type));
  return names;
}

std::string section(const std::string& title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{}\n{}", title, body);
}

constexpr const char* kBudgetSymbols =
    "Rounding to the output type and a floor for underflow come on top. u is the unit roundoff of "
    "the arithmetic, 2^-24 for f32; c is 8 plus the longest chain of additions.";

// Up to the budget's words.
std::string description(const Contract& contract) {
  Rows operands;
  for (const Operand& operand : contract.operands) {
    operands.push_back({operand.name,
                        !operand.is_output() ? "in"
                        : operand.is_input() ? "in, out"
                                             : "out",
                        operand.type                ? name_of(*operand.type)
                        : operand.second_type       ? "second"
                        : !operand.typed_by.empty() ? operand.typed_by
                                                    : "storage",
                        shapes_of(operand), remarks_on(operand)});
  }
  const bool has_second = std::ranges::any_of(contract.operands, &Operand::second_type);
  Rows settings;
  for (const Dimension& dimension : contract.dimensions) settings.push_back(row_of(dimension));
  for (const Parameter& parameter : contract.parameters) settings.push_back(row_of(parameter));
  std::string domain = contract.domain ? paragraph(contract.domain->words) : "";
  for (const Expression& condition : contract.needs) domain += paragraph(condition.text());
  Rows assumptions;
  for (const Assumption& assumption : contract.assumptions)
    assumptions.push_back({assumption.name, assumption.words});

  return fmt::format("{} ({}): {}\n{}", contract.name, contract.family, signature(contract),
                     paragraph(contract.meaning)) +
         section(fmt::format("Operands (storage: {}{})", fmt::join(dtype_names(contract), ", "),
                             has_second ? "; second: any one of those" : ""),
                 indented(table(operands))) +
         section("Dimensions and parameters", indented(table(settings))) +
         section("Domain", domain) + section("A binding may assume", indented(table(assumptions))) +
         section("Claims of our kernel",
                 paragraph(fmt::to_string(fmt::join(claim_names(contract), ", ")))) +
         section("Equivalent to",
                 contract.equivalent ? paragraph(contract.equivalent->words) : "") +
         section("Budget", paragraph(contract.budget.words));
}

// Flags, choices and what the op gained are left out, and so keep their defaults.
std::string starter_binding(const Contract& contract) {
  std::vector<std::string> arguments;
  std::vector<std::string> declarations;
  const auto add = [&](const std::string& argument, const std::string& type,
                       const std::string& name) {
    if (contains(contract.gained, name)) return;
    arguments.push_back('"' + argument + '"');
    declarations.push_back(type + " " + name);
  };
  const DType storage = contract.dtypes.front();
  Scope first_choices;
  for (const Parameter& parameter : contract.parameters) first_choices[parameter.name] = Size{0};
  for (const Operand& operand : contract.operands) {
    const DType type = contract.own_type(operand, first_choices).value_or(storage);
    const std::string element = fmt::format("{}*", info(type).names.cuda);
    add(operand.name, operand.is_output() ? element : "const " + element, operand.name);
  }
  for (const Dimension& dimension : contract.dimensions)
    add("i64:" + dimension.name, "int64_t", dimension.name);
  for (const Parameter& parameter : contract.parameters) {
    if (parameter.kind == Parameter::Kind::real)
      add("f32:" + parameter.name, "float", parameter.name);
    if (parameter.kind == Parameter::Kind::segment || parameter.kind == Parameter::Kind::integer)
      add("i64:" + parameter.name, "int64_t", parameter.name);
  }
  add("stream", "cudaStream_t", "stream");
  return fmt::format(R"(library = "libmine.so"

# extern "C" int my_{0}({1});
[[kernel]]
op     = "{0}"
symbol = "my_{0}"
args   = [{2}]
dtypes = ["{3}"]
)",
                     contract.name, fmt::join(declarations, ", "), fmt::join(arguments, ", "),
                     name_of(storage));
}

}  // namespace

int list(bool as_json) {
  Rows rows;
  nlohmann::ordered_json json;
  for (const Contract* contract : catalogue()) {
    rows.push_back({contract->name, contract->family, signature(*contract)});
    json.push_back({{"name", contract->name},
                    {"family", contract->family},
                    {"meaning", contract->meaning},
                    {"dimensions", names_of(contract->dimensions)},
                    {"operands", names_of(contract->operands)},
                    {"parameters", names_of(contract->parameters)},
                    {"dtypes", dtype_names(*contract)},
                    {"claims", claim_names(*contract)}});
  }
  print(standard_output, as_json ? json_text(json) : table(rows));
  return kPassed;
}

int describe(const std::string& op) {
  const Contract& contract = find_contract(op);
  print(standard_output,
        description(contract) + paragraph(kBudgetSymbols) +
            section("Benchmark workloads",
                    indented(fmt::to_string(fmt::join(contract.workloads, "\n")))) +
            section("A binding to start from\n", starter_binding(contract)));
  return kPassed;
}

}  // namespace kassay::cli
