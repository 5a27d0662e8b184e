#include "headers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace kassay {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t kWidth = 100;
constexpr const char* kInfinityInC = "HUGE_VAL";

struct Field {
  std::string declaration;
  std::string comment;
  std::string assignment;  // of a default that is not zero
};

std::string joined(const Words& words, std::string_view between) {
  return fmt::to_string(fmt::join(words, between));
}

// "a, b or c"
std::string listed(Words words, std::string_view last_link) {
  const std::string last = words.back();
  words.pop_back();
  return words.empty() ? last : fmt::format("{} {} {}", joined(words, ", "), last_link, last);
}

// Continues `text` with the words, starting each further line with `margin`.
std::string wrapped(std::string text, const Words& words, const std::string& margin) {
  for (const std::string& word : words) {
    const std::size_t column = text.size() - (text.rfind('\n') + 1);
    if (column + 1 + word.size() > kWidth) text += "\n" + margin;
    text += " " + word;
  }
  return text;
}

// A comment after `before`, with a new line for each paragraph.
std::string commented(const std::string& before, const Words& paragraphs) {
  const std::string margin = std::string(before.size(), ' ') + " *";
  std::string text = before + "/*";
  for (const std::string& paragraph : paragraphs) {
    Words words;
    std::istringstream stream(paragraph);
    for (std::string word; stream >> word;) words.push_back(word);
    const bool is_last = &paragraph == &paragraphs.back();
    if (is_last) words.back() += " */";
    text = wrapped(text, words, margin) + "\n" + (is_last ? "" : margin);
  }
  return text;
}

std::string constant_for(std::string word) {
  for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
  return "KASSAY_" + word;
}

// After the last word of the choice's name, so that a_shape and b_shape share kassay_shape.
std::string enum_for(const Parameter& choice) {
  return "kassay_" + choice.name.substr(choice.name.rfind('_') + 1);
}

std::string shapes_of(const Operand& operand, const Contract& contract) {
  Words shapes;
  for (const auto& shape : operand.shapes) {
    Words axes(shape.size());
    std::ranges::transform(shape, axes.begin(), &Expression::text);
    shapes.push_back("[" + joined(axes, ", ") + "]");
  }
  if (operand.shaped_by.empty()) return shapes.front();
  const Words& choices = contract.parameter(operand.shaped_by)->choices;
  if (choices.empty())
    return fmt::format("{}, or {} with {}", shapes.at(0), shapes.at(1), operand.shaped_by);
  return fmt::format("{}, as {} says", listed(shapes, "or"), operand.shaped_by);
}

std::string type_of(const Operand& operand, const Contract& contract) {
  if (operand.type) return name_of(*operand.type);
  if (operand.second_type) return "U";
  if (!operand.typed_by.empty()) return "Q";
  return contract.dtypes.size() == 1 ? name_of(contract.dtypes.front()) : "T";
}

Field field_for(const Operand& operand, const Contract& contract) {
  const char* role = !operand.is_output() ? "in" : operand.is_input() ? "in, out" : "out";
  Words remarks{
      fmt::format("{}: {} {}", role, type_of(operand, contract), shapes_of(operand, contract))};
  if (operand.role == Operand::Role::saved) remarks.emplace_back("from the forward");
  if (operand.optional) {
    const bool acts_as_filled =
        operand.when_absent && contract.presence_flag(operand.name) == nullptr;
    remarks.push_back(acts_as_filled ? "optional, as if " + operand.when_absent->text()
                                     : "optional");
  }
  if (operand.content == Operand::Content::distinct_indices) remarks.emplace_back("distinct");
  if (operand.read_when) remarks.push_back("read when " + operand.read_when->text());
  if (!operand.over.empty()) remarks.push_back("may be " + listed(operand.over, "or"));
  return {"const DLTensor* " + operand.name + ";", joined(remarks, "; ")};
}

Field setting(const char* type, const std::string& name, const std::string& fallback,
              const std::string& comment) {
  return {fmt::format("{} {};", type, name), comment,
          fallback == "0" ? "" : fmt::format("args.{} = {}", name, fallback)};
}

