// Writes a C program that holds the public headers against the contracts: the place and type of
// every field, and its default. The harness builds each struct from the contract alone.
#include <fmt/format.h>

#include "compare/base/files.hpp"
#include "compare/contract/contract.hpp"

using namespace kassay;

int main(int /*argc*/, char** argv) {
  std::string text = R"(#include <stdio.h>
#include "kassay/kernels.h"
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
    for (const Parameter& parameter : contract->parameters) {
      const bool is_real = parameter.kind == Parameter::Kind::real;
      field(parameter.name, is_real ? "double" : "int64_t",
            is_real ? parameter.fallback.text() : "0");
    }
    text += fmt::format("    EXPECT(args.size == {0} && sizeof args == {0});\n  }}\n", offset);
  }
  write_file(argv[1], text + "  return failures > 0;\n}\n");
}
