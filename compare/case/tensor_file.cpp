#include "compare/case/tensor_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zip.h>

#include <cstring>
#include <fstream>
#include <regex>

#include "contracts/types/error.hpp"

namespace kassay {
namespace {

namespace fs = std::filesystem;
using Readers = ByName<std::function<GivenTensor()>>;

ByteSource from_file(const fs::path& path, std::uint64_t start = 0) {
  auto file = std::make_shared<std::ifstream>(path, std::ios::binary);
  if (!*file || fs::is_directory(path))
    throw InputError(*file ? "it is a folder" : std::strerror(errno));
  file->seekg(static_cast<std::streamoff>(start));
  return [file](std::size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(file->read(bytes.data(), static_cast<std::streamsize>(count)).gcount());
    return bytes;
  };
}

double integer_in(const char* bytes, const ElementFormat& format) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes, format.bytes);
  const auto spare = 64 - 8 * format.bytes;
  return format.kind == DTypeInfo::Kind::signed_integer
             ? static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare)
             : static_cast<double>(bits);
}

Readers open_npz(const fs::path& path) {
  int code = 0;
  zip_t* const opened = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (opened == nullptr) throw InputError("it is a zip archive that is cut short or damaged");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  Readers readers;
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    const char* const known = zip_get_name(opened, index, 0);
    const std::string name = known != nullptr ? known : "";
    if (name.ends_with(".pkl"))
      throw InputError("it is a pickle from torch.save: use safetensors.torch.save_file");
    if (!name.ends_with(".npy")) continue;
    readers[name.substr(0, name.size() - 4)] = [archive, index] {
      const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
          zip_fopen_index(archive.get(), index, 0), zip_fclose);
      if (!member) throw InputError(zip_strerror(archive.get()));
      const ByteSource source = [&](std::size_t count) {
        std::string bytes(count, '\0');
        const zip_int64_t read = zip_fread(member.get(), bytes.data(), count);
        if (read < 0) throw InputError(zip_file_strerror(member.get()));
        bytes.resize(read);
        return bytes;
      };
      GivenTensor given = read_npy(source);
      // The checksum is compared at the member's end.
      source(1);
      return given;
    };
  }
  return readers;
}

ElementFormat safetensors_format(const std::string& name) {
  using enum DTypeInfo::Kind;
  for (const DTypeInfo& format : kDTypes) {
    if (format.kind == real && format.names.safetensors == name)
      return {real, format.bytes, parse_dtype(format.name)};
  }
  if (name == "BOOL") return {unsigned_integer, 1};
  if (!std::regex_match(name, std::regex("[IU](8|16|32|64)")))
    throw InputError(fmt::format("kassay does not read the type {}", name));
  return {name[0] == 'I' ? signed_integer : unsigned_integer, std::stoul(name.substr(1)) / 8};
}

Readers open_safetensors(const fs::path& path) {
  const std::optional<SafetensorsHeader> header = read_safetensors_header(from_file(path));
  if (!header) throw InputError("it is not safetensors, .npy or .npz");
  Readers readers;
  for (const auto& tensor : header->tensors) {
    readers[tensor.first] = [path, entry = tensor.second] {
      const ElementFormat format = safetensors_format(entry.dtype);
      GivenTensor given = read_elements(from_file(path, entry.first), format, entry.shape);
      if (entry.bytes != given.tensor.size() * format.bytes)
        throw InputError(
            fmt::format("its shape {} does not fit its {} bytes", entry.shape, entry.bytes));
      return given;
    };
  }
  return readers;
}

template <class Body>
auto naming(const std::string& place, Body body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot use {}: {}", place, error.what()));
  }
}

}  // namespace

// Memory is touched only as elements arrive, so a header cannot claim it.
GivenTensor read_elements(const ByteSource& source, ElementFormat format, Shape shape) {
  constexpr Size kRun = 1 << 16;
  if (shape.empty()) shape = {1};
  double elements = 1;
  for (const Size size : shape) elements *= static_cast<double>(std::max<Size>(size, 1));
  if (std::ranges::min(shape) < 0 || elements > kMostGivenElements)
    throw InputError(fmt::format("its shape is {}, and the limit is 2^28 elements", shape));
  const bool is_real = format.kind == DTypeInfo::Kind::real;
  const bool is_i8 = format.kind == DTypeInfo::Kind::signed_integer && format.bytes == 1;
  GivenTensor given{.type = is_i8 ? DType::i8 : format.type};
  given.tensor.shape = shape;
  Storage<double>& values = given.tensor.values;
  values.reserve(element_count(shape));
  for (Size done = 0, all = element_count(shape); done < all; done += kRun) {
    const Size count = std::min(kRun, all - done);
    std::string bytes = source(count * format.bytes);
    if (bytes.size() < count * format.bytes)
      throw InputError(
          fmt::format("it is cut short: the shape {} needs {} bytes", shape, all * format.bytes));
    values.resize(done + count);
    for (Size index = 0; index < count && (format.big_endian || !is_real); ++index) {
      char* const element = &bytes[index * format.bytes];
      if (format.big_endian) std::reverse(element, element + format.bytes);
      if (!is_real) values[done + index] = integer_in(element, format);
    }
    if (is_real)
      decode(given.type, reinterpret_cast<const std::byte*>(bytes.data()),
             std::span(values).subspan(done));
  }
  return given;
}

Readers open_tensors(const fs::path& path) {
  const std::string start = naming(path.string(), [&] { return from_file(path)(6); });
  if (start == "\x93NUMPY") {
    return {{path.stem().string(),
             [path] { return naming(path.string(), [&] { return read_npy(from_file(path)); }); }}};
  }
  Readers readers = naming(path.string(), [&] {
    return start.starts_with("PK\3\4") ? open_npz(path) : open_safetensors(path);
  });
  for (auto& [name, reader] : readers) {
    reader = [read = reader, place = fmt::format("{} of {}", name, path.string())] {
      return naming(place, read);
    };
  }
  return readers;
}

}  // namespace kassay
