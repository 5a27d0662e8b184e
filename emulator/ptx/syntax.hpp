// PTX as it was written. Every string_view points into the module's text.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kassay::emulator {

enum class Type : std::uint8_t {
  // clang-format off
  pred, b8, b16, b32, b64, u8, u16, u32, u64, s8, s16, s32, s64,
  f16, f16x2, bf16, bf16x2, tf32, f32, f64, e4m3, e5m2,
  // clang-format on
};

std::optional<Type> type_named(std::string_view name);  // without the dot
unsigned size_of(Type type);                            // bytes
inline bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
inline bool is_integer(Type type) { return type >= Type::b8 && type <= Type::s64; }
inline bool is_float(Type type) { return type >= Type::f16; }

enum class Space : std::uint8_t {
  generic,
  global,
  constant,
  shared,
  local,
  parameter,
  reg,
  cluster,  // shared::cluster
};

namespace ptx {

struct Literal {
  enum class Kind { integer, f32, f64 };
  Kind kind = Kind::integer;
  std::uint64_t bits = 0;

  [[nodiscard]] std::uint64_t as(Type type) const;
};

struct Operand {
  // `list` is {a, b} or a call's (a, b); `pair` is a|b.
  enum class Kind { name, literal, address, list, pair };
  Kind kind = Kind::literal;
  std::string_view name;       // empty in an absolute address
  std::string_view component;  // ".x" of %tid.x
  Literal literal;             // also the offset after a name
  bool negated = false;
  std::vector<Operand> items;
};

struct SourceLine {
  std::uint32_t file = 0;
  std::uint32_t line = 0;  // 0 when unknown
};

struct Operation {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  // without their dots
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  std::uint32_t line = 0;
  SourceLine source;     // the innermost inlined function
  SourceLine call_site;  // where the kernel's own text leads to it

  [[nodiscard]] std::string spelling() const;  // "ld.global.f32"
};

// An address inside an initialiser.
struct Relocation {
  std::uint64_t offset = 0;
  std::string_view symbol;
  std::uint64_t addend = 0;
};

struct Variable {
  std::string_view name;
  Space space = Space::reg;
  Type type = Type::b8;
  unsigned vector = 1;
  std::uint64_t size = 0;  // bytes; 0 for `name[]`
  std::uint64_t alignment = 1;
  std::optional<std::uint64_t> range;  // N of %r<N>
  bool external = false;
  bool is_visible = false;            // to other modules
  std::vector<std::uint8_t> initial;  // may be shorter than `size`; the rest is zero
  std::vector<Relocation> relocations;
  std::uint32_t line = 0;
};

struct Label {
  std::string_view name;
  std::vector<std::string_view> targets;  // of a .branchtargets list
  std::uint32_t line = 0;
};
struct OpenScope {};
struct CloseScope {};
using Statement = std::variant<Operation, Variable, Label, OpenScope, CloseScope>;

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::uint64_t max_threads = 0;                // .maxntid, multiplied out
  std::vector<std::uint64_t> required_threads;  // .reqntid, three extents or none
  std::uint64_t max_registers = 0;              // .maxnreg
  std::uint64_t min_blocks = 0;                 // .minnctapersm
  std::vector<std::uint64_t> required_cluster;  // .reqnctapercluster, three extents or none
  std::uint64_t max_cluster_blocks = 0;         // .maxclusterrank
  bool needs_cluster = false;                   // .explicitcluster
  bool blocks_are_clusters = false;             // .blocksareclusters
  std::optional<std::string_view> body;         // not yet parsed
  std::uint32_t line = 0;                       // of the body's "{"
};

struct Module {
  unsigned target = 0;     // 80 for sm_80
  char target_suffix = 0;  // 'a', 'f' or none
  std::map<std::string_view, Function> functions;
  std::map<std::string_view, Variable> variables;
  std::map<std::uint32_t, std::string_view> files;
};

// Reads the declarations, and only finds where each body lies.
Module parse_module(std::string_view text);
std::vector<Statement> parse_body(const Function& function);

}  // namespace ptx
}  // namespace kassay::emulator
