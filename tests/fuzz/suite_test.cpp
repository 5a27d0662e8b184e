// The cases that the fixed suite is made of.
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numbers>

#include "compare/values/values.hpp"
#include "fuzz/generate/holes.hpp"
#include "fuzz/generate/suite.hpp"
#include "fuzz/shrink/shrink.hpp"
#include "fuzz/shrink/shrink_values.hpp"

using namespace kassay;

namespace {

std::set<Size> sizes(const std::vector<CaseSpec>& specs, const std::string& dimension) {
  std::set<Size> found;
  for (const CaseSpec& spec : specs) found.insert(spec.integer(dimension));
  return found;
}

std::vector<CaseSpec> layer_norm_where(const char* where) {
  Candidate candidate = cpu_candidate(find_contract("layer_norm"));
  candidate.where = where;
  return suite(candidate, DType::f32, 0);
}

}  // namespace

BOOST_AUTO_TEST_CASE(cases_are_a_function_of_the_seed) {
  const Candidate candidate = cpu_candidate(find_contract("softmax"));
  const std::vector<CaseSpec> specs = suite(candidate, DType::f16, 5);
  BOOST_TEST((specs == suite(candidate, DType::f16, 5)));
  BOOST_TEST((specs != suite(candidate, DType::f16, 6)));
  BOOST_TEST((draw_values(specs[0], candidate).tensors.at("x").values ==
              draw_values(specs[0], candidate).tensors.at("x").values));
}

BOOST_AUTO_TEST_CASE(sizes_take_in_the_edges) {
  const std::vector<CaseSpec> specs = layer_norm_where("1");
  BOOST_TEST(std::ranges::includes(
      sizes(specs, "cols"), std::set<Size>{0, 1, 31, 32, 33, 1023, 1024, 1025, 32769, 65537}));
  BOOST_TEST(std::ranges::includes(sizes(specs, "rows"), std::set<Size>{0, 1, 65537}));
}

BOOST_AUTO_TEST_CASE(a_models_own_heads_still_get_long_contexts) {
  Candidate candidate = cpu_candidate(find_contract("paged_attention"));
  candidate.fixed = {{"head_size", Size{128}}, {"kv_heads", Size{8}}};
  BOOST_TEST(sizes(suite(candidate, DType::f16, 0), "max_pages").contains(560));
}

BOOST_AUTO_TEST_CASE(attention_in_f16_arithmetic_gets_scores_and_values_that_fit) {
  const auto largest = [](const Tensor& tensor) {
    double found = 0;
    for (const double value : tensor.values)
      found = std::isfinite(value) ? std::max(found, std::abs(value)) : found;
    return found;
  };
  for (const auto& [op, keys, values] :
       {std::array{"attention", "k", "v"}, std::array{"varlen_attention", "k", "v"},
        std::array{"paged_attention", "k_cache", "v_cache"}}) {
    Candidate candidate = cpu_candidate(find_contract(op));
    candidate.compute = Compute::f16;
    double score = 0;
    double value = 0;
    for (const CaseSpec& spec : suite(candidate, DType::f16, 0)) {
      if (spec.slots.at(keys).type != DType::f16) continue;
      const auto tensors = draw_values(spec, candidate).tensors;
      const auto terms = static_cast<double>(spec.integer("head_size"));
      score = std::max(score, terms * largest(tensors.at("q")) * largest(tensors.at(keys)));
      value = std::max(value, largest(tensors.at(values)));
    }
    BOOST_TEST(score * std::numbers::log2e < 65504, op << ": " << score);
    BOOST_TEST(value == 8, op << ": " << value);
  }
}

