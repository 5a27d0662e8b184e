// What the commands that run candidates share: the selection, the device and the output.
#pragma once

#include "fuzz/options.hpp"
#include "tools/kassay/progress.hpp"
#include "tools/kassay/selection.hpp"

namespace kassay::cli {

// From now on the first Ctrl-C ends a run early, with what it has found. A second one kills.
void catch_interrupts();

class Session {
 public:
  // The options must outlive it.
  explicit Session(const Options& options);

  // The text for people goes to standard error when standard output carries the JSON.
  void say(const std::string& text) const;
  void write_json(const nlohmann::ordered_json& json) const;

  // Calls work(options), with progress showing.
  template <class Work>
  auto run(int default_jobs, Work work) const {
    Progress progress;
    return work(campaign_options(default_jobs, progress));
  }
  // The same for work that gives a report, which is then shown and written.
  Report judge(const std::function<Report(const CampaignOptions&)>& work) const;
  // Says why, when there is no finding and still no pass.
  [[nodiscard]] int exit_code(const Report& report) const;

  std::vector<Candidate> candidates;
  DeviceChoice device;

 private:
  [[nodiscard]] CampaignOptions campaign_options(int default_jobs, Progress& progress) const;
  // The options that select this candidate again.
  [[nodiscard]] std::string selecting(const Candidate& candidate) const;

  const Options& options_;
  std::vector<Check> required_;
};

}  // namespace kassay::cli
