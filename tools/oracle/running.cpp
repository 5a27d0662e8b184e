// Runs inside another program: a command line from C++, or a plan from Python.

#include <cstring>

#include "compare/support/text.hpp"
#include "contracts/types/error.hpp"
#include "report/file.hpp"
#include "report/merge.hpp"
#include "report/views/terminal.hpp"
#include "tools/cli/command_line.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/progress.hpp"
#include "tools/oracle/bridge.hpp"
#include "tools/oracle/library.hpp"
#include "tools/runner/own_ops.hpp"
#include "tools/runner/program.hpp"
#include "tools/runner/run.hpp"

namespace kassay {
namespace {

// While it lives, what commands print is kept.
class Transcript {
 public:
  Transcript() : file_(open_memstream(&text_, &size_)) {
    cli::standard_output = cli::standard_error = file_;
  }
  Transcript(const Transcript&) = delete;
  ~Transcript() {
    cli::standard_output = stdout;
    cli::standard_error = stderr;
    std::fclose(file_);
    std::free(text_);
  }

  std::string text() {
    std::fflush(file_);
    return {text_, size_};
  }

 private:
  char* text_ = nullptr;
  std::size_t size_ = 0;
  std::FILE* file_;
};

bridge::Judgement judgement_of(const Report& report, const std::string& notes = {}) {
  const TextSections text = as_text(report);
  return {conclude(report).exit_code == kPassed,
          report.interrupted,
          notes,
          text.tables,
          text.findings,
          text.totals + text.gaps,
          json_text(report)};
}

}  // namespace

oracle::Outcome oracle::run(const std::vector<std::string>& arguments, const std::vector<Op>& ops) {
  const OneThread one_thread;
  Transcript transcript;
  std::vector<std::string> words{"kassay"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  try {
    for (const Op& op : ops) declare_own(op);
  } catch (const InputError& error) {
    return {kBadInput, error.what()};
  }
  const int exit_code = cli::run_command(words, installation());
  return {exit_code, transcript.text()};
}

bridge::Judgement bridge::judge(Plan plan) {
  const OneThread one_thread;
  plan.installation = installation();
  std::string notes;
  cli::Progress progress;
  const Observer observer{[&](const std::string& line) { notes += printable(line) + "\n"; },
                          std::bind_front(&cli::Progress::show, &progress)};
  const Report report = refusing([&] { return kassay::run(plan, observer); });
  return judgement_of(report, notes);
}

bridge::Judgement bridge::not_judged(const std::string& what, const std::string& why,
                                     const std::string& remedy) {
  return judgement_of({.environment = {"cpu", "host", 0, KASSAY_VERSION, "check"},
                       .recorded_gaps = {{what, why, remedy}}});
}

bridge::Judgement bridge::merged(const std::vector<std::string>& files) {
  return refusing([&] {
    Merger merger;
    for (const std::string& file : files) merger.add(file, read_report(file));
    return judgement_of(merger.finish());
  });
}

bridge::Named<std::string> bridge::emulator_variables(const std::string& gpu,
                                                      const std::string& scratch) {
  return refusing([&] {
    return prepare_emulation({.gpu = gpu, .installation = installation()}, scratch).variables;
  });
}

}  // namespace kassay
