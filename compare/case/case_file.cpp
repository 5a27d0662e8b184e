#include "compare/case/case_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "compare/base/error.hpp"
#include "compare/base/files.hpp"

namespace kassay {
namespace {

using nlohmann::json;

constexpr int kFormat = 1;
constexpr std::uintmax_t kLargestFile = std::uintmax_t{1} << 31U;
constexpr std::uint64_t kLargestHeader = 1 << 16;
constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);

Recipe recipe_in(const json& header) {
  const json metadata = header.value("__metadata__", json::object());
  if (!metadata.contains("kassay_format"))
    throw InputError(
        "it is a safetensors file, but kassay did not save it; for tensors of your own, give --op");
  const std::string format = metadata.at("kassay_format");
  if (format != std::to_string(kFormat)) {
    throw InputError(fmt::format(
        "it has format {}, and this kassay reads format {}: use a newer one", format, kFormat));
  }
  return json::parse(metadata.at("kassay_case").get<std::string>());
}

Tensor tensor_in(const json& header, std::string_view body, const std::string& name,
                 const Recipe& recipe) {
  if (!header.contains(name)) throw InputError(fmt::format("tensor {} is missing", name));
  const json& entry = header.at(name);
  const Shape shape = recipe.shape(name);
  const DType type = recipe.slots.at(name).type;
  if (entry.at("shape").get<Shape>() != shape ||
      entry.at("dtype").get<std::string>() != info(type).safetensors_name) {
    throw InputError(fmt::format("tensor {} must be {} of shape {}", name, name_of(type), shape));
  }
  const std::array<std::uint64_t, 2> range = entry.at("data_offsets");
  if (range[0] > range[1] || range[1] > body.size() ||
      range[1] - range[0] != element_count(shape) * info(type).bytes) {
    throw InputError(fmt::format("tensor {} is cut short", name));
  }
  Tensor tensor(shape);
  decode(type, reinterpret_cast<const std::byte*>(body.data() + range[0]), tensor.values);
  return tensor;
}

}  // namespace

std::string encode_case(const Case& subject) {
  json header;
  header["__metadata__"] = {{"kassay_format", std::to_string(kFormat)},
                            {"kassay_case", json(static_cast<const Recipe&>(subject)).dump()}};
  std::string body;
  for (const auto& [name, tensor] : subject.tensors) {
    const DType type = subject.slots.at(name).type;
    const std::size_t begin = body.size();
    body.resize(begin + tensor.values.size() * info(type).bytes);
    encode(type, tensor.values, reinterpret_cast<std::byte*>(body.data() + begin));
    header[name] = {{"dtype", info(type).safetensors_name},
                    {"shape", tensor.shape},
                    {"data_offsets", {begin, body.size()}}};
  }
  std::string text = header.dump();
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text + body;
}

Case decode_case(std::string_view bytes) {
  std::uint64_t length = 0;
  if (bytes.size() >= kLengthBytes) std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length == 0 || length > kLargestHeader)
    throw InputError(
        "it is not a safetensors file with a header of at most 64 KiB; for tensors of your own, "
        "give --op");
  if (length > bytes.size() - kLengthBytes) throw InputError("its header is cut short");
  try {
    const json header = json::parse(bytes.substr(kLengthBytes, length));
    Case subject{recipe_in(header)};
    for (const Operand& operand : subject.contract->case_operands) {
      if (!subject.has_values(operand)) continue;
      subject.tensors[operand.name] =
          tensor_in(header, bytes.substr(kLengthBytes + length), operand.name, subject);
    }
    return subject;
  } catch (const json::exception& error) {
    throw InputError(fmt::format("its header is damaged: {}", error.what()));
  }
}

void save_case(const std::filesystem::path& path, const Case& subject) {
  write_file(path, encode_case(subject));
}

Case load_case(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kLargestFile);
  try {
    return decode_case(bytes);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is not a usable case: {}", path.string(), error.what()));
  }
}

}  // namespace kassay
