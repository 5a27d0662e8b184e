// `stream` on a GPU; the emulator sees it in every run. The stream is held up and then sets all
// memory again, which undoes any work that did not wait for it.
#include "compare/checks/trial.hpp"

namespace kassay {

void check_stream(Trial& trial) {
  // The wait costs as much as all other checks together, and the fault is seldom a matter of shape.
  constexpr std::uint64_t kCasesToAWait = 8;
  if (!trial.on(Device::Kind::gpu) || !trial.contender.candidate.takes_stream() ||
      trial.subject.seed % kCasesToAWait != 0) {
    return;
  }
  if (const auto run = trial.rerun(Check::stream, trial.stage, {.late = true}))
    trial.expect_no_effect(Check::stream, *run, "the inputs delivered late on the stream");
}

}  // namespace kassay
