#include "tools/runner/program.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "compare/device/shared_library.hpp"
#include "compare/support/files.hpp"
#include "compare/support/outputs.hpp"
#include "compare/support/text.hpp"
#include "contracts/contract/contract.hpp"
#include "kassay/version.hpp"
#include "tools/runner/program_journal.hpp"
#include "tools/runner/provenance.hpp"

namespace kassay {
namespace {

using Variables = std::map<std::string, std::string>;

constexpr std::chrono::milliseconds kJournalInterval{20};

std::string gpu_named(const std::string& name, const std::filesystem::path& libraries) {
  const auto name_at =
      SharedLibrary(libraries / "libcuda.so.1")
          .find<emulator::journal::GpuNameFunction>(emulator::journal::kGpuNameSymbol);
  std::vector<std::string> names;
  while (const char* next = name_at(names.size())) names.emplace_back(next);
  if (name.empty()) return names.front();
  if (!contains(names, name)) throw InputError(unknown("GPU", name, names));
  return name;
}

Variables own_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const char* equals = std::strchr(*entry, '='))
      variables.emplace(std::string(*entry, equals - *entry), equals + 1);
  }
  return variables;
}

// What is compiled for the emulator stays out of the caches that a run on a GPU reads.
void separate_caches(Variables& variables, const std::string& gpu,
                     const std::filesystem::path& scratch) {
  const auto value = [&](const char* name) {
    return variables.contains(name) ? variables[name] : "";
  };
  const std::filesystem::path caches = !value("XDG_CACHE_HOME").empty() ? value("XDG_CACHE_HOME")
                                       : !value("HOME").empty()         ? value("HOME") + "/.cache"
                                                                        : scratch.string();
  const std::filesystem::path own = caches / "kassay" / KASSAY_VERSION / gpu;
  variables["TRITON_CACHE_DIR"] = own / "triton";
  variables["TORCHINDUCTOR_CACHE_DIR"] = own / "inductor";
  variables["TORCH_EXTENSIONS_DIR"] = own / "extensions";
  variables["CCACHE_NAMESPACE"] = "kassay-" + gpu;
}

Variables variables_for(const ProgramPlan& plan, const std::string& gpu,
                        const std::filesystem::path& libraries,
                        const std::filesystem::path& scratch) {
  namespace journal = emulator::journal;
  Variables variables = own_variables();
  if (variables.contains(journal::kFolderVariable))
    throw InputError("this is already under `kassay run`, which covers every child process");
  const auto put_first = [&](const char* name, const std::string& value) {
    variables[name] = variables[name].empty() ? value : value + ":" + variables[name];
  };
  put_first("LD_PRELOAD",
            fmt::format("{0}/12/libcudart.so.12:{0}/13/libcudart.so.13:{0}/libcuda.so.1",
                        libraries.string()));
  put_first("LD_LIBRARY_PATH", libraries);
  put_first("ASAN_OPTIONS", "verify_asan_link_order=0");
  variables[journal::kFolderVariable] = scratch;
  variables[journal::kGpuVariable] = plan.gpu;
  variables[journal::kSeedVariable] = std::to_string(plan.seed);
  variables[journal::kHooksVariable] = libraries / "python";
  variables[journal::kConfigurationsVariable] = std::to_string(plan.most_configurations);
  variables["TRITON_LIBCUDA_PATH"] = libraries;
  // So that each tensor has bounds of its own.
  variables["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";
  // So that torch.compile tunes through Triton's timer, and does so in every run.
  variables["TORCHINDUCTOR_USE_EXPERIMENTAL_BENCHMARKER"] = "0";
  variables["TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE"] = "0";
  // Each of these would keep kernels from the emulator, or hide their lines or bounds.
  for (const char* name : {"TRITON_INTERPRET", "TRITON_DISABLE_LINE_INFO", "PYTORCH_ALLOC_CONF",
                           "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NVML_BASED_CUDA_CHECK"})
    variables.erase(name);
  variables.erase("PYTEST_CURRENT_TEST");  // a test that calls kassay is not one of the command's
  variables["CUDA_VISIBLE_DEVICES"] = "0";
  separate_caches(variables, gpu, scratch);
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// While it lives, signals that would end this process are held, to be taken between looks at the
// journal.
class CommandProcess {
 public:
  CommandProcess(std::vector<std::string> words, const Variables& variables) {
    std::vector<std::string> entries;
    for (const auto& [name, value] : variables)
      entries.push_back(fmt::format("{}={}", name, value));
    sigemptyset(&held_);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&held_, signal);
    std::signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &held_, &earlier_);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &earlier_);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    const int error = posix_spawnp(&id_, words.front().c_str(), nullptr, &attributes,
                                   pointers_to(words).data(), pointers_to(entries).data());
    posix_spawnattr_destroy(&attributes);
    if (error == 0) return;
    pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
    throw InputError(fmt::format("cannot run {}: {}", words.front(), std::strerror(error)));
  }
  CommandProcess(const CommandProcess&) = delete;
  ~CommandProcess() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

  // Waits a moment. Gives the status as a shell would, once the command has ended.
  std::optional<int> wait() {
    const timespec moment{0, std::chrono::nanoseconds(kJournalInterval).count()};
    siginfo_t sender{};
    if (const int signal = sigtimedwait(&held_, &sender, &moment);
        signal > 0 && signal != SIGCHLD) {
      interrupted = true;
      if (sender.si_code != SI_KERNEL) kill(id_, signal);  // a terminal has told it too
    }
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) == 0) return std::nullopt;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  bool interrupted = false;

 private:
  pid_t id_ = 0;
  sigset_t held_{};
  sigset_t earlier_{};
};

