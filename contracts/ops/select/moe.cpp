// Reference: reference/select/moe.hpp
// Kernels: cuda/select/moe_combine.cu, moe_permute.cu, moe_route.cu
// Check: kassay check moe_combine moe_permute moe_route
#include "contracts/ops/select/validity.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

reference::Routing routing_of(const Values<double>& v) {
  return {v.integer("sigmoid") != 0, v.integer("renormalize") != 0, v.real("scale")};
}

// One row's scores, and how far off a kernel's may be.
struct Scores {
  Scores() = default;
  Scores(const Budget& b, Index r) {
    const auto logits = b.truth["logits"].row(r);
    const reference::Routing p = routing_of(b.truth);
    values = reference::expert_scores(row_of(b.truth["logits"], r), p.sigmoid);
    is_defined = std::isfinite(std::reduce(values.begin(), values.end()));
    const double top = p.sigmoid ? 0 : logits.maxCoeff();
    // As for `softmax` and `sigmoid`. The exponentials and the scores may be stored.
    const double shared = p.sigmoid ? 9 : b.c(logits.size()) + 16 + 3 * std::abs(top);
    const double floor = info(DType::f32).least_normal + (p.sigmoid && b.fast ? 0x1p-12 : 0);
    for (Index e = 0; e < logits.size(); ++e) {
      const double score = values[e];
      const double bias = b.truth["bias"](e);
      const double own = score > 0 ? 4 * std::max(top - logits(e), 0.0) : 0;
      errors.push_back(b.u * score * (shared + own) + b.step_error(score) + floor);
      const double of_sum = bias == 0 ? 0 : 2 * b.u * (score + std::abs(bias));
      ranks.push_back({score + bias - errors[e] - of_sum, score + bias + errors[e] + of_sum});
    }
  }

  // Whether a sound choice of k can have scores so small that dividing by their sum is 0 / 0.
  [[nodiscard]] bool may_vanish(Index k) const {
    std::vector<double> lows(ranks.size());
    std::ranges::transform(ranks, lows.begin(), &Interval::low);
    std::ranges::sort(lows, std::greater());
    Index vanishing = 0;
    for (std::size_t e = 0; e < values.size(); ++e) {
      const bool is_nothing = values[e] < std::max(4 * errors[e], 0x1p-40);
      // One that is above the best of the rest is in every choice.
      const auto rivals = std::ranges::count_if(
          ranks, [&](const Interval& other) { return other.high >= ranks[e].low; });
      if (!is_nothing && rivals <= k) return false;
      if (is_nothing && ranks[e].high >= lows[k - 1]) ++vanishing;
    }
    return vanishing >= k;
  }

  std::vector<double> values, errors;
  std::vector<Interval> ranks;  // of score + bias
  bool is_defined = false;
  bool has_weights = false;
};

void judge_routes(Criteria& criteria, const Scores& row, Index r, double u) {
  const auto indices = criteria.got["indices"];
  const Index experts = std::ssize(row.values);
  const std::vector<bool> chosen = chosen_in(criteria, "indices", r, indices.cols(), experts);
  if (chosen.empty() || !row.is_defined) return;
  Index worst = -1;
  double sum = 0;
  double sum_error = 0;
  for (Index e = 0; e < experts; ++e) {
    if (!chosen[e]) continue;
    if (worst < 0 || row.ranks[e].high < row.ranks[worst].high) worst = e;
    sum += row.values[e];
    sum_error += row.errors[e];
  }
  for (Index e = 0; e < experts; ++e) {
    if (chosen[e] || row.ranks[e].low <= row.ranks[worst].high) continue;
    return criteria.fail(fmt::format("row {} takes expert {}, of {:.7g}, and leaves {}, of {:.7g}",
                                     r, worst, row.ranks[worst].high, e, row.ranks[e].low));
  }
  const reference::Routing p = routing_of(criteria.got);
  for (Index j = 0; j < indices.cols() && row.has_weights; ++j) {
    const auto e = static_cast<Index>(indices(r, j));
    const double share = row.values[e] / (p.renormalize ? sum : 1);
    const double error =
        p.renormalize ? (row.errors[e] + share * sum_error) / (sum - sum_error) : row.errors[e];
    const double got = criteria.got["weights"](r, j);
    const double allowed = p.scale * (error + u * share * static_cast<double>(8 + indices.cols()));
    const double miss = std::abs(got - p.scale * share);
    criteria.at_most(miss <= allowed ? "" : fmt::format("the error of weights[{}, {}]", r, j), miss,
                     allowed);
  }
}