BOOST_AUTO_TEST_CASE(every_op_meets_each_option_both_ways) {
  for (const Contract* contract : catalogue()) {
    const std::vector<CaseSpec> specs =
        suite(cpu_candidate(*contract), contract->dtypes.front(), 0);
    const auto varies = [&](const std::string& what, auto holds) {
      const auto count = std::ranges::count_if(specs, holds);
      BOOST_TEST((count > 0 && count < std::ssize(specs)), contract->name << ": " << what);
    };
    const bool has_outputs_to_spare =
        std::ranges::count_if(contract->operands, &Operand::is_output) > 1;
    for (const Operand& operand : contract->operands) {
      const std::string& name = operand.name;
      const auto slot = [&](const CaseSpec& spec) {
        return spec.has(name) ? spec.slots.at(name) : Slot{};
      };
      if (operand.optional && (!operand.is_output() || has_outputs_to_spare))
        varies(name, [&](const CaseSpec& spec) { return spec.has(name); });
      varies(name + " offset", [&](const CaseSpec& spec) { return slot(spec).offset % 4 != 0; });
      if (operand.shapes[0].size() > 1)
        varies(name + " padded", [&](const CaseSpec& spec) { return slot(spec).padding > 0; });
      for (const std::string& input : operand.over)
        varies(input + " in place", [&](const CaseSpec& spec) { return slot(spec).over == input; });
    }
    for (const Parameter& parameter : contract->parameters) {
      if (parameter.kind == Parameter::Kind::derived) continue;
      varies(parameter.name, [&](const CaseSpec& spec) {
        return spec.settings.at(parameter.name) == parameter.fallback.evaluate(spec.settings);
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_narrow_where_still_gets_a_full_suite) {
  const std::size_t most = layer_norm_where("1").size() * 9 / 10;
  for (const char* where : {"cols % 128 == 0", "cols == 768 || cols == 4096",
                            "cols % 8 == 0 && cols <= 1024 && rows % 16 == 0"}) {
    const std::vector<CaseSpec> specs = layer_norm_where(where);
    BOOST_TEST(specs.size() >= most, where << " leaves " << specs.size());
    BOOST_TEST(std::ranges::all_of(
        specs, [&](const CaseSpec& spec) { return Expression(where).holds(spec.settings); }));
  }
  BOOST_TEST((sizes(layer_norm_where("cols == 768 || cols == 4096"), "cols") ==
              std::set<Size>{768, 4096}));
}

BOOST_AUTO_TEST_CASE(shrinking_finds_the_edge_of_a_fault) {
  const Candidate candidate = cpu_candidate(find_contract("layer_norm"));
  const auto fails = [](const CaseSpec& spec) {
    return spec.integer("rows") > 0 && spec.integer("cols") > 32 && spec.has("beta");
  };
  const std::vector<CaseSpec> specs = suite(candidate, DType::f32, 0);
  CaseSpec smallest = *std::ranges::find_if(specs, fails);
  Shrinker shrinker(candidate, Check::value, smallest);
  while (const auto proposal = shrinker.propose()) {
    if (fails(*proposal)) shrinker.accept(smallest = *proposal);
  }
  BOOST_TEST(smallest.describe() == "rows=1 cols=33 eps=1e-05, beta present, normal values");
}

BOOST_AUTO_TEST_CASE(listed_sizes_are_drawn_and_shrunk_to) {
  const Candidate candidate = cpu_candidate(find_contract("fft"));
  const std::vector<CaseSpec> specs = suite(candidate, DType::f32, 0);
  BOOST_TEST(
      std::ranges::includes(sizes(specs, "n"), std::set<Size>{1, 3, 25, 400, 480, 16200, 16384}));
  CaseSpec smallest =
      *std::ranges::find_if(specs, [](const CaseSpec& spec) { return spec.integer("n") == 16384; });
  Shrinker shrinker(candidate, Check::value, smallest);
  while (const auto proposal = shrinker.propose()) {
    if (proposal->integer("n") > 1000) shrinker.accept(smallest = *proposal);
  }
  BOOST_TEST(smallest.integer("n") == 1024);
  smallest.settings["n"] = Size{14};
  BOOST_TEST(!smallest.flaw());
  smallest.settings["n"] = (Size{1} << 20U) + 1;
  BOOST_TEST(smallest.flaw().value_or("") == "n must be at most 1048576");
}

BOOST_AUTO_TEST_CASE(other_sizes_are_drawn_only_for_a_candidate_that_asks) {
  Candidate candidate = cpu_candidate(find_contract("fft"));
  BOOST_TEST(std::ranges::includes(sizes(suite(candidate, DType::f32, 0), "n"),
                                   std::set<Size>{7, 61, 8191, 16385, 32768}));
  candidate.any_size = false;
  const std::vector<Size>& listed = candidate.contract->dimensions.back().only.value().sizes;
  BOOST_TEST(std::ranges::includes(listed, sizes(suite(candidate, DType::f32, 0), "n")));
}

BOOST_AUTO_TEST_CASE(most_alignments_have_frames_to_spare_and_some_do_not) {
  const auto specs = suite(cpu_candidate(find_contract("monotonic_align")), DType::f32, 0);
  const auto count = [&](const Expression& condition) {
    return std::ranges::count_if(
        specs, [&](const CaseSpec& spec) { return condition.holds(spec.settings); });
  };
  BOOST_TEST(count("tokens > 32 && frames > tokens") > 2 * count("tokens > 32 && frames < tokens"));
  BOOST_TEST(count("tokens > 32 && frames < tokens") > 0);
}

// Kernels have code of their own for them, and independent draws would seldom meet them.
BOOST_AUTO_TEST_CASE(the_settings_of_workloads_are_tried_on_small_cases) {
  const Expression common(
      "kernel_h == 3 && kernel_w == 3 && stride_h == 2 && stride_w == 2 && padding_h == 1 && "
      "padding_w == 1 && dilation_h * dilation_w == 1 && width % 16 == 0 && batch * channels > 0");
  for (const DType dtype : kUsualTypes) {
    const auto specs = suite(cpu_candidate(find_contract("max_pool2d")), dtype, 0);
    BOOST_TEST(std::ranges::count_if(
                   specs, [&](const CaseSpec& spec) { return common.holds(spec.settings); }) >= 8);
  }
}

BOOST_AUTO_TEST_CASE(shrunk_values_stay_in_the_domain_and_saved_inputs_follow_them) {
  const auto plainest = [](const Candidate& candidate, const char* operand) {
    const std::vector<CaseSpec> specs = suite(candidate, DType::f32, 0);
    Case smallest =
        draw_values(*std::ranges::find_if(specs,
                                          [&](const CaseSpec& spec) {
                                            return spec.has(operand) && spec.data == Data::normal &&
                                                   spec.integer("cols") > 1 &&
                                                   spec.integer("rows") > 0 && spec.work() < 64;
                                          }),
                    candidate);
    ValueShrinker shrinker(candidate, Check::value, smallest);
    while (const auto proposal = shrinker.propose()) shrinker.accept(smallest = *proposal);
    BOOST_TEST((smallest.data == Data::integers));
    const auto& values = smallest.tensors.at(operand).values;
    return std::set<double>(values.begin(), values.end());
  };
  Candidate softmax = cpu_candidate(find_contract("softmax"));
  softmax.assume = {"live_rows"};
  BOOST_TEST(plainest(softmax, "key_len") == std::set<double>{1});
  // All zeros would give all zeros, which any kernel gets right.
  BOOST_TEST(plainest(cpu_candidate(find_contract("gelu")), "x") == (std::set<double>{0, 1}));

  // With x all zeros, each row's rstd is that of eps alone.
  Candidate backward = cpu_candidate(find_contract("layer_norm_backward"));
  backward.fixed["eps"] = 0.25;
  BOOST_TEST(plainest(backward, "rstd") == std::set<double>{2});
}

BOOST_AUTO_TEST_CASE(a_streamed_row_ends_at_each_element_of_each_of_four_vectors) {
  const Candidate candidate = cpu_candidate(find_contract("softmax"));
  for (const Size team : {512, 1024}) {
    std::set<std::pair<Size, Size>> ends;
    for (const Size cols : sizes(suite(candidate, DType::bf16, 3), "cols")) {
      if (cols >= 32768) ends.emplace(cols / (8 * team) % 4, cols % 8);
    }
    BOOST_TEST(ends.size() == 32);
  }
}

BOOST_AUTO_TEST_CASE(offsets_have_empty_items_and_only_our_interface_gets_wrong_ones) {
  const auto kinds_for = [](const Candidate& candidate) {
    std::set<std::string> kinds;
    for (const CaseSpec& spec : suite(candidate, DType::f32, 0)) {
      if (!spec.has("offsets") || spec.integer("batch") < 3 || spec.integer("steps") < 3) continue;
      const auto offsets = draw_values(spec, candidate).tensors.at("offsets").values;
      if (!std::ranges::is_sorted(offsets)) kinds.insert("decreasing");
      if (std::ranges::max(offsets) > static_cast<double>(spec.integer("steps")))
        kinds.insert("overrunning");
      for (std::size_t item = 0; item + 1 < offsets.size(); ++item) {
        if (offsets[item] == offsets[item + 1])
          kinds.insert(item == 0 ? "first" : item + 2 == offsets.size() ? "last" : "middle");
      }
    }
    return kinds;
  };
  Candidate candidate = native_candidate(find_contract("delta_rule"), "");
  BOOST_TEST(kinds_for(candidate) ==
             std::set<std::string>({"first", "middle", "last", "decreasing", "overrunning"}));
  candidate.code = BoundCode{};
  BOOST_TEST(kinds_for(candidate) == std::set<std::string>({"first", "middle", "last"}));
}

BOOST_AUTO_TEST_CASE(a_range_of_sizes_with_no_evidence_gets_cases_of_its_own) {
  const Candidate candidate = cpu_candidate(find_contract("softmax"));
  Evidence evidence;
  // Bit b stands for the sizes up to 2^b.
  evidence.outputs["y"]["cols"] = {.drawn = 0b11U << 9U, .judged = 1U << 9U};
  const std::vector<CaseSpec> specs = cases_for_holes(candidate, DType::f32, evidence, 0);
  BOOST_TEST(sizes(specs, "cols") == std::set<Size>{513});
  evidence.outputs["y"]["cols"].judged = 0b11U << 9U;
  BOOST_TEST(cases_for_holes(candidate, DType::f32, evidence, 0).empty());
}
