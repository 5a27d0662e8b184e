#include "tools/kassay/provenance.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "compare/base/files.hpp"
#include "compare/base/text.hpp"

namespace kassay::cli {
namespace {

// Both machine code and PTX carry "Cuda compilation tools, release 13.0, V13.0.88".
std::string nvcc_of(const std::filesystem::path& file) {
  constexpr std::uintmax_t kLargestLibrary = std::uintmax_t{1} << 30U;
  std::error_code unreadable;
  if (std::filesystem::file_size(file, unreadable) > kLargestLibrary) return {};
  const std::string bytes = read_file(file, kLargestLibrary);
  const std::size_t mark = bytes.find(", V", bytes.find("Cuda compilation tools, release"));
  if (mark == std::string::npos) return {};
  const std::size_t first = mark + 3;
  return "nvcc " + bytes.substr(first, bytes.find_first_not_of("0123456789.", first) - first);
}

}  // namespace

std::string compilers_of(const std::vector<Candidate>& candidates) {
  std::set<std::filesystem::path> files;
  std::set<std::string> compilers;
  for (const Candidate& candidate : candidates) {
    if (const auto* native = std::get_if<NativeCode>(&candidate.code))
      files.insert(native->library);
    if (const auto* bound = std::get_if<BoundCode>(&candidate.code);
        bound != nullptr && !bound->function)
      files.insert(bound->file);
    if (std::holds_alternative<CpuCode>(candidate.code)) compilers.insert(KASSAY_HOST_COMPILER);
  }
  for (const std::filesystem::path& file : files) compilers.insert(nvcc_of(file));
  compilers.erase("");
  return fmt::to_string(fmt::join(compilers, "; "));
}

std::string commit_of(const std::filesystem::path& folder) {
  const std::string command =
      fmt::format("git -C {} describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null",
                  shell_word(folder.string()));
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> git(popen(command.c_str(), "r"), pclose);
  std::array<char, 128> word{};
  return git && std::fscanf(git.get(), "%127s", word.data()) == 1 ? word.data() : "";
}

}  // namespace kassay::cli
