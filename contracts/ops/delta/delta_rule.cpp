// References: reference/delta/backward.hpp, delta_rule.hpp
// Kernels: cuda/delta/backward.cu, chunked.cu, decode.cu, recurrence.cu
// Check: kassay check delta
#include "contracts/contract/unfused.hpp"
#include "contracts/contract/vocabulary.hpp"
#include "contracts/ops/delta/budget.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

using reference::Index;

constexpr std::array kTokenInputs{"q", "k", "v", "g", "beta"};

// Drawn gates forget within a few steps. Trained ones range from that to forgetting nothing.
void vary_decay(Values<double>& v, Data /*data*/, Random& random) {
  v["g"] *= random.pick(std::array{0.0, 0x1p-10, 0x1p-5, 0x1p-3, 1.0, 1.0, 4.0});
}

// Halving rounds nothing above the subnormals.
void shorten_keys(Values<double>& v) {
  if (v.integer("l2norm") != 0) return;
  auto k = v["k"];
  for_each_row(k, [&](Index r) {
    const double length = k.row(r).matrix().norm();
    if (length > 1) k.row(r) *= std::exp2(-std::ceil(std::log2(length)));
  });
}

// One run of steps from each sequence.
class Part {
 public:
  explicit Part(const UnfusedCalls& calls) : calls_(calls), offsets_({1}, 0) {}

  void add(Size first, Size end) {
    for (Size token = first; token < end; ++token) tokens_.push_back(token);
    offsets_.values.push_back(static_cast<double>(tokens_.size()));
  }

  [[nodiscard]] Step step(std::optional<Tensor> state) const {
    Step step{"delta_rule", calls_.settings(), {{"initial_state", std::move(state)}}, DType::f32};
    const bool ragged = calls_.integer("ragged") != 0;
    step.settings["steps"] =
        static_cast<Size>(ragged ? offsets_.values.back() : offsets_.values[1]);
    if (ragged) step.inputs["offsets"] = offsets_;
    for (const char* name : kTokenInputs) {
      const Tensor whole = *calls_.given(name);
      Storage<double>& own = step.inputs[name].emplace().values;
      const Size width = token_width(whole);
      for (const Size token : tokens_)
        std::copy_n(whole.values.begin() + token * width, width, std::back_inserter(own));
    }
    return step;
  }

  void put(const Tensor& own, Tensor& whole) const {
    const Size width = token_width(whole);
    for (Size index = 0; const Size token : tokens_)
      std::copy_n(own.values.begin() + width * index++, width,
                  whole.values.begin() + token * width);
  }

 private:
  static Size token_width(const Tensor& x) {
    return element_count({x.shape.begin() + 2, x.shape.end()});
  }

  const UnfusedCalls& calls_;
  std::vector<Size> tokens_;
  Tensor offsets_;
};

void resumed(UnfusedCalls& calls) {
  const Size batch = calls.integer("batch");
  const Size steps = calls.integer("steps");
  if (batch == 0) return;
  std::optional<Tensor> offsets = calls.given("offsets");
  const std::vector<Index> bounds =
      offsets ? reference::ragged_bounds<double>({offsets->values.data(), 1, batch + 1}, steps)
              : reference::even_bounds(batch, steps);
  std::array parts{Part(calls), Part(calls)};
  for (Size item = 0; item < batch; ++item) {
    // Off the middle, so that the cut seldom falls between a kernel's own tiles.
    const Size cut = bounds[item] + (bounds[item + 1] - bounds[item]) * 4 / 7;
    parts[0].add(bounds[item], cut);
    parts[1].add(cut, bounds[item + 1]);
  }
  Tensor y(calls.given("v")->shape, 0);
  std::optional<Tensor> state = calls.given("initial_state");
  for (const Part& part : parts) {
    ByName<Tensor> outputs = calls.call(part.step(state));
    // A kernel that gives no state cannot be resumed.
    if (!outputs.contains("final_state")) return;
    part.put(outputs.at("y"), y);
    state = std::move(outputs.at("final_state"));
  }
  calls.expect("y", y);
  calls.expect("final_state", *state);
}

void one_step_of_the_recurrence(UnfusedCalls& calls) {
  Step step{"delta_rule", calls.settings(), {{"initial_state", calls.given("initial_state")}}};
  step.settings["steps"] = Size{1};
  for (const char* name : kTokenInputs) step.inputs[name] = calls.given(name);
  for (const auto& [name, values] : calls.call(step)) calls.expect(name, values);
}

