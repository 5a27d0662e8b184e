// NumPy's format: a magic string, a version, a header that is a Python literal, and the elements.
#include <fmt/format.h>

#include <cstring>
#include <regex>

#include "compare/case/tensor_file.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

// NumPy itself refuses more than 10,000 bytes.
constexpr std::uint32_t kLargestNpyHeader = 10'000;

std::string header_of(const ByteSource& source) {
  const std::string start = source(8);
  if (start.size() < 8 || !start.starts_with("\x93NUMPY"))
    throw InputError("it is not a NumPy array");
  std::uint32_t length = 0;
  const std::string bytes = source(start[6] == 1 ? 2 : 4);
  std::memcpy(&length, bytes.data(), bytes.size());
  if (length > kLargestNpyHeader)
    throw InputError(
        fmt::format("its header has {} bytes, and the limit is {}", length, kLargestNpyHeader));
  std::string header = source(length);
  if (length == 0 || header.size() < length) throw InputError("its header is cut short");
  return header;
}

std::string field(const std::string& header, const std::string& key, const char* pattern) {
  std::smatch match;
  if (!std::regex_search(header, match, std::regex("'" + key + "': *" + pattern)))
    throw InputError(fmt::format("its header has no plain '{}'", key));
  return match[1];
}

ElementFormat format_of(const std::string& descr) {
  if (descr.ends_with("V2"))
    throw InputError(
        "it holds untyped pairs of bytes, as NumPy saves bf16: use safetensors, or save it as f32");
  if (descr.ends_with("V1") || descr.ends_with("f1"))
    throw InputError("it holds bytes that do not say which fp8 they are: use safetensors");
  if (!std::regex_match(descr, std::regex("[<>|=](f[248]|[iu][1248]|b1)")))
    throw InputError(
        fmt::format("its type '{}' is not a real number, an integer or a boolean", descr));
  using enum DTypeInfo::Kind;
  const auto bytes = static_cast<std::size_t>(descr[2] - '0');
  const bool is_real = descr[1] == 'f';
  return {is_real           ? real
          : descr[1] == 'i' ? signed_integer
                            : unsigned_integer,
          bytes, is_real ? parse_dtype(fmt::format("f{}", 8 * bytes)) : DType::i64,
          descr[0] == '>'};
}

// From elements whose first axis runs fastest.
Tensor in_row_major(const Tensor& given) {
  Tensor result(given.shape);
  for_each_index(given.size(), [&](Size index) {
    Size from = 0;
    Size rest = index;
    for (auto size = given.shape.rbegin(); size != given.shape.rend(); rest /= *size++)
      from = from * *size + rest % *size;
    result.values[index] = given.values[from];
  });
  return result;
}

}  // namespace

GivenTensor read_npy(const ByteSource& source) {
  const std::string header = header_of(source);
  const std::string sizes = field(header, "shape", R"(\(((?:\d{1,18}, ?){0,32}\d{0,18})\))");
  const std::regex number(R"(\d+)");
  Shape shape;
  for (std::sregex_iterator size(sizes.begin(), sizes.end(), number), end; size != end; ++size)
    shape.push_back(std::stoll(size->str()));
  GivenTensor given =
      read_elements(source, format_of(field(header, "descr", "'([^']{0,16})'")), shape);
  if (field(header, "fortran_order", "(True|False)") == "True")
    given.tensor = in_row_major(given.tensor);
  return given;
}

}  // namespace kassay
