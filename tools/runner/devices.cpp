#include "tools/runner/devices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <regex>

#include "compare/device/cuda_device.hpp"
#include "compare/support/files.hpp"
#include "compare/workers/processes.hpp"

namespace kassay::emulator {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, architecture, suffix, is_ptx)
}

namespace kassay {
namespace {

using emulator::Target;
// The targets of each source file of a library.
using Modules = std::vector<std::vector<Target>>;
using nlohmann::json;

constexpr unsigned kAmpereArchitecture = 80;
constexpr unsigned kHopperArchitecture = 90;

struct Card {
  std::string name;
  std::string driver;
  unsigned architecture = 0;
  std::string error;  // why there is none
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Card, name, driver, architecture, error)

Platform emulator_of(const Plan& plan) {
  // A function's process has the runtime of `kassay run` preloaded, for its framework to use.
  const char* const folder = plan.functions.empty() ? KASSAY_EMULATOR_DIR : KASSAY_RUN_DIR "/13";
  return {std::filesystem::path(plan.installation) / folder / "libcudart.so.13",
          plan.emulate.empty() ? "" : plan.emulate.front()};
}

// In a process of its own, since a CUDA context does not survive a fork.
json ask_device(const Plan& plan, const Platform& platform,
                const std::function<json(CudaDevice&)>& question,
                const std::function<json(const std::string& error)>& instead) {
  WorkerProcesses worker(1, time_to_load(plan), [&](const json&, bool&) -> json {
    try {
      return question(WorkerContext(platform).cuda());
    } catch (const InputError& error) {
      return instead(error.what());
    }
  });
  return worker.ask_or(
      {}, [&](const WorkerFailure& failure) { return instead("the driver " + failure.message); });
}

Card card_of(const Plan& plan, const Platform& platform) {
  const auto question = [](CudaDevice& device) -> json {
    int version = 0;
    device.require(KASSAY_CUDA(device, cudaDriverGetVersion)(&version));
    const cudaDeviceProp properties = device.properties();
    return Card{properties.name, fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10),
                static_cast<unsigned>(10 * properties.major + properties.minor)};
  };
  return ask_device(plan, platform, question,
                    [](const std::string& error) -> json { return Card{.error = error}; });
}

std::vector<Target> targets_of_ptx(const std::filesystem::path& file) {
  const std::string text = read_file(file, BoundCode::kLargestPtx);
  const std::string line = text.substr(std::min(text.find("\n.target"), text.size()), 32);
  std::smatch match;
  if (!std::regex_search(line, match, std::regex(R"(sm_(\d{2,3})([af]?))"))) return {};
  return {{static_cast<unsigned>(std::stoi(match[1])), *match.str(2).c_str(), true}};
}

// The emulator reads fat binaries, also for a run on a GPU.
ByName<Modules> modules_by_file(const Plan& plan, const Platform& emulator,
                                const std::vector<Candidate>& candidates) {
  if (std::ranges::all_of(candidates, &Candidate::is_function)) return {};
  const auto question = [&](CudaDevice& device) -> json {
    ByName<Modules> targets;
    for (const Candidate& candidate : candidates) {
      const std::string file = candidate.code_file();
      if (targets.contains(file) || !std::filesystem::exists(file)) continue;
      const bool is_ptx = candidate.is_bound() && std::get<BoundCode>(candidate.code).is_ptx;
      targets[file] =
          is_ptx ? Modules{targets_of_ptx(file)} : device.control()->code_in(file).of_modules;
    }
    return targets;
  };
  return ask_device(plan, emulator, question, [](const std::string&) { return json::object(); });
}

// As the runtime chooses: machine code before PTX, and the newest that the card can run.
std::optional<Target> chosen_among(const std::vector<Target>& targets, unsigned card,
                                   bool ptx_only) {
  const auto rank = [](const Target& target) {
    return std::tuple(!target.is_ptx, target.architecture, target.suffix);
  };
  std::optional<Target> best;
  for (const Target& target : targets) {
    const bool same_family = target.architecture / 10 == card / 10;
    const bool runs =
        target.suffix == 'a'
            ? target.architecture == card
            : target.architecture <= card && (same_family || (target.is_ptx && target.suffix == 0));
    if (runs && (target.is_ptx || !ptx_only) && (!best || rank(target) > rank(*best)))
      best = target;
  }
  return best;
}

std::string name_of(const Target& target) {
  return fmt::format("sm_{}{}", target.architecture,
                     std::string(target.suffix != 0 ? 1 : 0, target.suffix));
}

std::set<std::string> names_of(const std::vector<Target>& targets) {
  std::set<std::string> names;
  for (const Target& target : targets) names.insert(name_of(target));
  return names;
}

// What an H100 would take in place of the default GPU's PTX.
std::vector<Target> newer_ptx_for_hopper(const std::vector<Target>& targets) {
  const std::optional<Target> chosen = chosen_among(targets, kHopperArchitecture, true);
  if (!chosen || chosen->architecture <= kAmpereArchitecture) return {};
  return {*chosen};
}

// Some code is for Hopper alone, and an H100 can run all the rest.
bool needs_hopper(const ByName<std::vector<Target>>& targets) {
  bool is_needed = false;
  for (const auto& [file, own] : targets) {
    if (own.empty()) continue;
    if (!chosen_among(own, kHopperArchitecture, true)) return false;
    is_needed = is_needed || !chosen_among(own, kHopperArchitecture - 1, true);
  }
  return is_needed;
}

void note_other_targets(Candidate& candidate, const Modules& modules, const Card& card,
                        const Platform& platform, bool tries_hopper) {
  const bool has_own_code = std::ranges::any_of(modules, [&](const std::vector<Target>& targets) {
    return chosen_among(targets, card.architecture, !platform.is_gpu()).has_value();
  });
  std::vector<Target> ran;
  std::set<std::string> others;
  // Of modules that cannot run, such as the empty one that nvcc adds when it links.
  std::set<std::string> of_idle;
  for (const std::vector<Target>& targets : modules) {
    std::vector<Target> own = tries_hopper ? newer_ptx_for_hopper(targets) : std::vector<Target>{};
    const auto oldest = std::ranges::find_if(targets, &Target::is_ptx);
    // With no PTX for its own card, the emulator tries the oldest that there is, unless a GPU is
    // named.
    if (const auto chosen = chosen_among(targets, card.architecture, !platform.is_gpu())) {
      own.push_back(*chosen);
    } else if (oldest != targets.end() && platform.emulated_gpu.empty() && !has_own_code) {
      own.push_back(*oldest);
    }
    std::set<std::string>& rest = own.empty() ? of_idle : others;
    std::ranges::set_difference(names_of(targets), names_of(own), std::inserter(rest, rest.end()));
    ran.insert(ran.end(), own.begin(), own.end());
  }
  std::ranges::set_difference(of_idle, names_of(ran), std::inserter(others, others.end()));
  if (ran.empty() || others.empty()) return;
  const bool ran_in_part = std::ranges::any_of(
      ran, [&](const Target& target) { return others.contains(name_of(target)); });
  candidate.out_of_scope.push_back(fmt::format(
      "the {} for {} ran, and not {}the code for {}",
      std::ranges::all_of(ran, &Target::is_ptx) ? "PTX" : "machine code",
      fmt::join(names_of(ran), " and "), ran_in_part ? "all " : "", fmt::join(others, ", ")));
}

}  // namespace