// What the three forms share. `tokens` are the axes before the heads, and `largest` bounds q, v and
// the initial state.
Contract form(const std::string& tokens, std::optional<double> largest, Contract contract) {
  const bool decodes = tokens == "batch";
  const std::string of_keys = tokens + ", heads, key_size";
  const std::string of_gates = tokens + ", value_heads";
  const std::string of_values = of_gates + ", value_size";
  const char* of_states = "batch, value_heads, key_size, value_size";
  const auto bounded = [&](Operand operand) {
    if (largest) operand.range = {-*largest, *largest};
    return operand;
  };
  OperandWords initial_state = in("initial_state", of_states).second_type();
  contract.family = "delta";
  contract.dimensions = {
      {.name = "batch", .costly = true, .outer = true},
      {.name = "steps", .costly = true},
      {.name = "heads", .tried_up_to = 33, .costly = true, .outer = true},
      {.name = "group", .least = 1, .tried_up_to = 8, .costly = true, .outer = true},
      {.name = "key_size", .least = 1, .tried_up_to = 256},
      {.name = "value_size", .tried_up_to = 257}};
  contract.operands = {
      bounded(in("q", of_keys.c_str()).zero_rows()),
      in("k", of_keys.c_str()).zero_rows(),
      bounded(in("v", of_values.c_str())),
      in("g", of_gates.c_str()).second_type().within(-kInfinity, 0),
      in("beta", of_gates.c_str()).within(0, 1),
      bounded(decodes ? initial_state : initial_state.absent_means("0")),
      in("offsets", "batch + 1").offsets("steps").absent_means("0"),
      out("y", of_values.c_str()),
      out("final_state", of_states).second_type().optional().over({"initial_state"})};
  contract.parameters = {derived("value_heads", "heads * group"),
                         presence_of("ragged", {"offsets"}),
                         real("scale", "1 / sqrt(key_size)", "scale > 0", {1, 0.3}), flag("l2norm"),
                         real("eps", "0", "eps >= 0", {1e-6})};
  contract.needs = {"key_size <= 256"};
  if (decodes) {
    std::erase_if(contract.dimensions, [](const Dimension& each) { return each.name == "steps"; });
    std::erase_if(contract.operands, [](const Operand& each) { return each.name == "offsets"; });
    std::erase_if(contract.parameters, [](const Parameter& each) { return each.name == "ragged"; });
  } else {
    contract.needs.emplace_back("!ragged || batch > 0 || steps == 0");
  }
  contract.domain = {"stable",
                     "Without l2norm no key is longer than 1, so that the state stays bounded.",
                     shorten_keys};
  contract.arrange = vary_decay;
  // A state is moved by other code for each size, type and alignment.
  for (const int key_size : {16, 32, 64, 128, 256}) {
    for (const char* rest :
         {"16 g=f32", "16 g=f16", "16 g=bf16", "15 g=f32", "15 g=f16", "15 g=bf16"}) {
      contract.required_cases.push_back((decodes ? "key_size=" : "steps=3 key_size=") +
                                        std::to_string(key_size) + " value_size=" + rest);
    }
  }
  contract.independent = {{"batch"}, {"heads"}};
  contract.flops = std::string(decodes ? "batch" : "(ragged ? 1 : batch) * steps") +
                   " * value_heads * key_size * value_size * 7";
  return contract;
}

constexpr auto kRecurrence = [](auto& v) { delta_rule_of(v).run(v["y"], v["final_state"]); };
constexpr const char* kSequences = "ragged ? 1 : batch, steps";
constexpr const char* kPrefill =
    "batch=4 steps=4096 heads=16 group=2 key_size=128 value_size=128 l2norm=1 g=f32 final_state";

const BudgetRule kRecurrenceBudget{
    "A column of the state is within u (c + 24 + 4 sqrt(m) + 3m + 4G) P, over `key_size` terms, "
    "and "
    "its y within |scale q| times that. With a = exp(g) at each step, m <- a m + 1 counts the "
    "steps "
    "remembered, P <- max(a P, the column's length), and G <- max(a G, sum |g| over the last 64 "
    "steps).",
    recurrence_budget};