Field field_for(const Dimension& dimension) {
  const std::string least = std::to_string(dimension.least);
  return setting("int64_t", dimension.name, least, "default " + least);
}

Field field_for(const Parameter& parameter) {
  using Kind = Parameter::Kind;
  const std::string& name = parameter.name;
  if (parameter.kind == Kind::segment) {
    return setting("int64_t", name, "0",
                   fmt::format("default 0, for all; {} to a segment", parameter.divides));
  }
  if (parameter.kind == Kind::choice) {
    return setting("int64_t", name, "0",
                   fmt::format("default {}; a {}", constant_for(parameter.choices.front()),
                               enum_for(parameter)));
  }
  const char* type = parameter.kind == Kind::real ? "double" : "int64_t";
  std::string domain = parameter.domain.names().empty() ? "" : "; " + parameter.domain.text();
  if (parameter.kind == Kind::flag) domain = "; 0 or 1";
  if (!parameter.fallback.names().empty())
    return setting(type, name, "-1", "default -1, for " + parameter.fallback.text() + domain);
  // As the contract spells it, for the C compiler to round.
  std::string fallback = parameter.fallback.text();
  if (fallback.ends_with("inf")) fallback.replace(fallback.size() - 3, 3, kInfinityInC);
  return setting(type, name, fallback, "default " + fallback + domain);
}

std::vector<Field> fields_of(const Contract& contract) {
  std::vector<Field> fields;
  for (const std::string& name : contract.fields()) {
    if (const Operand* operand = contract.operand(name)) {
      fields.push_back(field_for(*operand, contract));
    } else if (const Parameter* parameter = contract.parameter(name)) {
      fields.push_back(field_for(*parameter));
    } else {
      fields.push_back(field_for(*find_named(contract.dimensions, name)));
    }
  }
  return fields;
}

// What the fields' comments take for granted: the types' letters, derived sizes and limits.
Words conditions_of(const Contract& contract) {
  Words conditions;
  if (contract.dtypes.size() > 1) {
    Words types;
    for (const DType type : contract.dtypes) types.push_back(name_of(type));
    conditions.push_back("T is " + listed(types, "or"));
  }
  if (std::ranges::any_of(contract.operands, &Operand::second_type))
    conditions.emplace_back("U is any one storage type");
  for (const Dimension& dimension : contract.dimensions) {
    if (dimension.only) {
      conditions.push_back(dimension.name + " is " +
                           (dimension.only->others_up_to > 0
                                ? fmt::format("from 1 to {}", dimension.only->others_up_to)
                                : dimension.only->words));
      continue;
    }
    if (dimension.least > 0)
      conditions.push_back(fmt::format("{} >= {}", dimension.name, dimension.least));
    if (dimension.multiple_of > 1) {
      conditions.push_back(
          fmt::format("{} is a multiple of {}", dimension.name, dimension.multiple_of));
    }
  }
  for (const Parameter& parameter : contract.parameters) {
    if (parameter.kind == Parameter::Kind::derived)
      conditions.push_back(parameter.name + " = " + parameter.fallback.text());
    if (parameter.is_type) {
      Words types = parameter.choices;
      std::ranges::replace(types, "storage", "T");
      conditions.push_back(fmt::format("Q, the {}, is {}", parameter.name, listed(types, "or")));
    }
    if (parameter.presence_of.empty()) continue;
    conditions.push_back(fmt::format(
        "`{}` means that {} {}", parameter.name, listed(parameter.presence_of, "and"),
        parameter.presence_of.size() == 1 ? "is present" : "are present, which come together"));
  }
  for (const Expression& condition : contract.needs) conditions.push_back(condition.text());
  if (contract.domain) conditions.push_back(contract.domain->words);
  return conditions;
}

