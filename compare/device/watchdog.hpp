// Tells a worker's parent when a candidate has control, so that only that time counts as its own.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>

namespace kassay {

// It lies in memory that the parent shares with one worker.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  static std::shared_ptr<Watchdog> make();

  // In the worker: this is the one that TimedCall reports to.
  void adopt() { current_ = this; }
  // Which of a request's cases the calling thread works on.
  static void label_thread(std::size_t label) { thread_label_ = label; }

  // In the worker: the time between a pause and its end, such as a compiler's, is not the call's.
  static void pause(bool begins);

  // In the worker: the emulator starts a block. It finds a kernel's hangs itself, so a long launch
  // that gets on to new blocks is only slow, and counts at a tenth.
  static void note_block(bool is_first, Clock::time_point now);

  // How long the call in progress has taken; zero when there is none.
  [[nodiscard]] Clock::duration elapsed() const;
  [[nodiscard]] std::size_t label() const { return label_; }

 private:
  friend class TimedCall;

  static inline Watchdog* current_ = nullptr;
  static inline thread_local std::size_t thread_label_ = 0;
  std::atomic<Clock::rep> since_ = 0;
  Clock::rep before_pause_ = 0;  // of the call in progress; 0 outside a pause
  Clock::time_point discounted_to_;
  std::atomic<std::size_t> label_ = 0;
};

// Lives while someone else's code runs. Threads must hold the device lock.
class TimedCall {
 public:
  TimedCall();
  TimedCall(const TimedCall&) = delete;
  ~TimedCall();

 private:
  bool is_outermost_;
};

}  // namespace kassay
