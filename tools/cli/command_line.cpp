#include "tools/cli/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstring>
#include <sstream>

#include "compare/support/outputs.hpp"
#include "compare/support/text.hpp"
#include "contracts/types/error.hpp"
#include "kassay/version.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"
#include "tools/runner/own_ops.hpp"

namespace kassay::cli {
namespace {

// An option that may be repeated, and takes one value each time so that it never swallows an OP.
CLI::Option* add_repeatable(CLI::App& command, const char* name, std::vector<std::string>& values,
                            const char* type, const char* help) {
  return command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void add_plugin_option(CLI::App& command, Plan& plan) {
  add_repeatable(command, "--plugin", plan.plugins, "FILE", "Add the ops of this plugin");
}

void add_tensor_options(CLI::App& command, Plan& plan) {
  CLI::Option* const op =
      command.add_option("--op", plan.op, "The files hold tensors of your own, for this op");
  add_repeatable(command, "--map", plan.mappings, "OPERAND=TENSOR",
                 "Take an operand from a tensor of another name")
      ->needs(op);
  add_repeatable(command, "--set", plan.settings, "NAME=VALUE",
                 "A parameter, or a dimension that the shapes do not tell")
      ->needs(op);
  command.add_option("--save", plan.findings, "Folder for failing cases (default kassay-findings)")
      ->type_name("DIR");
}

void add_common_options(CLI::App& command, Plan& plan) {
  constexpr int kMostJobs = 1024;
  add_plugin_option(command, plan);
  add_repeatable(command, "--bind", plan.bindings, "FILE",
                 "Judge the kernels of this binding file");
  command.add_option("--library", plan.library, "Judge another build of the kernel library")
      ->type_name("FILE");
  add_repeatable(command, "--candidate", plan.candidates, "NAME",
                 "Only this candidate: kassay, cpu, or a binding's name");
  command
      .add_option("--device", plan.device, "Where kernels run; auto takes a GPU if there is one")
      ->check(CLI::IsMember({"auto", "gpu", "emulator"}));
  add_repeatable(command, "--emulate", plan.emulate, "NAME",
                 "Run on the emulator as this GPU: t4, a100 (its default), l40s, h100 or rtx5090")
      ->delimiter(',');
  add_repeatable(command, "--dtype", plan.dtypes, "TYPE",
                 "Only this storage type, such as f32 or bf16")
      ->delimiter(',');
  command.add_option("--seed", plan.seed, "Seed of the cases (default 0)")
      ->check(CLI::Range(0.0, 0x1p63).description(""));
  command.add_option("--jobs,-j", plan.jobs, "Worker processes, or threads for bench")
      ->check(CLI::Range(1, kMostJobs).description(""));
  command
      .add_option(
          "--timeout", plan.timeout,
          "Seconds after which a call counts as hung (default 60; on a GPU, 25 except in bench)")
      ->check(CLI::Range(0.01, 1e6).description(""));
  // Taken at once, so that it is known even when another option is refused.
  command.add_option("--json", plan.report_file, "Write the report here; - for standard output")
      ->trigger_on_parse()
      ->type_name("FILE");
}

void add_judging_options(CLI::App& command, Plan& plan) {
  add_common_options(command, plan);
  add_repeatable(command, "--require", plan.required, "CHECK",
                 "Exit with 3 if this check did not run")
      ->delimiter(',');
  command.add_flag("--sanitize", plan.sanitize,
                   "On a GPU, also run the cases under compute-sanitizer");
}

void add_program_options(CLI::App& command, ProgramPlan& program, std::string& report_file) {
  command.footer("Give the command after --, as in: kassay run -- pytest tests/");
  command.add_flag("--build", program.only_builds, "The command only builds, and needs no launch");
  command.add_option("--emulate", program.gpu, "The GPU to emulate (default a100)")
      ->type_name("NAME");
  command.add_option("--seed", program.seed, "Seed of the order of blocks and warps (default 0)")
      ->check(CLI::Range(0.0, 0x1p63).description(""));
  command.add_option("--suppress", program.suppressions, "Known findings, each with its reason")
      ->type_name("FILE");
  command
      .add_option("--autotune", program.most_configurations,
                  "Try only this many of a Triton kernel's configurations (default: all)")
      ->check(CLI::Range(1, 1'000'000).description(""));
  command.add_option("--json", report_file, "Write the report here")
      ->trigger_on_parse()
      ->type_name("FILE");
}

// Job arrays count from 0 or from 1, so N/N is 0/N.
void set_shard(Plan& plan, std::string_view text) {
  const auto parses = [](std::string_view digits, std::uint64_t& value) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    return error == std::errc() && end == digits.end();
  };
  const std::size_t slash = text.find('/');
  Shard shard;
  if (slash == std::string_view::npos || !parses(text.substr(0, slash), shard.index) ||
      !parses(text.substr(slash + 1), shard.count) || shard.count == 0 ||
      shard.count > Shard::kMost || shard.index > shard.count) {
    throw InputError(
        fmt::format("--shard is '{}', and must be I/N, with N from 1 to {} and I from 0 to N", text,
                    Shard::kMost));
  }
  plan.shard = shard.index % shard.count;
  plan.shards = shard.count;
}

// The message for a word that the parser had no use for.
std::string unused(const CLI::App& app) {
  const std::string word = app.remaining(true).front();
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group().empty()) continue;
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    return unknown("option", word.substr(0, word.find('=')), known);
  }
  if (&command != &app)
    return fmt::format("'{}' is one argument too many for `kassay {}`", word, command.get_name());
  for (const CLI::App* other : app.get_subcommands({})) {
    if (!other->get_group().empty()) known.push_back(other->get_name());
  }
  return unknown("command", word, known);
}

