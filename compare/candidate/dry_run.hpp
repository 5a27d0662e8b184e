// Calls a launcher on the emulator, and learns what it would launch. Nothing runs, and no operand
// needs its memory, so a call takes microseconds at any size.
#pragma once

#include "compare/candidate/worker_context.hpp"

namespace kassay {

struct Dispatch {
  std::vector<emulator::ListedLaunch> launches;
  bool failed = false;
};

// Operands get the same addresses in every call, whatever was allocated in between.
class DryRuns {
 public:
  explicit DryRuns(const LoadedCandidate& loaded)
      : loaded_(loaded), memory_(loaded.device.allocate(1)) {}

  Dispatch operator()(const CaseSpec& spec) const;

 private:
  LoadedCandidate loaded_;
  DeviceMemory memory_;
};

}  // namespace kassay
