// Draws the values of coming cases, and works out what they should give, on spare threads. A GPU is
// fed fastest by one process, which would otherwise spend most of its time on that.
#pragma once

#include <deque>
#include <future>

#include "compare/checks/expectation.hpp"

namespace kassay {

struct PreparedCase {
  Case subject;
  std::optional<Expectation> expectation;
};

class Lookahead {
 public:
  // The candidate must outlive this.
  void announce(const Candidate& candidate, const Recipe& recipe);
  // None unless the case was announced. Those announced before it are then forgotten.
  std::optional<PreparedCase> take(const Candidate& candidate, const Recipe& recipe);

 private:
  struct Entry {
    const Candidate* candidate;
    Recipe recipe;
    std::future<PreparedCase> prepared;
  };

  std::deque<Entry> entries_;
};

}  // namespace kassay
