#include "compare/candidate/toml_value.hpp"

#include <fmt/format.h>

#include "compare/base/files.hpp"

namespace kassay {

std::string TomlValue::place() const {
  if (!node_->source().path) return "the options";
  return fmt::format("{}:{}", *node_->source().path, node_->source().begin.line);
}

void TomlValue::fail(const std::string& message) const {
  throw InputError(fmt::format("{}: {}{}", place(), key_.empty() ? "" : key_ + ": ", message));
}

std::string TomlValue::text() const {
  if (!is_text()) fail("must be text in quotes");
  return node_->as_string()->get();
}

std::size_t TomlValue::one_of(std::string_view kind,
                              const std::vector<std::string>& options) const {
  const auto found = std::ranges::find(options, text());
  if (found == options.end()) fail(unknown(kind, text(), options));
  return found - options.begin();
}

Number TomlValue::number() const {
  if (node_->is_boolean()) return Size{node_->as_boolean()->get() ? 1 : 0};
  if (node_->is_integer()) return node_->as_integer()->get();
  if (!node_->is_floating_point()) fail("must be a number or a boolean, without quotes");
  return node_->as_floating_point()->get();
}

std::filesystem::path TomlValue::path() const {
  if (!node_->source().path) return text();
  return std::filesystem::path(*node_->source().path).parent_path() / text();
}

std::vector<TomlValue> TomlValue::items() const {
  if (!node_->is_array()) return {*this};
  std::vector<TomlValue> items;
  for (const toml::node& item : *node_->as_array()) items.emplace_back(item, key_);
  return items;
}

const toml::table& TomlValue::table() const {
  if (!node_->is_table()) fail("must be a table, as in { name = value }");
  return *node_->as_table();
}

void TomlValue::allow_keys(std::string_view kind, const std::vector<std::string>& keys) const {
  for (const auto& [key, node] : table()) {
    if (std::ranges::count(keys, key.str()) == 0)
      TomlValue(node, key_).fail(unknown(kind, key.str(), keys));
  }
}

std::vector<TomlValue> TomlValue::entries() const {
  std::vector<TomlValue> entries;
  for (const auto& [key, node] : table()) entries.emplace_back(node, std::string(key.str()));
  return entries;
}

std::optional<TomlValue> TomlValue::find(const std::string& key) const {
  const toml::node* node = table().get(key);
  if (node == nullptr) return std::nullopt;
  return TomlValue(*node, key);
}

TomlValue TomlValue::require(const std::string& key) const {
  const auto found = find(key);
  if (!found) fail(fmt::format("'{}' is missing", key));
  return *found;
}

toml::table read_toml(const std::filesystem::path& path) {
  constexpr std::uintmax_t kLargestFile = 1 << 20;
  return parse_toml(read_file(path, kLargestFile), path);
}

toml::table parse_toml(std::string_view text, const std::filesystem::path& path) {
  try {
    return toml::parse(text, path.string());
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}:{}: not valid TOML: {}", path.string(),
                                 error.source().begin.line, error.description()));
  }
}

}  // namespace kassay
