#include "compare/candidate/binding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <boost/algorithm/string/trim.hpp>

#include "compare/candidate/toml_value.hpp"

namespace kassay {
namespace {

const std::vector<std::string> kFileKeys{"library", "ptx", "kernel"};
const std::vector<std::string> kKernelKeys{
    "op",     "symbol",  "name",   "args",   "library", "ptx",       "grid",
    "block",  "shared",  "dtypes", "as",     "fixed",   "inplace",   "clobbers",
    "zeroed", "where",   "assume", "chain",  "align",   "workspace", "returns",
    "math",   "compute", "claims", "expect", "any_size"};
const std::vector<std::string> kExpectKeys{"check", "reason", "where", "values", "case"};
const std::vector<std::string> kScalarTypes{"i32", "u32", "i64", "u64", "f32", "f64"};
constexpr Size kLargestAlignment = 256;

// Reads one [[kernel]] table.
class KernelReader {
 public:
  KernelReader(const TomlValue& file, const TomlValue& kernel)
      : file_(file), kernel_(kernel), contract_(kernel.require("op").parsed(find_contract)) {
    for (const auto& [name, value] : contract_.constants()) visible_.push_back(name);
    visible_.emplace_back("dtype");
    for (const Dimension& dimension : contract_.dimensions) visible_.push_back(dimension.name);
    for (const Parameter& parameter : contract_.parameters) visible_.push_back(parameter.name);
    for (const Operand& operand : contract_.operands) {
      std::size_t rank = 0;
      for (const auto& shape : operand.shapes) rank = std::max(rank, shape.size());
      for (std::size_t axis = 0; axis < rank; ++axis)
        visible_.push_back(fmt::format("{}.stride{}", operand.name, axis));
      (operand.is_output() ? outputs_ : inputs_).push_back(operand.name);
    }
  }

  Candidate read() {
    candidate_.contract = &contract_;
    candidate_.origin = kernel_.place();
    candidate_.binding_text = kernel_.canonical_text();
    candidate_.name = kernel_.find("name").value_or(kernel_.require("symbol")).text();
    read_code();
    read_types();
    read_settings();
    read_memory_use();
    read_operand_coverage();
    read_arithmetic();
    for (const TomlValue& claim : items("claims")) read_claim(claim);
    for (const TomlValue& entry : items("expect")) read_known_failure(entry);
    return candidate_;
  }

 private:
  [[nodiscard]] std::vector<TomlValue> items(const std::string& key) const {
    const auto value = kernel_.find(key);
    return value ? value->items() : std::vector<TomlValue>();
  }

  [[nodiscard]] std::vector<TomlValue> entries(const std::string& key, std::string_view kind,
                                               const std::vector<std::string>& keys) const {
    const auto value = kernel_.find(key);
    if (!value) return {};
    value->allow_keys(kind, keys);
    return value->entries();
  }

  [[nodiscard]] std::vector<std::string> names(const std::string& key, std::string_view kind,
                                               const std::vector<std::string>& options) const {
    std::vector<std::string> chosen;
    for (const TomlValue& item : items(key)) chosen.push_back(options[item.one_of(kind, options)]);
    return chosen;
  }

  [[nodiscard]] std::vector<Expression> expressions(const TomlValue& at,
                                                    const std::string& text) const {
    auto parsed = at.located([&] { return Expression::list(text); });
    for (const Expression& expression : parsed) {
      for (const std::string& name : expression.names()) {
        if (!contains(visible_, name)) at.fail(unknown("name", name, visible_));
      }
    }
    return parsed;
  }

  [[nodiscard]] Expression expression(const TomlValue& value) const {
    const auto parsed =
        expressions(value, value.is_text() ? value.text() : to_string(value.number()));
    if (parsed.size() != 1) value.fail("must be one expression; join conditions with &&");
    return parsed.front();
  }

  // What an expression names, the code is told.
  Expression told(Expression expression) {
    for (const std::string& name : expression.names()) told_.insert(name);
    return expression;
  }

