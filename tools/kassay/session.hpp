// What the commands that run candidates share: the selection, the device and the output.
#pragma once

#include <csignal>

#include "compare/report/document.hpp"
#include "fuzz/options.hpp"
#include "tools/kassay/progress.hpp"
#include "tools/kassay/selection.hpp"

namespace kassay::cli {

// While it lives, the first Ctrl-C or SIGTERM ends a run early, with what it has found. A second
// one kills.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  ~Interrupts();

 private:
  std::map<int, struct sigaction> earlier_;
};

// Says the reason, and returns its exit code.
int incomplete(const char* reason);
// Says why, when there is no finding and still no pass.
int exit_code_of(const Report& report, const std::vector<Check>& required);

class Session {
 public:
  // The options must outlive it.
  explicit Session(const Options& options);

  // The text for people goes to standard error when standard output carries the JSON.
  void say(const std::string& text) const;
  // With this run's environment.
  [[nodiscard]] Document document(Report report) const;
  void write_json(const Document& document) const;

  // Calls work(options), with progress showing.
  template <class Work>
  auto run(int default_jobs, Work work) const {
    Progress progress;
    return work(campaign_options(default_jobs, progress));
  }
  // The same for work that gives a report, which is then shown and written.
  Report judge(const std::function<Document(const CampaignOptions&)>& work) const;
  [[nodiscard]] int exit_code(const Report& report) const {
    return exit_code_of(report, required_);
  }

  // For a run of fixed cases, which is no pass unless it ran them all.
  [[nodiscard]] int exit_code_of_whole(const Report& report) const;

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
