#include "compare/checks/case_run.hpp"

#include <fmt/format.h>

#include <cstring>

namespace kassay {
namespace {

using emulator::Fault;

Check check_of(Fault fault) {
  switch (fault) {
    case Fault::race:
    case Fault::divergent_barrier: return Check::race;
    case Fault::deadlock:
    case Fault::step_budget:
    case Fault::trap: return Check::status;
    case Fault::wrong_stream: return Check::stream;
    default: return Check::memory;
  }
}

bool is_memory_error(const std::string& error) {
  return std::ranges::any_of(
      std::array{"cudaErrorIllegalAddress", "cudaErrorMisalignedAddress",
                 "an illegal memory access was encountered", "misaligned address"},
      [&](const char* words) { return error.find(words) != std::string::npos; });
}

// What two messages share when they differ only in sizes and positions.
std::string without_numbers(std::string message) {
  std::erase_if(message,
                [](unsigned char letter) { return std::isdigit(letter) != 0 || letter == '-'; });
  return message;
}

}  // namespace

CaseRun::CaseRun(const LoadedCandidate& loaded, const Case& subject)
    : loaded(loaded),
      subject(subject),
      buffers(loaded, subject),
      first(observe(Check::status, buffers, {})) {}

const Expectation& CaseRun::expectation() {
  if (!expectation_)
    expectation_.emplace(expectation_for(first, subject, loaded.candidate.precision(subject)));
  return *expectation_;
}

Run CaseRun::observe(Check check, DeviceBuffers& on_buffers, const RunOptions& options) {
  Run run = on_buffers.run(options);
  note_faults(verdict, check, run);
  return run;
}

std::string cause_of(Fault fault) { return fmt::format("fault {}", fmt::underlying(fault)); }

void note_faults(Verdict& verdict, Check check, const Run& run) {
  const Execution& execution = run.execution;
  for (const emulator::Finding& finding : execution.observed.findings) {
    if (finding.fault == Fault::unsupported) {
      const bool names_emulator = finding.message.find("the emulator") != std::string::npos;
      verdict.note(check, {Outcome::Kind::unsupported,
                           (names_emulator ? "" : "the emulator cannot run ") + finding.message,
                           finding.source});
    } else {
      verdict.fail(check_of(finding.fault), finding.message, finding.source,
                   cause_of(finding.fault));
    }
  }
  if (!run.stray_write.empty())
    verdict.fail(Check::memory, run.stray_write, {}, without_numbers(run.stray_write));
  // When a finding stopped the launch, the error only repeats it.
  if (!execution.error.empty() && execution.observed.completed) {
    verdict.fail(is_memory_error(execution.error) ? Check::memory : check, execution.error, {},
                 without_numbers(execution.error.substr(0, execution.error.find('\n'))));
  }
}

std::optional<Run> CaseRun::rerun(Check check, DeviceBuffers& on_buffers,
                                  const RunOptions& options) {
  if (!loaded.device.usable()) return std::nullopt;
  Run run = observe(check, on_buffers, options);
  if (!run.execution.succeeded()) return std::nullopt;
  return run;
}

// Asked only once bits have differed, so that a candidate whose bits never repeat is not blamed on
// whatever was changed.
bool CaseRun::bits_repeat() {
  constexpr int kTriesOnGpu = 32;
  if (bits_repeat_) return *bits_repeat_;
  bits_repeat_ = on(Device::Kind::emulator) ||
                 (claims(Check::repeatable) && !verdict.failed(Check::repeatable));
  for (int tries = on(Device::Kind::emulator) ? 1 : kTriesOnGpu; tries > 0 && *bits_repeat_;
       --tries) {
    const std::optional<Run> again = rerun(Check::status, buffers);
    const std::string difference = again ? bit_difference(*again, first) : "";
    bits_repeat_ = difference.empty();
    if (!difference.empty() && claims(Check::repeatable))
      verdict.fail(Check::repeatable, "on a second run, " + difference);
  }
  return *bits_repeat_;
}

void CaseRun::expect_no_effect(Check check, const Run& run, const std::string& change,
                               const Selection& selection) {
  std::string complaint = bit_difference(run, first, selection);
  if (!complaint.empty() && !bits_repeat()) {
    if (verdict.failed(Check::value)) return;
    complaint = expectation().compare(run, selection).message;
  }
  verdict.settle(check, complaint.empty() ? "" : fmt::format("with {}, {}", change, complaint));
}

std::optional<Difference> first_difference(const Run& now, const Run& before,
                                           const Selection& selection) {
  for (const auto& [name, stored] : now.outputs) {
    const Stored& earlier = before.outputs.at(name);
    if (stored.bytes.empty() ||
        std::memcmp(stored.bytes.data(), earlier.bytes.data(), stored.bytes.size()) == 0)
      continue;
    const Size count = element_count(stored.shape);
    for (Size index = 0; index < count; ++index) {
      if (std::ranges::equal(stored.element(index), earlier.element(index))) continue;
      if (selection && !selection(name, index)) continue;
      return Difference{name + position(stored.shape, index), stored.value(index),
                        earlier.value(index)};
    }
  }
  return std::nullopt;
}

std::string bit_difference(const Run& now, const Run& before, const Selection& selection) {
  const auto found = first_difference(now, before, selection);
  return found ? fmt::format("{} is {:.9g} and was {:.9g}", found->name, found->now, found->before)
               : "";
}

}  // namespace kassay