  Argument read_argument(const TomlValue& item) {
    std::string text = boost::trim_copy(item.text());
    if (const auto colon = text.find(':'); colon != std::string::npos) {
      std::string type = boost::trim_copy(text.substr(0, colon));
      const bool is_array = type.ends_with("[]");
      if (is_array) type.resize(type.size() - 2);
      if (!contains(kScalarTypes, type)) item.fail(unknown("type", type, kScalarTypes));
      Argument argument{.kind = is_array ? Argument::Kind::array : Argument::Kind::scalar,
                        .type = parse_dtype(type)};
      for (const Expression& value : expressions(item, text.substr(colon + 1)))
        argument.values.push_back(told(value));
      if (!is_array && argument.values.size() > 1)
        item.fail(fmt::format("several values need {}[]:", type));
      return argument;
    }
    if (text == "stream") return {.kind = Argument::Kind::stream};
    if (text == "null") return {.kind = Argument::Kind::null};
    if (text == "workspace") return {.kind = Argument::Kind::workspace};

    const bool may_be_null = text.ends_with('?');
    if (may_be_null) text.pop_back();
    const Operand* operand = contract_.operand(text);
    if (operand == nullptr) {
      if (contains(visible_, text))
        item.fail(fmt::format("'{0}' needs its C type, as in \"u64:{0}\" or \"f32:{0}\"", text));
      std::vector<std::string> known = names_of(contract_.operands);
      known.insert(known.end(), {"stream", "null", "workspace"});
      item.fail(unknown("argument", text, known));
    }
    if (may_be_null && !operand->optional)
      item.fail(fmt::format("{} is not optional: drop the '?'", text));
    if (may_be_null) nullable_.insert(text);
    return {.kind = Argument::Kind::operand, .operand = text};
  }

  void read_source(BoundCode& code) const {
    for (const TomlValue* table : {&kernel_, &file_}) {
      const auto library = table->find("library");
      const auto ptx = table->find("ptx");
      if (library && ptx) ptx->fail("give either 'library' or 'ptx', and not both");
      if (!library && !ptx) continue;
      code.is_ptx = ptx.has_value();
      code.file = (ptx ? ptx : library)->path();
      return;
    }
    kernel_.fail(
        "'library' or 'ptx' is missing: name the file with the kernel, here or at the top");
  }

  std::vector<Expression> read_extent(const std::string& key) {
    const TomlValue value = kernel_.require(key);
    std::vector<Expression> extent;
    for (const TomlValue& item : value.items()) extent.push_back(told(expression(item)));
    if (extent.empty() || extent.size() > 3)
      value.fail("must be an expression, or a list of up to three");
    return extent;
  }

  void read_code() {
    BoundCode code{.symbol = kernel_.require("symbol").text()};
    read_source(code);
    const TomlValue arguments = kernel_.require("args");
    for (const TomlValue& item : arguments.items()) code.arguments.push_back(read_argument(item));
    const auto passes = [&](Argument::Kind kind) {
      return std::ranges::count(code.arguments, kind, &Argument::kind) > 0;
    };

    const auto workspace = kernel_.find("workspace");
    if (workspace) code.workspace = expression(*workspace);
    if (workspace && !passes(Argument::Kind::workspace))
      workspace->fail("\"workspace\" is missing from args");
    if (!workspace && passes(Argument::Kind::workspace))
      arguments.fail("give the workspace's size in bytes with the key 'workspace'");

    if (code.is_ptx) {
      if (passes(Argument::Kind::stream))
        arguments.fail("a PTX kernel takes no stream: kassay launches it");
      code.grid = read_extent("grid");
      code.block = read_extent("block");
      if (const auto shared = kernel_.find("shared")) code.shared = told(expression(*shared));
    } else {
      for (const char* key : {"grid", "block", "shared"}) {
        if (const auto value = kernel_.find(key))
          value->fail("is for PTX only: a library's launcher chooses its own");
      }
    }
    if (const auto returns = kernel_.find("returns"))
      code.returns_status = returns->one_of("value", {"status", "void"}) == 0;
    candidate_.code = code;
  }

  void read_types() {
    const auto dtypes = kernel_.find("dtypes");
    if (!dtypes) candidate_.dtypes = {DType::f32};
    for (const TomlValue& item : items("dtypes")) {
      const DType type = item.parsed(parse_storage_type);
      if (!contains(contract_.dtypes, type))
        item.fail(fmt::format("{} does not take {}", contract_.name, name_of(type)));
      if (!contains(candidate_.dtypes, type)) candidate_.dtypes.push_back(type);
    }
    if (candidate_.dtypes.empty()) dtypes->fail("must name a dtype");
    for (const TomlValue& entry : entries("as", "operand", names_of(contract_.operands)))
      read_operand_type(entry);
  }

  void read_operand_type(const TomlValue& entry) {
    const Operand& operand = *contract_.operand(entry.key());
    const DType type = entry.parsed(parse_dtype);
    const DType own = operand.type.value_or(DType::f32);
    if (!operand.typed_by.empty()) {
      const std::optional<Size> choice = contract_.choice_of_type(operand, type);
      if (!choice) {
        entry.fail(fmt::format("has the type that {} names: {}", operand.typed_by,
                               fmt::join(contract_.parameter(operand.typed_by)->choices, ", ")));
      }
      fix(entry, operand.typed_by, choice.value_or(0));
    } else if (is_packed(own)) {
      if (!is_integer(type) || info(type).bytes != info(own).bytes)
        entry.fail("is packed in words, and cannot be stored as " + name_of(type));
      return;
    } else if (is_integer(type) && !is_integer(own)) {
      entry.fail("holds real numbers, and cannot be stored as " + name_of(type));
    } else if (is_packed(type) || (operand.may_be_none && !is_signed(type))) {
      entry.fail(fmt::format("{} cannot be stored as {}",
                             is_packed(type) ? "is not packed, and" : "may hold -1, and",
                             name_of(type)));
    }
    candidate_.stored_as[entry.key()] = type;
  }

