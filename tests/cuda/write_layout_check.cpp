// Writes a C program that holds the public headers against the contracts: the place and type of
// every field, and its default. The harness builds each struct from the contract alone.
#include <fmt/format.h>

#include "compare/base/files.hpp"
#include "compare/contract/contract.hpp"

using namespace kassay;

int main(int /*argc*/, char** argv) {
  std::string text = R"(#include <stdio.h>
#include "kassay/kernels.h"
#define inf __builtin_inf()
#define EXPECT(holds) if (!(holds)) failures += printf("%s: not so: %s\n", op, #holds) > 0
int main(void) {
  int failures = 0;
)";
  for (const Contract* contract : catalogue()) {
    text += fmt::format(
        "  {{\n    const char* op = \"{0}\";\n    const kassay_{0}_args args = "
        "kassay_{0}_init();\n",
        contract->name);
    int offset = 8;
    const auto field = [&](const std::string& name, const char* type, const std::string& fallback) {
      text += fmt::format(
          "    EXPECT(offsetof(kassay_{0}_args, {1}) == {2} && _Generic(args.{1}, {3}: 1, default: "
          "0) && args.{1} == {4});\n",
          contract->name, name, offset, type, fallback);
      offset += 8;
    };
    field("workspace", "void*", "NULL");
    field("workspace_bytes", "size_t", "0");
    for (const Operand& operand : contract->operands)
      field(operand.name, "const DLTensor*", "NULL");
    for (const std::string& name : contract->passed_settings()) {
      const Parameter* parameter = contract->parameter(name);
      if (parameter == nullptr) {
        field(name, "int64_t", std::to_string(find_named(contract->dimensions, name)->least));
      } else if (parameter->kind == Parameter::Kind::real) {
        field(name, "double",
              parameter->fallback.names().empty() ? parameter->fallback.text() : "-1");
      } else if (parameter->kind == Parameter::Kind::integer ||
                 parameter->kind == Parameter::Kind::flag) {
        field(name, "int64_t",
              parameter->fallback.names().empty() ? parameter->fallback.text() : "-1");
      } else {
        field(name, "int64_t", "0");
      }
    }
    text += fmt::format("    EXPECT(args.size == {0} && sizeof args == {0});\n  }}\n", offset);
  }
  write_file(argv[1], text + "  return failures > 0;\n}\n");
}