void route_budget(Budget& b) {
  std::vector<Scores> scores(b.truth.integer("rows"));
  for_each_row(b.truth["logits"], [&](Index r) {
    Scores& row = scores[r] = Scores(b, r);
    row.has_weights = row.is_defined && (b.truth.integer("renormalize") == 0 ||
                                         !row.may_vanish(b.truth.integer("k")));
  });
  b.judge_together({"weights", "indices"}, [scores, u = b.u](Criteria& criteria) {
    for (Index r = 0; r < std::ssize(scores) && criteria.worst().message.empty(); ++r)
      judge_routes(criteria, scores[r], r, u);
  });
  for (Index r = 0; r < std::ssize(scores); ++r) {
    if (!scores[r].has_weights) b.bounds["weights"].row(r) = kInfinity;
  }
}

const Contract& moe_route = declare({
    .name = "moe_route",
    .family = "select",
    .meaning =
        "Each row's scores are the softmax of its logits, or their `sigmoid`. The k experts with "
        "the largest score + bias are taken, in any order, and weights = scale * their scores; "
        "with `renormalize`, divided by the sum of those k. A row with a score of NaN, such as "
        "a softmax of -inf throughout, still takes k different experts, with unspecified weights.",
    .dimensions = {{"rows"}, {.name = "experts", .least = 1, .tried_up_to = 1024}},
    .operands = {in("logits", "rows, experts").logits().any_value(),
                 in("bias", "experts").f32().within(-4, 4).absent_means("0"),
                 out("weights", "rows, k").f32(), positions("indices", "rows, k")},
    .parameters = {extent("k", "min(experts, 8)",
                          {"1", "min(experts, 2)", "min(experts, 4)", "min(experts, 6)",
                           "min(experts, 32)"}),
                   flag("sigmoid"), flag("renormalize"),
                   real("scale", "1", "scale > 0", {2.5, 0.3})},
    .needs = {"k >= 1 && k <= experts && k <= 32", "experts <= 1024"},
    .arrange = [](Values<double>& v, Data /*data*/,
                  Random& random) { v["bias"] *= random.pick(std::array{1.0, 0.125, 0x1p-7}); },
    .independent = {{"rows"}},
    .reference =
        [](Values<double>& v) {
          reference::moe_route(v["logits"], v["bias"], routing_of(v), v["weights"], v["indices"]);
        },
    .budget = {"A score has the error of `softmax` or `sigmoid`, and may be stored. Experts within "
               "those errors of each other tie. Weights are judged for the experts that the kernel "
               "takes, unless renormalising may divide by a sum below 2^-40.",
               route_budget},
    .assumptions = {{"finite_rows", "no logit is NaN or +inf, and each row has one above -inf",
                     [](Values<double>& v) {
                       auto x = v["logits"];
                       x = (x < kInfinity).select(x, 0);
                       for_each_row(x, [&](Index r) {
                         if ((x.row(r) == -kInfinity).all()) x(r, 0) = 0;
                       });
                     }}},
    .flops = "4 * rows * experts",
    .workloads = {"rows=16384 experts=128 k=8 renormalize=1"},
    .required_cases = {"rows=300 experts=64", "rows=70 experts=128 values=integers",
                       "rows=70 experts=256 values=masked", "rows=40 experts=384 values=large",
                       "rows=40 experts=160", "rows=40 experts=192", "rows=40 experts=576"},
});

// A repeat moves on to the next expert that the row does not have.
void separate_choices(Values<double>& v) {
  auto indices = v["indices"];
  const Size experts = v.integer("experts");
  for_each_row(indices, [&](Index r) {
    for (Index j = 1; j < indices.cols(); ++j) {
      double& expert = indices(r, j);
      while (reference::is_below(expert, experts) && (indices.row(r).head(j) == expert).any())
        expert = std::fmod(expert + 1, static_cast<double>(experts));
    }
  });
}

void route_every_choice(Values<double>& v) {
  auto indices = v["indices"];
  for (Index choice = 0; choice < indices.size(); ++choice) {
    if (indices(choice) < 0) indices(choice) = static_cast<double>(choice % v.integer("experts"));
  }
  separate_choices(v);
}

// The order within an expert is free, and `places` or `sources` must tell it.
class Permutation {
 public:
  explicit Permutation(const Values<double>& v)
      : x_(v["x"]), indices_(v["indices"]), offsets_(v["offsets"]), sorted_(v["sources"]) {}