// Whether a process that has launched a kernel outlives the command by more than a moment.
bool has_stragglers(const std::filesystem::path& lock_file) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  const int file = open(lock_file.c_str(), O_RDWR | O_CLOEXEC);
  const struct flock whole{.l_type = F_WRLCK};
  bool is_held = false;
  while ((is_held = fcntl(file, F_SETLK, &whole) != 0) &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(kJournalInterval);
  close(file);
  return is_held;
}

}  // namespace

Emulation prepare_emulation(const ProgramPlan& plan, const std::filesystem::path& scratch) {
  namespace journal = emulator::journal;
  std::filesystem::path libraries = std::filesystem::path(plan.installation) / KASSAY_RUN_DIR;
  const std::string gpu = gpu_named(plan.gpu, libraries);
  // The loader's lists have no way to quote these.
  if (libraries.string().find_first_of(" :") != std::string::npos) {
    create_directory_symlink(libraries, scratch / "lib");
    libraries = scratch / "lib";
  }
  write_file(scratch / journal::kSuppressionsFile,
             plan.suppressions.empty() ? "" : encode_suppressions(plan.suppressions));
  for (const char* name : {journal::kJournalFile, journal::kLockFile})
    write_file(scratch / name, "");
  return {gpu, variables_for(plan, gpu, libraries, scratch)};
}

Report run_program(const ProgramPlan& plan, const std::function<void(const std::string&)>& say) {
  namespace journal = emulator::journal;
  require_safe_output(plan.report_file, {plan.suppressions, plan.command.front()});
  const ScratchFolder scratch;
  const auto [gpu, variables] = prepare_emulation(plan, scratch.path);

  Report report{{"emulator", "emulated " + gpu, plan.seed, KASSAY_VERSION, "run"}};
  report.environment.commit = commit_of(".");
  std::vector<std::string> words(plan.command.size());
  std::ranges::transform(plan.command, words.begin(), shell_word);
  report.program = {fmt::to_string(fmt::join(words, " ")), 0, plan.only_builds};

  ProgramJournal entries(scratch.path / journal::kJournalFile, report);
  CommandProcess command(plan.command, variables);
  std::optional<int> status;
  while (!(status = command.wait())) {
    entries.read_new_entries();
    entries.tell_of_long_kernels(say);
  }
  report.program->status = *status;
  report.interrupted = command.interrupted;
  if (has_stragglers(scratch.path / journal::kLockFile)) {
    report.recorded_gaps.push_back({"the rest of a process that launches kernels",
                                    "it outlived the command", "Make the command wait for it."});
  }
  entries.finish();
  return report;
}

}  // namespace kassay
