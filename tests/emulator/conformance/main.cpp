// Compares the emulator with a GPU, one instruction form at a time.
#include <fmt/core.h>
#include <fmt/ranges.h>

#include <cmath>

#include "recording.hpp"

using namespace conformance;

namespace {

constexpr const char* kUsage = R"(usage:
  emulator_conformance record LIBCUDART FULL SAMPLE   run every form, and save the results twice
  emulator_conformance compare LIBCUDART RECORDING    run every form, and list those that differ
  emulator_conformance ptx                            print the kernels
A last argument --only=TEXT keeps the forms whose names have that text.
)";

bool agrees(const Form& form, std::size_t result, u64 source, u64 got, u64 want) {
  if (got == want) return true;
  if (!form.allowance) return false;
  const std::string& type = form.results[result];
  for (unsigned half = 0; half < (type.ends_with("x2") ? 2 : 1); ++half) {
    const double a = value_of(type, got, half);
    const double b = value_of(type, want, half);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (!std::isfinite(b) || !(std::abs(a - b) <= form.allowance(value_of(type, source, half), b)))
      return false;
  }
  return true;
}

// Empty if the form conforms.
std::string difference(const Form& form, const std::vector<u64>& got, const Recorded& want) {
  if (want.lanes == 0 || want.values.size() != want.lanes * form.results.size())
    return "it is not in the recording";
  if (digest_of(got) == want.digest) return "";
  const std::vector<u64> operands = operands_for(form);
  std::size_t count = 0;
  std::string example;
  for (std::size_t i = 0; i < want.values.size(); ++i) {
    const std::size_t result = i / want.lanes;
    const std::size_t lane = i % want.lanes;
    const u64 value = got[result * kLanes + lane];
    if (agrees(form, result, operands.empty() ? 0 : operands[lane], value, want.values[i]))
      continue;
    if (++count > 2) continue;
    example += ";";
    for (std::size_t at = lane; at < operands.size() && form.sources.size() <= 4; at += kLanes) {
      example += fmt::format(" {:x}", operands[at]);
    }
    example += fmt::format(" gives d{} = {:x}, not {:x}", result, value, want.values[i]);
  }
  if (count != 0) return fmt::format("{} of {} differ{}", count, want.values.size(), example);
  return form.allowance ? "" : "some lanes outside the sample differ";
}

int compare(const Run& run, const std::vector<Form>& forms, Recording recording) {
  int differing = 0;
  int approximate = 0;
  for (const Form& form : forms) {
    approximate += form.allowance ? 1 : 0;
    const std::string why =
        difference(form, run.results.at(form.name), recording.entries[form.name]);
    if (why.empty()) continue;
    fmt::print("{}: {}\n", form.name, why);
    ++differing;
  }
  for (const Results& answers : {run.statuses, run.attributes}) {
    for (const auto& [name, values] : answers) {
      if (values == recording.entries[name].values) continue;
      fmt::print("{}: {}, not {}\n", name, values, recording.entries[name].values);
      ++differing;
    }
  }
  fmt::print(
      "{} against {}: {} exact forms, {} approximate forms, {} statuses and {} attributes; {} "
      "differ\n",
      run.device, recording.device, std::ssize(forms) - approximate, approximate,
      run.statuses.size(), run.attributes.size(), differing);
  return differing == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** words) try {
  std::vector<std::string> arguments(words + 1, words + count);
  std::vector<Form> forms = all_forms();
  if (const std::string option = "--only="; count > 1 && arguments.back().starts_with(option)) {
    const std::string text = arguments.back().substr(option.size());
    std::erase_if(forms,
                  [&](const Form& form) { return form.name.find(text) == std::string::npos; });
    arguments.pop_back();
  }
  const bool only_forms = std::ssize(arguments) + 1 < count && !forms.empty();
  if (arguments.size() == 4 && arguments[0] == "record") {
    const Run run = run_forms(arguments[1], forms, only_forms);
    save(record(run, forms, false), arguments[2]);
    save(record(run, forms, true), arguments[3]);
    return 0;
  }
  if (arguments.size() == 3 && arguments[0] == "compare") {
    return compare(run_forms(arguments[1], forms, only_forms), forms, load(arguments[2]));
  }
  const bool prints = arguments.size() == 1 && arguments[0] == "ptx";
  fmt::print(prints ? stdout : stderr, "{}", prints ? module_for(forms) : kUsage);
  return prints ? 0 : 2;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