  void fix(const TomlValue& entry, const std::string& setting, const Number& value) {
    if (candidate_.fixed.try_emplace(setting, value).first->second != value)
      entry.fail("disagrees with another key about " + setting);
  }

  [[nodiscard]] Number fixed_value(const TomlValue& entry) const {
    const Parameter* parameter = contract_.parameter(entry.key());
    if (parameter != nullptr && parameter->kind == Parameter::Kind::choice) {
      return static_cast<Size>(entry.one_of("choice", parameter->choices));
    }
    const Number value = entry.number();
    if ((parameter == nullptr || parameter->kind != Parameter::Kind::real) &&
        !std::holds_alternative<Size>(value)) {
      entry.fail("must be an integer");
    }
    const Expression domain =
        parameter != nullptr ? parameter->domain
                             : fmt::format("{} >= {}", entry.key(),
                                           find_named(contract_.dimensions, entry.key())->least);
    if (!domain.holds({{entry.key(), value}})) entry.fail("the op needs " + domain.text());
    return value;
  }

  void read_settings() {
    std::vector<std::string> settings = names_of(contract_.dimensions);
    for (const Parameter& parameter : contract_.parameters) settings.push_back(parameter.name);
    for (const TomlValue& entry : entries("fixed", "dimension or parameter", settings))
      fix(entry, entry.key(), fixed_value(entry));
    for (const Parameter& parameter : contract_.parameters) {
      if (!told_.contains(parameter.name) && !candidate_.fixed.contains(parameter.name) &&
          parameter.presence_of.empty() && !parameter.only_bounds_indices) {
        candidate_.defaulted.insert(parameter.name);
      }
    }
    if (const auto where = kernel_.find("where")) candidate_.where = expression(*where);
    candidate_.assume = names("assume", "assumption", names_of(contract_.assumptions));
  }

  void read_memory_use() {
    candidate_.inplace.emplace();
    for (const TomlValue& entry : entries("inplace", "output", outputs_)) {
      const auto& allowed = contract_.operand(entry.key())->over;
      if (allowed.empty()) entry.fail("the op does not allow this output in place");
      (*candidate_.inplace)[entry.key()] = allowed[entry.one_of("input to write over", allowed)];
    }
    ByName<Axes>& told = candidate_.told_strides;
    for (const std::string& name : told_) {
      constexpr std::string_view kStride = ".stride";
      if (const auto dot = name.find(kStride); dot != std::string::npos)
        told[name.substr(0, dot)] |= axis_bit(std::stoul(name.substr(dot + kStride.size())));
    }
    candidate_.settle_strides();
    candidate_.clobbers = names("clobbers", "input", inputs_);
    candidate_.zeroed = names("zeroed", "output", outputs_);
    if (const auto align = kernel_.find("align")) {
      const Number bytes = align->number();
      candidate_.align = std::holds_alternative<Size>(bytes) ? std::get<Size>(bytes) : 0;
      if (candidate_.align > kLargestAlignment || candidate_.align < 1 ||
          !std::has_single_bit(static_cast<std::uint64_t>(candidate_.align))) {
        align->fail(fmt::format("must be a power of two up to {}", kLargestAlignment));
      }
    }
  }

  void fix_presence(const std::string& operand, bool present) {
    candidate_.presence[operand] = present;
    const Parameter* flag = contract_.presence_flag(operand);
    if (flag == nullptr) return;
    const Number value = Size{present ? 1 : 0};
    if (candidate_.fixed.try_emplace(flag->name, value).first->second == value) return;
    kernel_.require("args").fail(fmt::format("{} come together, just when {} is true",
                                             fmt::join(flag->presence_of, " and "), flag->name));
  }

  void read_operand_coverage() {
    const TomlValue arguments = kernel_.require("args");
    const auto receives = [&](const std::string& name) {
      return candidate_.receives(*contract_.operand(name));
    };
    if (std::ranges::none_of(outputs_, receives)) {
      arguments.fail(fmt::format(
          "no output is passed: add one of {}, or say with 'inplace' which input it replaces",
          fmt::join(outputs_, ", ")));
    }
    for (const Operand& operand : contract_.operands) {
      if (operand.optional) {
        if (!nullable_.contains(operand.name)) fix_presence(operand.name, receives(operand.name));
      } else if (!receives(operand.name) && (operand.needed_for.empty() ||
                                             std::ranges::any_of(operand.needed_for, receives))) {
        arguments.fail(
            fmt::format("{} needs {}, which is not passed", contract_.name, operand.name));
      }
    }
  }

