// The claims: each compares the bits of the first run with those of a run that differs in one way.
#include <fmt/format.h>

#include "compare/checks/further_checks.hpp"
#include "compare/checks/judge.hpp"
#include "compare/values/items.hpp"
#include "compare/values/values.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

void expect_same_bits(CaseRun& case_run, Check claim, const Run& run, const Run& before,
                      const std::string& change) {
  const std::string difference = bit_difference(run, before);
  case_run.verdict.settle(claim,
                          difference.empty() ? "" : fmt::format("{}, {}", change, difference));
}

bool accepts(const Candidate& candidate, const CaseSpec& spec) {
  return !spec.flaw() && !candidate.unsupported_reason(spec);
}

bool has_plain_layout(const CaseSpec& spec) {
  return std::ranges::all_of(spec.slots, [](const auto& slot) {
    return slot.second.offset == 0 && slot.second.padding == 0 && slot.second.transposed == 0;
  });
}

// Another call of the same shapes: other values, and other real parameters where it has any.
Case other_call(const Candidate& candidate, const CaseSpec& spec) {
  CaseSpec other = spec;
  ++other.seed;
  for (const Parameter& parameter : spec.contract->parameters) {
    for (const double value : parameter.tried) {
      CaseSpec changed = other;
      changed.settings[parameter.name] = value;
      if (changed == other || !accepts(candidate, changed)) continue;
      other = changed;
      break;
    }
  }
  return draw_values(other, candidate);
}

}  // namespace

void check_repeatable(CaseRun& case_run) {
  if (!case_run.claims(Check::repeatable)) return;
  // The emulator is made to change its order. A GPU has to be caught at it, which takes fewer
  // runs the more blocks there are.
  const std::uint64_t repeats = !case_run.on(Device::Kind::gpu) ? 1
                                : is_thorough(case_run.subject) ? 4
                                                                : 2;
  for (std::uint64_t schedule = 1;
       schedule <= repeats && !case_run.verdict.failed(Check::repeatable); ++schedule) {
    const auto run = case_run.rerun(Check::repeatable, case_run.buffers, {.schedule = schedule});
    if (run) expect_same_bits(case_run, Check::repeatable, *run, case_run.first, "on a second run");
  }
}

void check_batch_invariant(CaseRun& case_run) {
  if (!case_run.claims(Check::batch_invariant) || !case_run.loaded.device.usable()) return;
  const Independence& batch = case_run.subject.contract->independent.front();
  const Items items(case_run.subject, batch);
  if (items.count() < 2 || !batch.movable.holds(case_run.subject.settings)) return;
  const Size item = Random(case_run.subject.seed).branch("item").between(0, items.count() - 1);
  const Case part = items.alone(case_run.loaded.candidate, item);
  if (!accepts(case_run.loaded.candidate, part)) return;

  DeviceBuffers buffers(case_run.loaded, part);
  std::optional<Run> run = case_run.rerun(Check::batch_invariant, buffers);
  if (!run) return;
  Run in_batch;
  for (const auto& [name, stored] : case_run.first.outputs) {
    const auto axis = items.axis_of(name);
    if (axis && !stored.bytes.empty()) {
      in_batch.outputs[name] = {
          stored.type, part.shape(name),
          items.slice(*axis, stored.bytes, item, static_cast<Size>(info(stored.type).bytes))};
    } else {
      run->outputs.erase(name);
    }
  }
  if (run->outputs.empty()) return;
  expect_same_bits(case_run, Check::batch_invariant, *run, in_batch,
                   fmt::format("with item {} of {} on its own", item, items.count()));
}

// A packed case is moved as little as the candidate allows, and any other is packed.
std::optional<CaseSpec> other_layout(const Candidate& candidate, const CaseSpec& spec) {
  // Other rows are not aligned in any layout, so a kernel's fast path would not take them.
  const bool has_whole_vectors =
      spec.shape(spec.present().front()->name).back() % kVectorElements == 0;
  const bool is_worth_a_run =
      is_thorough(spec) || (has_whole_vectors && spec.work() <= kLongRowWork);
  if (!contains(candidate.claims, Check::layout_invariant) || !is_worth_a_run) return std::nullopt;
  const bool packed = has_plain_layout(spec);
  CaseSpec moved = spec;
  for (const Operand* operand : moved.present()) {
    Slot& slot = moved.slots.at(operand->name);
    slot.transposed = 0;
    slot.offset = packed ? candidate.least_displacement(slot.type) : 0;
    candidate.pad(moved, operand->name, slot.offset);
  }
  if (!accepts(candidate, moved)) return std::nullopt;
  return moved;
}

void check_layout_invariant(CaseRun& case_run) {
  const std::optional<CaseSpec> other = other_layout(case_run.loaded.candidate, case_run.subject);
  if (!other || !case_run.loaded.device.usable()) return;
  const Case moved{*other, case_run.subject.tensors};
  DeviceBuffers buffers(case_run.loaded, moved);
  const auto run = case_run.rerun(Check::layout_invariant, buffers);
  if (run)
    expect_same_bits(case_run, Check::layout_invariant, *run, case_run.first,
                     has_plain_layout(case_run.subject) ? "with the operands moved"
                                                        : "with the operands packed");
}

void check_graph_safe(CaseRun& case_run) {
  if (!case_run.claims(Check::graph_safe) || !case_run.loaded.device.usable()) return;
  // It is captured while the inputs hold zeros, so whatever the host reads then is wrong later.
  Case decoy = case_run.subject;
  for (auto& [name, tensor] : decoy.tensors) std::ranges::fill(tensor.values, 0);
  case_run.buffers.prepare({.values = &decoy});
  const Enqueue replay = case_run.loaded.device.capture(case_run.buffers.enqueue());
  // A graph's copies read the host at replay, so another call must not have disturbed them.
  const Case other = other_call(case_run.loaded.candidate, case_run.subject);
  DeviceBuffers other_buffers(case_run.loaded, other);
  other_buffers.call_unjudged();
  if (!case_run.loaded.device.usable()) return;
  const auto run = case_run.rerun(Check::graph_safe, case_run.buffers, {.instead = &replay});
  if (run)
    expect_same_bits(case_run, Check::graph_safe, *run, case_run.first, "replayed from a graph");
}

void check_reentrant(CaseRun& case_run) {
  const LoadedCandidate& loaded = case_run.loaded;
  Verdict& verdict = case_run.verdict;
  if (!case_run.claims(Check::reentrant) || !loaded.device.usable()) return;
  if (!loaded.candidate.takes_stream())
    return verdict.skip(Check::reentrant, "the launcher takes no stream");
  if (verdict.failed(Check::race) || verdict.failed(Check::stream))
    return verdict.skip(Check::reentrant, "one call alone is out of order");
  const Case other = other_call(loaded.candidate, case_run.subject);
  DeviceBuffers other_buffers(loaded, other);
  Run run = case_run.buffers.run({.beside = &other_buffers});
  // One call alone was in order, so these lie between the two.
  std::erase_if(run.execution.observed.findings, [&](const emulator::Finding& finding) {
    if (finding.fault != emulator::Fault::race && finding.fault != emulator::Fault::wrong_stream)
      return false;
    verdict.fail(Check::reentrant, "with two calls on two streams, " + finding.message,
                 finding.source, cause_of(finding.fault));
    return true;
  });
  note_faults(verdict, Check::reentrant, run);
  if (run.execution.succeeded())
    case_run.expect_no_effect(Check::reentrant, run, "another call on a second stream");
}

}  // namespace kassay