void require_emulated_gpu(const Plan& plan) {
  if (const Card card = card_of(plan, emulator_of(plan)); !card.error.empty())
    throw InputError(card.error);
}

DeviceChoice choose_device(const Plan& plan, std::vector<Candidate>& candidates) {
  Platform emulator = emulator_of(plan);
  if (std::ranges::all_of(candidates, &Candidate::runs_on_host)) {
    if (!plan.emulate.empty())
      throw InputError("a GPU to emulate is named, and no candidate is a kernel");
    return {{"cpu", "host", plan.seed}, emulator, "the CPU, since no candidate is a kernel"};
  }
  const ByName<Modules> modules = modules_by_file(plan, emulator, candidates);
  ByName<std::vector<Target>> targets;
  for (const auto& [file, own] : modules) {
    for (const std::vector<Target>& module : own)
      targets[file].insert(targets[file].end(), module.begin(), module.end());
  }
  if (plan.emulate.empty() && needs_hopper(targets)) emulator.emulated_gpu = kHopper;
  DeviceChoice choice{{"emulator", "kassay PTX emulator", plan.seed}, emulator, "the emulator"};
  Card card;
  if (plan.device != "emulator") {
    card = card_of(plan, {});
    for (const auto& [file, own] : targets) {
      if (!card.error.empty() || own.empty() || chosen_among(own, card.architecture, false))
        continue;
      card.error = fmt::format("{} is sm_{}, and {} has code only for {}", card.name,
                               card.architecture, file, fmt::join(names_of(own), ", "));
    }
    if (card.error.empty()) {
      choice = {
          {.device = "gpu", .device_name = card.name, .seed = plan.seed, .driver = card.driver},
          {},
          "the GPU, " + card.name};
    } else if (plan.device == "gpu") {
      throw InputError(
          fmt::format("there is no usable GPU: {}; --device emulator needs none", card.error));
    } else {
      choice.announcement += fmt::format(" (no GPU: {})", card.error);
    }
  }
  choice.emulator = emulator;
  if (!choice.platform.is_gpu()) card = card_of(plan, emulator);
  if (!choice.platform.is_gpu() && !emulator.emulated_gpu.empty()) {
    if (!card.error.empty()) throw InputError(card.error);
    choice.environment.device_name += fmt::format(" ({})", emulator.emulated_gpu);
    choice.announcement += ", as the " + emulator.emulated_gpu;
  }
  for (const auto& [file, own] : targets) {
    if (!newer_ptx_for_hopper(own).empty()) choice.with_other_ptx_for_hopper.insert(file);
  }
  const bool tries_hopper =
      plan.kind == Plan::Kind::check && !choice.platform.is_gpu() && emulator.emulated_gpu.empty();
  for (Candidate& candidate : candidates) {
    if (const auto own = modules.find(candidate.code_file().string()); own != modules.end())
      note_other_targets(candidate, own->second, card, choice.platform, tries_hopper);
  }
  return choice;
}

}  // namespace kassay
