#include "compare/device/watchdog.hpp"

#include <sys/mman.h>

#include <system_error>
#include <utility>

namespace kassay {

std::shared_ptr<Watchdog> Watchdog::make() {
  void* const memory =
      mmap(nullptr, sizeof(Watchdog), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {new (memory) Watchdog, [](Watchdog* mapped) { munmap(mapped, sizeof(Watchdog)); }};
}

Watchdog::Clock::duration Watchdog::elapsed() const {
  const Clock::duration since(since_);
  return since == Clock::duration::zero() ? since : Clock::now().time_since_epoch() - since;
}

void Watchdog::pause(bool begins) {
  if (current_ == nullptr) return;
  const Clock::rep now = Clock::now().time_since_epoch().count();
  if (begins && current_->since_ != 0) {
    current_->before_pause_ = now + 1 - current_->since_.exchange(0);
  } else if (!begins && current_->before_pause_ != 0) {
    current_->since_ = now - std::exchange(current_->before_pause_, 0);
  }
}

void Watchdog::note_block(bool is_first, Clock::time_point now) {
  if (current_ == nullptr || current_->since_ == 0) return;
  Clock::time_point& from = current_->discounted_to_;
  // A launcher that loops for ever over short launches gets no discount.
  if (is_first) from = now + std::chrono::seconds(1);
  if (now > from) current_->since_ += (now - std::exchange(from, now)).count() / 10 * 9;
}

TimedCall::TimedCall()
    : is_outermost_(Watchdog::current_ != nullptr && Watchdog::current_->since_ == 0) {
  if (!is_outermost_) return;
  Watchdog::current_->label_ = Watchdog::thread_label_;
  Watchdog::current_->since_ = Watchdog::Clock::now().time_since_epoch().count();
}

TimedCall::~TimedCall() {
  if (is_outermost_) Watchdog::current_->since_ = 0;
}

}  // namespace kassay
