#include "program/call_site.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

namespace kassay::emulator {
namespace {

std::atomic<PythonSiteFunction> python_site_function = nullptr;

struct Line {
  std::string function;
  std::string place;
};

std::string quoted_for_shell(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

// One for each inlined function, the innermost first. binutils is wherever nvcc can link.
std::vector<Line> look_up(const Frame& frame) {
  const std::string command = fmt::format("addr2line -f -i -e {} {:#x} 2>/dev/null </dev/null",
                                          quoted_for_shell(frame.object), frame.offset);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command.c_str(), "re"),
                                                               pclose);
  const auto next = [&] {
    std::string text;
    for (int letter = 0; output && (letter = std::fgetc(output.get())) != EOF && letter != '\n';)
      text += static_cast<char>(letter);
    return text.substr(0, text.find(" (discriminator"));
  };
  std::vector<Line> lines;
  for (std::string function; !(function = next()).empty();) lines.push_back({function, next()});
  return lines;
}

const std::vector<Line>& lines_at(const Frame& frame) {
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<std::pair<std::string, std::size_t>, std::vector<Line>>;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace({frame.object, frame.offset});
  if (is_new) entry->second = look_up(frame);
  return entry->second;
}

bool is_users(const std::string& place) {
  constexpr std::array kOthers{"??",           ":?",     ".stub.c:",         "/cuda_runtime.h:",
                               "/crt/",        "/cccl/", "/include/thrust/", "/include/cub/",
                               "/include/c++/"};
  return std::ranges::none_of(kOthers,
                              [&](const char* part) { return place.find(part) != place.npos; });
}

// For <<<...>>>, nvcc writes a stub, and around it a host function with the kernel's name and line.
std::string native_site() {
  constexpr std::size_t kMostFrames = 24;
  std::vector<Frame> frames = calling_frames();
  frames.erase(std::ranges::find_if(frames,
                                    [](const Frame& frame) {
                                      return frame.object.find("/libc.so") != std::string::npos;
                                    }),
               frames.end());
  std::string stub;
  for (const Frame& frame : std::span(frames).first(std::min(frames.size(), kMostFrames))) {
    for (const auto& [function, place] : lines_at(frame)) {
      if (function.find("__device_stub_") != std::string::npos) {
        stub = function;
        continue;
      }
      if (!std::exchange(stub, {}).empty()) continue;
      if (is_users(place)) return place;
    }
  }
  return frames.empty() ? "" : fmt::format("{}+{:#x}", frames[0].object, frames[0].offset);
}

}  // namespace

std::vector<Frame> calling_frames() {
  std::array<void*, 64> addresses{};
  const std::size_t count = backtrace(addresses.data(), addresses.size());
  std::vector<Frame> frames;
  const link_map* own = nullptr;
  for (void* const address : std::span(addresses).first(count)) {
    const char* const call = static_cast<const char*>(address) - 1;
    Dl_info info{};
    link_map* object = nullptr;
    if (dladdr1(call, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) continue;
    if (own == nullptr) own = object;
    if (object == own) continue;
    std::error_code unreadable;
    frames.push_back({*object->l_name != '\0'
                          ? object->l_name
                          : std::filesystem::read_symlink("/proc/self/exe", unreadable).string(),
                      info.dli_sname != nullptr ? info.dli_sname : "",
                      reinterpret_cast<std::uintptr_t>(call) - object->l_addr});
  }
  return frames;
}

std::string call_site() {
  std::array<char, 4096> text{};
  if (const PythonSiteFunction ask = python_site_function) ask(text.data(), text.size());
  return text[0] != '\0' ? text.data() : native_site();
}

void set_python_site_function(PythonSiteFunction function) { python_site_function = function; }

}  // namespace kassay::emulator