  void read_arithmetic() {
    if (const auto any = kernel_.find("any_size")) {
      candidate_.any_size = as_real(any->number()) != 0;
      const auto has_others = [](const Dimension& dimension) {
        return dimension.only && dimension.only->others_up_to > 0;
      };
      if (std::ranges::none_of(contract_.dimensions, has_others))
        any->fail(fmt::format("any_size does not apply to {}", contract_.name));
    }
    if (const auto chain = kernel_.find("chain")) candidate_.chain = expression(*chain);
    if (const auto math = kernel_.find("math"))
      candidate_.fast_math = math->one_of("value", {"precise", "fast"}) == 1;
    if (const auto compute = kernel_.find("compute")) {
      candidate_.compute =
          static_cast<Compute>(compute->one_of("value", {"f32", "tf32", "bf16", "f16"}));
    }
  }

  void read_claim(const TomlValue& item) {
    const Check claim = item.parsed(parse_claim);
    if (!contains(contract_.claims(), claim))
      item.fail(fmt::format("{} does not apply to {}", name_of(claim), contract_.name));
    if (!contains(candidate_.claims, claim)) candidate_.claims.push_back(claim);
  }

  void read_known_failure(const TomlValue& entry) {
    entry.allow_keys("key", kExpectKeys);
    const TomlValue check = entry.require("check");
    KnownFailure known{.origin = entry.place(),
                       .check = check.parsed(parse_check),
                       .reason = entry.require("reason").text()};
    if (is_claim(known.check) && !contains(candidate_.claims, known.check)) {
      check.fail(name_of(known.check) + " runs only when it is in 'claims'");
    }
    if (const auto where = entry.find("where")) known.where = expression(*where);
    if (const auto values = entry.find("values")) {
      for (const TomlValue& item : values->items()) {
        known.data.push_back(item.parsed(parse_data));
      }
    }
    if (const auto saved = entry.find("case")) known.saved_case = saved->path();
    candidate_.expect.push_back(known);
  }

  TomlValue file_;
  TomlValue kernel_;
  const Contract& contract_;
  std::vector<std::string> visible_;  // what expressions may name
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::set<std::string> told_;
  std::set<std::string> nullable_;
  Candidate candidate_;
};

// `equivalent` holds a kernel against those of the contract's other ops in the same file.
void find_partners(Candidate& candidate, const std::vector<Candidate>& in_file,
                   const TomlValue& claims) {
  const Equivalence& form = *candidate.contract->equivalent;
  for (const Candidate& other : in_file) {
    if (contains(form.ops, other.contract->name)) candidate.partners.push_back(other);
  }
  for (const std::string& op : form.ops) {
    if (!candidate.partners_for(op).empty()) continue;
    claims.fail(fmt::format("equivalent compares {} with {}, and this file binds no kernel to {}",
                            candidate.contract->name, fmt::join(form.ops, " and "), op));
  }
}

}  // namespace

std::vector<Candidate> load_binding(const std::filesystem::path& path) {
  const toml::table document = read_toml(path);
  const TomlValue file(document, "");
  file.allow_keys("key", kFileKeys);
  const auto kernels = file.find("kernel");
  if (!kernels || kernels->items().empty())
    throw InputError(path.string() + " has no [[kernel]] table (`kassay describe OP` prints one)");

  std::vector<Candidate> candidates;
  for (const TomlValue& kernel : kernels->items()) {
    kernel.allow_keys("key", kKernelKeys);
    candidates.push_back(KernelReader(file, kernel).read());
  }
  const std::vector<Candidate> in_file = candidates;
  for (std::size_t index = 0; const TomlValue& kernel : kernels->items()) {
    Candidate& candidate = candidates[index++];
    if (contains(candidate.claims, Check::equivalent))
      find_partners(candidate, in_file, kernel.require("claims"));
  }
  return candidates;
}

Candidate bind_function(const KeyValue::Table& keys, HostFunction function, bool on_device) {
  const toml::table document = table_of(keys);
  const TomlValue kernel(document, "");
  kernel.allow_keys("key", kKernelKeys);
  Candidate candidate = KernelReader(kernel, kernel).read();
  for (const Check claim : candidate.claims) {
    if (claim == Check::equivalent)
      throw InputError("equivalent needs partners, and so can be claimed only in a binding file");
    if (info(claim).needs_code != CheckInfo::Code::any && !on_device)
      throw InputError(name_of(claim) + " can be claimed only for a function on CUDA tensors");
  }
  auto& code = std::get<BoundCode>(candidate.code);
  code.function = std::move(function);
  code.is_on_device = on_device;
  return candidate;
}

}  // namespace kassay