  void operator()(Criteria& criteria) const {
    const auto y = criteria.got["y"];
    const auto routed = static_cast<Index>(offsets_(offsets_.size() - 1));
    std::vector<Index> choices(routed, -1);
    for (Index rank = 0; rank < routed && criteria.has("places"); ++rank) {
      const auto choice = static_cast<Index>(sorted_(rank));
      if (!link(criteria, "places", choice, criteria.got["places"](choice), choices)) return;
    }
    std::vector<bool> is_listed(indices_.size());
    for (Index place = 0; place < routed && criteria.has("sources"); ++place) {
      const double source = criteria.got["sources"](place);
      const auto choice = static_cast<Index>(source);
      if (!reference::is_below(source, indices_.size()) || is_listed[choice])
        return criteria.fail(
            fmt::format("sources[{}] is {}, which is repeated or no choice", place, source));
      is_listed[choice] = true;
      if (!link(criteria, "sources", choice, static_cast<double>(place), choices)) return;
    }
    if (!criteria.has("places") && !criteria.has("sources")) choices = matched_by_value(y, routed);
    for (Index place = 0; place < routed; ++place) {
      const Index row = choices[place] / indices_.cols();
      if ((y.row(place) != x_.row(row)).any())
        return criteria.fail(fmt::format("row {} of y is not row {} of x", place, row));
    }
  }

 private:
  bool link(Criteria& criteria, const char* output, Index choice, double place,
            std::vector<Index>& choices) const {
    const auto expert = static_cast<Index>(indices_(choice));
    const bool fits = reference::is_below(indices_(choice), offsets_.size() - 1) &&
                      place >= offsets_(expert) && place < offsets_(expert + 1);
    const Index holder = fits ? std::exchange(choices[static_cast<Index>(place)], choice) : -1;
    if (fits && (holder < 0 || holder == choice)) return true;
    criteria.fail(fmt::format("{} puts choice {} of row {} in row {} of y, which is {}", output,
                              choice % indices_.cols(), choice / indices_.cols(), place,
                              fits ? "taken" : fmt::format("no row of expert {}", expert)));
    return false;
  }

  // Pairs each expert's rows of y with those of x, both in the order of their values.
  [[nodiscard]] std::vector<Index> matched_by_value(const reference::Matrix<double>& y,
                                                    Index routed) const {
    std::vector<Index> places(routed);
    std::iota(places.begin(), places.end(), 0);
    std::vector<Index> wanted(sorted_.data(), sorted_.data() + routed);
    const auto sort = [&](std::vector<Index>& items, const double* rows, Index share) {
      const auto row = [&](Index item) {
        return std::span(rows + item / share * y.cols(), y.cols());
      };
      for (Index expert = 0; expert + 1 < offsets_.size(); ++expert) {
        std::sort(items.begin() + static_cast<Index>(offsets_(expert)),
                  items.begin() + static_cast<Index>(offsets_(expert + 1)), [&](Index a, Index b) {
                    return std::ranges::lexicographical_compare(row(a), row(b));
                  });
      }
    };
    sort(places, y.data(), 1);
    sort(wanted, x_.data(), indices_.cols());
    std::vector<Index> choices(routed);
    for (Index rank = 0; rank < routed; ++rank) choices[places[rank]] = wanted[rank];
    return choices;
  }

  Table x_, indices_, offsets_, sorted_;
};

void permute_budget(Budget& b) {
  b.judge_together({"y", "places", "sources"}, Permutation(b.truth));
  b.bounds["places"] = (b.truth["places"] < 0).select(0, b.bounds["places"]);
  const Index unrouted =
      b.truth["y"].rows() - static_cast<Index>(b.truth["offsets"](b.truth.integer("experts")));
  b.bounds["y"].bottomRows(unrouted) = kInfinity;
  b.bounds["sources"].rightCols(unrouted) = kInfinity;
}

const Dimension choices_of_a_row{.name = "k", .least = 1, .tried_up_to = 16, .outer = true};