// OP_VARIANT with the fields of OP takes OP's struct, so that one set of arguments serves both.
const Contract* base_of(const Contract& contract, const std::vector<const Contract*>& contracts) {
  const auto found = std::ranges::find_if(contracts, [&](const Contract* other) {
    return other->family == contract.family && contract.name.starts_with(other->name + "_") &&
           std::ranges::equal(fields_of(*other), fields_of(contract), {}, &Field::declaration,
                              &Field::declaration);
  });
  return found == contracts.end() ? nullptr : *found;
}

std::string struct_of(const std::string& op, const std::vector<Field>& fields) {
  std::size_t widest = 0;
  for (const Field& field : fields) widest = std::max(widest, field.declaration.size());
  std::string text = fmt::format("typedef struct kassay_{}_args {{\n  KASSAY_ARGS_HEAD;\n", op);
  for (const Field& field : fields)
    text += commented(fmt::format("  {:{}} ", field.declaration, widest), {field.comment});
  return text + fmt::format("}} kassay_{}_args;\n", op);
}

std::string functions_of(const std::string& op, const std::vector<Field>& fields) {
  Words defaults;
  for (const Field& field : fields) {
    if (!field.assignment.empty()) defaults.push_back(field.assignment + ";");
  }
  if (defaults.empty()) defaults.emplace_back(";");
  defaults.back().back() = ')';
  return wrapped("KASSAY_OP(" + op + ",", defaults, "         ") + "\n";
}

std::string declaration_of(const Contract& contract, const Contract* base) {
  Words paragraphs{contract.meaning};
  for (const std::string& condition : conditions_of(contract))
    paragraphs.push_back("- " + condition);
  const std::vector<Field> fields = fields_of(contract);
  return commented("", paragraphs) +
         (base != nullptr
              ? fmt::format("typedef kassay_{}_args kassay_{}_args;\n", base->name, contract.name)
              : struct_of(contract.name, fields)) +
         functions_of(contract.name, fields);
}

std::string enums_of(const std::vector<const Contract*>& contracts) {
  std::map<std::string, Words> enums;
  for (const Contract* contract : contracts) {
    for (const Parameter& parameter : contract->parameters) {
      if (parameter.kind != Parameter::Kind::choice || parameter.is_type) continue;
      const auto entry = enums.try_emplace(enum_for(parameter), parameter.choices).first;
      if (entry->second == parameter.choices) continue;
      throw std::invalid_argument(
          fmt::format("{} of {} would be a {}, which has other words: end its name differently",
                      parameter.name, contract->name, entry->first));
    }
  }
  std::string text;
  for (const auto& [type, words] : enums) {
    Words constants;
    for (const std::string& word : words)
      constants.push_back(fmt::format("  {} = {}", constant_for(word), constants.size()));
    text += fmt::format("\ntypedef enum {0} {{\n{1}\n}} {0};\n", type, joined(constants, ",\n"));
  }
  return text;
}

std::string head(const std::string& subject) {
  return commented("", {subject, "Written from the contracts by the build; do not edit."}) +
         "#pragma once\n";
}

}  // namespace

std::map<std::string, std::string> c_headers(const std::vector<const Contract*>& contracts) {
  std::map<std::string, std::string> families;
  for (const Contract* contract : contracts)
    families[contract->family] += "\n" + declaration_of(*contract, base_of(*contract, contracts));

  std::map<std::string, std::string> headers;
  std::string includes;
  for (const auto& [family, ops] : families) {
    const std::string path = "kassay/kernels/" + family + ".h";
    includes += "#include \"" + path + "\"\n";
    headers[path] = fmt::format(
        "{}\n{}#include \"kassay/kernels/abi.h\"\n#include \"kassay/kernels/choices.h\"\n{}",
        head("The " + family + " family. abi.h explains how an op is called."),
        ops.find(kInfinityInC) == std::string::npos ? "" : "#include <math.h>\n\n", ops);
  }
  headers["kassay/kernels/choices.h"] =
      head("The values of the fields that are choices.") + enums_of(contracts);
  headers["kassay/kernels.h"] =
      head(
          "The C interface of libkassay_kernels.so. kernels/abi.h explains how an op is called, "
          "and `kassay describe OP` gives its whole contract.") +
      "\n" + includes;
  return headers;
}

}  // namespace kassay
