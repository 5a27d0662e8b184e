#include "compare/base/files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "compare/base/error.hpp"

namespace kassay {

std::string read_file(const std::filesystem::path& path, std::uintmax_t limit) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw InputError(fmt::format("cannot read {}: {}", path.string(), error.message()));
  if (size > limit) {
    throw InputError(
        fmt::format("{} has {} bytes, and the limit is {}", path.string(), size, limit));
  }
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary)
           .read(contents.data(), static_cast<std::streamsize>(size))) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  return contents;
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code error;
  // A rename would replace a link, a pipe or a device instead of writing to it.
  const fs::file_status status = fs::symlink_status(path, error);
  const bool direct = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path draft =
      direct ? path : fs::path(fmt::format("{}.{}.part", path.string(), getpid()));
  fs::create_directories(path.parent_path(), error);

  std::ofstream file(draft, std::ios::binary);
  file.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string reason = std::strerror(errno);
    if (!direct) fs::remove(draft, error);
    throw InputError(fmt::format("cannot write {}: {}", path.string(), reason));
  }
}

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "kassay-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), pattern);
  path = pattern;
}

ScratchFolder::~ScratchFolder() { std::filesystem::remove_all(path); }

}  // namespace kassay