int dispatch(const std::vector<std::string>& arguments, Plan& plan, ReportOptions& reading) {
  CLI::App app("Judges CUDA kernels against f64 references, with or without a GPU.", "kassay");
  app.footer(
      "Exit codes: 0 all passed, 1 a finding, 2 bad usage or input, 3 something was not judged.");
  app.set_version_flag("--version", "kassay " KASSAY_VERSION);
  app.allow_extras()->require_subcommand(0, 1);
  const char* const op_help = "Ops, families or globs (default: all)";

  ProgramPlan program{.installation = plan.installation};
  CLI::App& program_command =
      *app.add_subcommand("run", "Run a command of your own with no GPU, under every checker");
  add_program_options(program_command, program, plan.report_file);

  std::string shard;
  bool as_json = false;
  CLI::App& list_command = *app.add_subcommand("list", "List the ops");
  list_command.add_flag("--json", as_json, "As JSON");
  add_plugin_option(list_command, plan);

  std::string op;
  CLI::App& describe_command =
      *app.add_subcommand("describe", "Show an op's contract and a binding to start from");
  describe_command.add_option("OP", op, "The op")->required();
  add_plugin_option(describe_command, plan);

  CLI::App& check_command = *app.add_subcommand("check", "Run the fixed suite");
  CLI::App& fuzz_command =
      *app.add_subcommand("fuzz", "Run random cases, for a minute unless told");
  for (CLI::App* command : {&check_command, &fuzz_command}) {
    command->add_option("OP", plan.ops, op_help);
    add_judging_options(*command, plan);
    command
        ->add_option("--save", plan.findings, "Folder for failing cases (default kassay-findings)")
        ->type_name("DIR");
    command->add_option("--corpus", plan.corpus, "First run the saved cases in this folder")
        ->check(CLI::ExistingDirectory);
  }
  add_repeatable(check_command, "--workload", plan.workloads, "TEXT",
                 "Also run a shape of your own, as in 'rows=4096 cols=768 gamma'");
  check_command.add_flag("--large", plan.large, "Also run cases of more than 2^31 elements");
  // Internal, and so without a group in the help.
  check_command.add_option("--offset-bits", plan.offset_bits)
      ->check(CLI::Range(12, kOffsetBits))
      ->group("");
  fuzz_command.add_option("--time", plan.fuzz_seconds, "How long, as in 90s, 10m or 2h")
      ->transform(
          CLI::AsNumberWithUnit(std::map<std::string, double>{{"s", 1}, {"m", 60}, {"h", 3600}})
              .description(""))
      ->check(CLI::Range(0.001, 1e9).description(""))
      ->type_name("TIME");
  fuzz_command.add_option("--cases", plan.fuzz_cases, "How many cases for each candidate")
      ->check(CLI::Range(1.0, 1e18).description(""));
  fuzz_command.add_flag("--guided", plan.guided,
                        "On the emulator, vary the cases that reach new PTX instructions");

  fuzz_command
      .add_option("--shard", shard, "Only part I of N disjoint parts, counted from 0 or from 1")
      ->type_name("I/N");
  fuzz_command
      .add_option("--resume", plan.resume,
                  "Keep the report in this file as the run goes, and go on from it if it exists")
      ->type_name("FILE");

  CLI::App& replay_command =
      *app.add_subcommand("replay", "Run saved cases, or tensors of your own");
  replay_command.add_option("CASE", plan.cases, "Case files; with --op, safetensors, .npy or .npz")
      ->required();
  add_judging_options(replay_command, plan);
  add_tensor_options(replay_command, plan);

  CLI::App& mutate_command = *app.add_subcommand(
      "mutate", "Plant faults in kernels, and count those that the suite catches");
  mutate_command.add_option("OP", plan.ops, op_help);
  add_common_options(mutate_command, plan);
  mutate_command.add_option("--sample", plan.sample, "How many mutants in all (default 200)")
      ->check(CLI::Range(1, 1'000'000).description(""));
  add_repeatable(mutate_command, "--kind", plan.mutant_kinds, "KIND", "Only mutants of this kind")
      ->check(CLI::IsMember(
          {"bound", "barrier", "store", "term", "operator", "constant", "precision"}));
  mutate_command.add_flag("--longer", plan.longer,
                          "Give those not caught ten times as many cases, drawn at random");

  CLI::App& bench_command =
      *app.add_subcommand("bench", "Time kernels against the floor, the CPU baseline and peers");
  bench_command.add_option("OP", plan.ops, op_help);
  add_common_options(bench_command, plan);
  add_repeatable(bench_command, "--workload", plan.workloads, "TEXT",
                 "In place of the op's own, as in 'rows=4096 cols=768 gamma'");
  bench_command.add_flag("--sweep", plan.sweep,
                         "Time a dense range of each size around the workload, and name the worst");
  add_repeatable(bench_command, "--peers", plan.peers, "NAME",
                 "Time our kernels beside the bound ones and these: eager, compiled, cudnn, flash, "
                 "fla, cublas, cufft, cusolver, all, or bound for no others")
      ->delimiter(',');

  CLI::App& diff_command = *app.add_subcommand("diff", "Show what got worse between two reports");
  diff_command.add_option("OLD NEW", reading.reports, "Reports")->required()->expected(2);
  add_repeatable(diff_command, "--fail-on", reading.fail_on, "KIND",
                 "What counts as a regression: failures, coverage, error, speed, bits or none "
                 "(default: the first four)")
      ->delimiter(',');
  diff_command
      .add_option("--json", reading.output, "Write the changes here; - for standard output")
      ->type_name("FILE");

  CLI::App& merge_command = *app.add_subcommand("merge", "Join reports, and fold like findings");
  merge_command.add_option("REPORT", reading.reports, "Reports")->required();
  merge_command
      .add_option("--output,-o", reading.output, "Write the report here; - for standard output")
      ->required()
      ->type_name("FILE");

  CLI::App& report_command =
      *app.add_subcommand("report", "Show a report as HTML, Markdown, JUnit or text");
  report_command.add_option("REPORT", reading.reports, "The report")->required()->expected(1);
  report_command.add_option("--html", reading.html, "Write a page that needs no other file")
      ->type_name("FILE");
  report_command.add_option("--markdown", reading.markdown, "Write a comment for a pull request")
      ->type_name("FILE");
  report_command.add_option("--junit", reading.junit, "Write JUnit XML")->type_name("FILE");
  report_command
      .add_option("--baseline", reading.baseline, "Also show what changed since this report")
      ->type_name("FILE");

  // Internal, and so without a group in the help.

  CLI::App& listed_command = *app.add_subcommand("run-listed")->group("");
  listed_command.add_option("OP", plan.ops)->required();
  add_repeatable(listed_command, "--list", plan.cases, "FILE", "")->required();
  add_common_options(listed_command, plan);
  CLI::App& op_command = *app.add_subcommand("run-op")->group("");
  op_command.add_option("FILE", plan.cases);
  add_common_options(op_command, plan);
  add_tensor_options(op_command, plan);

  // The parser would read brackets and options in the words of the user's command.
  const bool is_run = arguments.size() > 1 && arguments[1] == "run";
  const auto dashes = is_run ? std::ranges::find(arguments, "--") : arguments.end();
  try {
    app.parse(std::vector(std::reverse_iterator(dashes), arguments.rend() - 1));
  } catch (const CLI::Success& done) {
    std::ostringstream text;
    app.exit(done, text, text);
    print(standard_output, text.str());
    return kPassed;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{} (see --help)", error.what()));
  }
  if (is_run && arguments.end() - dashes < 2)
    throw InputError("give the command after --, as in: kassay run -- pytest tests/");
  if (!app.remaining(true).empty()) throw InputError(unused(app));
  if (is_run) {
    program.command.assign(dashes + 1, arguments.end());
    program.report_file = plan.report_file;
    return carry_out(program);
  }

  if (!shard.empty()) set_shard(plan, shard);
  using enum Plan::Kind;
  for (const auto& [command, kind] : {std::pair(&check_command, check),
                                      {&fuzz_command, fuzz},
                                      {&replay_command, replay},
                                      {&mutate_command, mutate},
                                      {&bench_command, bench}}) {
    plan.kind = kind;
    if (command->parsed()) return carry_out(plan);
  }
  for (const std::string& plugin : plan.plugins) load_plugin(plugin);
  if (op_command.parsed()) return run_op(plan);
  if (list_command.parsed()) return list(as_json);
  if (describe_command.parsed()) return describe(op);
  if (diff_command.parsed()) return diff(reading);
  if (merge_command.parsed()) return merge(reading);
  if (report_command.parsed()) return report(reading);
  if (listed_command.parsed()) return run_listed(plan);
  print(standard_error, app.help());
  return kBadInput;
}

}  // namespace

int run_command(const std::vector<std::string>& arguments,
                const std::filesystem::path& installation) {
  Plan plan{.installation = installation, .program = arguments.front()};
  ReportOptions reading;
  const auto set_aside = [&] {
    Paths inputs(reading.reports.begin(), reading.reports.end());
    inputs.emplace_back(plan.resume);
    const std::string& output = plan.report_file.empty() ? reading.output : plan.report_file;
    return set_aside_report(output, inputs)
               ? fmt::format(" (the earlier {0} is now {0}.old)", output)
               : "";
  };
  int exit_code = kPassed;
  try {
    exit_code = dispatch(arguments, plan, reading);
  } catch (const InputError& error) {
    print(standard_error, printable(fmt::format("kassay: {}{}", error.what(), set_aside())) + "\n");
    return kBadInput;
  } catch (...) {
    set_aside();
    throw;
  }
  if (std::ferror(standard_output) == 0) return exit_code;
  print(standard_error, "kassay: cannot write all of the standard output\n");
  return exit_code == kFinding ? kFinding : kBadInput;
}

}  // namespace kassay::cli