const std::vector<std::string> kRequiredCases{
    "steps=136 key_size=128 value_size=128 l2norm=1 ragged=0 g=f32",
    "batch=4 steps=200 key_size=64 value_size=72 ragged=1 g=bf16",
    "batch=3 steps=150 group=2 key_size=24 value_size=20 l2norm=1 ragged=1",
    "batch=2 steps=70 key_size=33 value_size=17 l2norm=1 ragged=0 values=sparse",
    "batch=40 steps=90 key_size=4 value_size=3 ragged=1 values=outliers",
    "steps=70 key_size=256 value_size=24 l2norm=1 g=f16",
    "batch=1025 steps=1500 key_size=2 value_size=2 ragged=1",
    "steps=4096 key_size=16 value_size=8 l2norm=1 ragged=0",
    "steps=4096 key_size=8 value_size=4 l2norm=1 ragged=0 values=positive"};

// On Hopper: more chunks than a block has stages, and more states than there are multiprocessors.
// The forward leaves ragged batches of few steps to the kernel for sm_80.
std::vector<std::string> with_chunked_cases(int ragged_steps, std::vector<std::string> cases) {
  cases.emplace_back("steps=330 group=2 key_size=56 value_size=40 l2norm=1 ragged=0");
  cases.push_back("batch=134 key_size=40 value_size=72 l2norm=1 ragged=1 steps=" +
                  std::to_string(ragged_steps));
  return cases;
}

const Contract& delta_rule = declare(form(
    kSequences, {},
    {.name = "delta_rule",
     .meaning =
         "The gated delta rule. Each value head has a state S[key_size, value_size], and each step "
         "does S <- exp(g) S, then S <- S + k^T beta (v - k S), then y = scale * q S. Value head h "
         "goes with head h / group of q and k. With `l2norm`, q and k are first divided by "
         "sqrt(max(their sum of squares + eps, 1e-12)). With offsets, sequence i has the steps "
         "from "
         "offsets[i] to before offsets[i + 1], and an empty one passes its state on. An offset "
         "counts as no less than any before it and no more than `steps`, and steps of no sequence "
         "get zeros. In singe-kernel, recurrent_gated_delta_rule_f32, "
         "recurrent_gated_delta_rule_f16 "
         "and recurrent_gated_delta_rule_bf16 are this op in f32, f16 and bf16, with g and the "
         "states in the same type and no offsets.",
     .reference = kRecurrence,
     .budget = kRecurrenceBudget,
     .equivalent = Equivalence{"Two calls, the second resuming each sequence from the f32 state "
                               "that the first left.",
                               {"delta_rule"},
                               resumed},
     .workloads = {kPrefill},
     .required_cases = kRequiredCases}));

const Contract& delta_rule_decode = declare(form(
    "batch", {},
    {.name = "delta_rule_decode",
     .meaning =
         "One step of `delta_rule` for each item. In singe-kernel, "
         "recurrent_gated_delta_rule_decode_f32, recurrent_gated_delta_rule_decode_f16 and "
         "recurrent_gated_delta_rule_decode_bf16 are this op in f32, f16 and bf16, with g and "
         "the states in the same type.",
     .reference = kRecurrence,
     .budget = kRecurrenceBudget,
     .equivalent =
         Equivalence{
             "`delta_rule` on sequences of one step.", {"delta_rule"}, one_step_of_the_recurrence},
     .workloads =
         {"batch=256 heads=16 group=2 key_size=128 value_size=128 l2norm=1 final_state=f32",
          "batch=1 heads=16 group=2 key_size=128 value_size=128 l2norm=1 final_state=f32"},
     .required_cases = {"group=2 key_size=128 value_size=128 l2norm=1 g=f32",
                        "batch=2 key_size=64 value_size=72", "key_size=256 value_size=136 l2norm=1",
                        "batch=1025 key_size=2 value_size=2"}}));

const Contract& delta_rule_chunked = declare(form(
    kSequences, 256,
    {.name = "delta_rule_chunked",
     .meaning = "`delta_rule` for prefill, in chunks of steps on tensor cores. It computes in the "
                "storage type: the operands of each product are rounded to that, and sums and the "
                "state are kept in f32. The ranges leave f16 room for those operands.",
     .dtypes = {DType::f16, DType::bf16},
     .reference = kRecurrence,
     .budget =
         {"That of `delta_rule`, and for a column also r (4P + 3R + 2 min(1, 4 / "
          "sqrt(key_size)) W), r being the storage type's unit roundoff. W^2 <- a^2 W^2 + the "
          "squared length of the column's change, and R is the same over about 64 steps.",
          chunked_budget},
     .workloads = {kPrefill},
     .required_cases = with_chunked_cases(200, kRequiredCases)}));

