// Keeps count of what really ran.
#pragma once

#include "fuzz/crew.hpp"

namespace kassay {

class ActivityLog {
 public:
  explicit ActivityLog(const std::vector<Candidate>& candidates);

  void add(const Job& judged);
  void note_large(std::size_t candidate, const LargeCases& large) {
    entries_.at(candidate).activity.large = large;
  }
  // One for each candidate. The emulator is asked about the kernels that never ran.
  [[nodiscard]] std::vector<Activity> finish(const CampaignOptions& options) const;

 private:
  struct Entry {
    Activity activity;
    Coverage coverage;
    ByName<Size> cases;  // that launched each kernel
  };

  const std::vector<Candidate>& candidates_;
  std::vector<Entry> entries_;
};

}  // namespace kassay
