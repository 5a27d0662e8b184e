// A process has one CUDA context. Threads that judge cases side by side take turns to call a
// candidate, so that it never sees two calls at once, and a fault belongs to one case.
#pragma once

#include <mutex>

namespace kassay {

[[nodiscard]] inline std::unique_lock<std::recursive_mutex> take_turn() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace kassay
