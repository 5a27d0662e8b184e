// `kassay run`: a command of the user's, with the emulator in place of CUDA in all its processes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "report/report.hpp"

namespace kassay {

// docs/run.md has the option that goes with each field.
struct ProgramPlan {
  std::vector<std::string> command;
  bool only_builds = false;
  std::string gpu;  // empty for the default
  std::uint64_t seed = 0;
  std::string suppressions;
  std::size_t most_configurations = 0;  // of each autotuning; 0 for all
  std::string installation;             // the folder above bin/ and lib/
  std::string report_file;              // that the caller will write
};

struct Emulation {
  std::string gpu;
  std::map<std::string, std::string> variables;  // the whole environment of a process under it
};

// Makes the files that such a process needs in the folder `scratch`.
Emulation prepare_emulation(const ProgramPlan& plan, const std::filesystem::path& scratch);

// `say` gets a line now and then while a kernel takes long.
Report run_program(const ProgramPlan& plan, const std::function<void(const std::string&)>& say);

}  // namespace kassay