const Contract& moe_permute = declare({
    .name = "moe_permute",
    .family = "select",
    .meaning =
        "Copies row r of x to y once for each of its k choices, sorted by expert. Expert e has the "
        "rows from offsets[e] to before offsets[e + 1], in any order; our kernel keeps that of x. "
        "places[r, j] is the row of y for a choice, and sources gives r * k + j for a row of y. A "
        "choice of -1, or out of range, has the place -1, and rows of no expert are unspecified.",
    .dimensions =
        {{"rows"},
         {"cols"},
         choices_of_a_row,
         {.name = "experts", .least = 1, .tried_up_to = 513, .outer = true, .mostly_above = "k"}},
    .operands = {in("x", "rows, cols"), in("indices", "rows, k").indices_or_none("experts"),
                 out("y", "rows * k, cols"), out("offsets", "experts + 1").stored_as(DType::u32),
                 positions("places", "rows, k").optional(),
                 positions("sources", "rows * k").optional()},
    .needs = {"k <= experts"},
    .domain = Assumption{"distinct_choices", "No row chooses an expert twice.", separate_choices},
    .arrange =
        [](Values<double>& v, Data data, Random& /*random*/) {
          if (data == Data::normal) route_every_choice(v);
        },
    .independent = {{"cols"}},
    .reference =
        [](Values<double>& v) {
          reference::moe_permute(v["x"], v["indices"], v["y"], v["offsets"], v["places"],
                                 v["sources"]);
        },
    .budget = {"Exact, up to the order within an expert.", permute_budget},
    .assumptions = {{"all_routed", "no choice is -1", route_every_choice}},
    .workloads = {"rows=4096 cols=4096 k=8 experts=128 places"},
    .required_cases = {"rows=600 cols=64 k=8 experts=128", "rows=1500 cols=16 k=2 experts=300",
                       "rows=300 cols=72 k=1 experts=8 values=constant",
                       "rows=40 cols=1024 k=4 experts=4", "rows=700 cols=8 k=2 experts=1100",
                       "rows=100000 cols=1 k=1 experts=1"},
});

// The unfused form stores the weights, and then each product.
void combine_budget(Budget& b) {
  const auto x = b.truth["x"];
  const auto weights = b.truth["weights"];
  const Size k = weights.cols();
  auto bounds = b.bounds["y"];
  for_each_row(bounds, [&](Index r) {
    for (Index j = 0; j < k; ++j) {
      const Index place =
          place_of(b.truth["places"], b.truth.integer("has_places") != 0, r * k + j);
      const double weight = std::abs(weights(r, j));
      for (Index c = 0; c < x.cols() && place >= 0; ++c) {
        const double size = std::abs(x(place, c));
        const double stored =
            weight == 1 ? 0 : b.step_error(weight) * size + b.step_error(weight * size);
        bounds(r, c) += b.sum_error(k, weight * size) + stored;
      }
    }
  });
  b.shares_steps();
}

// Mostly a permutation, as moe_permute gives.
void shuffle_places(Values<double>& v, Data data, Random& random) {
  if (data != Data::normal) return;
  auto& places = v.tensor("places").values;
  for (Size index = 0; index < std::ssize(places); ++index) {
    places[index] = static_cast<double>(index);
    std::swap(places[index], places[random.between(0, index)]);
  }
}

const Contract& moe_combine = declare({
    .name = "moe_combine",
    .family = "select",
    .meaning = "y[r] = the sum over j of weights[r, j] * x[places[r, j]]. Without places, that is "
               "row r * k + j of x. A place of -1, or out of range, adds nothing.",
    .dimensions = {{"rows"}, {"cols"}, choices_of_a_row},
    .operands = {in("x", "rows * k, cols"),
                 in("weights", "rows, k").f32().within(-4, 4).absent_means("1"),
                 in("places", "rows, k").indices_or_none("rows * k").absent_means("0"),
                 out("y", "rows, cols")},
    .parameters = {presence_of("has_places", {"places"})},
    .arrange = shuffle_places,
    .independent = {{"cols"}},
    .reference =
        [](Values<double>& v) {
          reference::moe_combine(v["x"], v["weights"], v["places"], v.integer("has_places") != 0,
                                 v["y"]);
        },
    .budget = {"c u sum |weights x|, over k terms. Weights and products may be stored, and sums "
               "may not.",
               combine_budget},
    .assumptions = {{"all_routed", "no place is -1",
                     [](Values<double>& v) { v["places"] = v["places"].max(0); }}},
    .flops = "2 * rows * k * cols",
    .workloads = {"rows=4096 cols=4096 k=8 has_places=1 weights places"},
    .required_cases = {"rows=300 cols=256 k=8", "rows=33 cols=4104 k=3"},
});

}  // namespace
}  // namespace kassay::ops