// The factors that a chunked form rounds are products of the two lengths, or shorter.
void shrink_upstream(Values<double>& v) {
  constexpr double kLargestProduct = 0x1p14;
  if (static_cast<DType>(v.integer("dtype")) != DType::f16) return;
  const auto backward = delta_backward_of(v);
  const auto& op = backward.op;
  double most = 0;
  op.for_each_track([&](const auto& track) {
    double of_forward = 0;
    double of_backward = 0;
    backward.walk(track, [&](const auto& at) {
      const Index row = at.step.row;
      of_forward = std::max(of_forward, 1 + at.decayed.norm() + op.v.row(row).matrix().norm());
      of_backward =
          std::max(of_backward, at.dstate.norm() +
                                    std::max(op.scale, 1.0) * backward.dy.row(row).matrix().norm());
    });
#pragma omp critical
    most = std::max(most, of_forward * of_backward);
  });
  if (!(most > kLargestProduct)) return;
  for (const char* name : {"dy", "dfinal_state"})
    v[name] *= std::exp2(-std::ceil(std::log2(most / kLargestProduct)));
}

// The forward's inputs, the gradients of its outputs, and those of its inputs.
std::vector<Operand> operands_of_backward(const Contract& forward) {
  std::vector<Operand> all;
  std::vector<Operand> gradients;
  for (const Operand& operand : forward.operands) {
    if (operand.is_input()) all.push_back(operand);
    if (operand.holds_integers()) continue;
    Operand of{.name = "d" + operand.name,
               .shapes = operand.shapes,
               .second_type = operand.second_type,
               .optional = operand.optional || operand.is_input()};
    if (operand.is_input()) of.role = Operand::Role::output;
    if (operand.is_output()) of.range = {-256, 256};
    if (operand.is_output() && operand.optional) of.when_absent = "0";
    (operand.is_input() ? gradients : all).push_back(of);
  }
  all.insert(all.end(), gradients.begin(), gradients.end());
  return all;
}

const Contract& delta_rule_chunked_backward = declare({
    .name = "delta_rule_chunked_backward",
    .forward = &delta_rule_chunked,
    .meaning = "The gradients of `delta_rule_chunked`, from its inputs alone. Those of q and k are "
               "summed over a group, and go through `l2norm`. Steps of no sequence get zeros.",
    .operands = operands_of_backward(delta_rule_chunked),
    .parameters = delta_rule_chunked.parameters,
    .domain = Assumption{"bounded_gradients",
                         "In f16, a sequence's largest 1 + |S| + |v| times its largest |dS| + "
                         "max(scale, 1) |dy| is at most 2^14, each length being that of one head.",
                         shrink_upstream},
    .arrange = vary_decay,
    .reference =
        [](auto& v) {
          delta_backward_of(v).run(
              {v["dq"], v["dk"], v["dv"], v["dg"], v["dbeta"], v["dinitial_state"]});
        },
    .budget =
        {"The state's gradient has the budget of the state, counted from the sequence's end. "
         "Both errors are carried through each formula, and add up at random over the "
         "columns, as far as the columns themselves do. dg may be a running sum over 64 "
         "steps of terms that are each off by 4r. What later steps read through a key "
         "may be rounded before it is corrected. Each head's share of dq and dk may be stored.",
         chunked_backward_budget},
    .flops = "(ragged ? 1 : batch) * steps * value_heads * key_size * value_size * 19",
    .workloads = {"batch=4 steps=4096 heads=16 group=2 key_size=128 value_size=128 l2norm=1 g=f32 "
                  "dq dk dv dg dbeta"},
    .required_cases = with_chunked_cases(
        24, {"steps=136 key_size=128 value_size=128 l2norm=1 ragged=0 g=f32",
             "batch=4 steps=200 key_size=64 value_size=72 ragged=1 g=bf16",
             "batch=3 steps=150 group=2 key_size=24 value_size=20 l2norm=1 ragged=1",
             "batch=2 steps=70 heads=2 key_size=33 value_size=17 l2norm=1 values=sparse",
             "batch=40 steps=90 key_size=4 value_size=3 ragged=1 values=outliers",
             "steps=70 key_size=256 value_size=24 l2norm=1 g=f16",
             "steps=130 key_size=16 value_size=64 ragged=0 values=constant",
             "steps=2048 key_size=16 value_size=8 l2norm=1 ragged=0",
             "steps=1024 key_size=8 value_size=4 l2norm=1 ragged=0 values=positive"}),
});

}  // namespace
}  // namespace kassay::ops
