// Reference: reference/select/rows.hpp
// Kernel: cuda/select/sample.cu
// Check: kassay check sample
#include <numbers>

#include "contracts/ops/select/validity.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

using reference::Distribution;

constexpr double kLastUniform = 1 - 0x1p-24;

Distribution distribution_of(const Values<double>& v, Index r) {
  return {row_of(v["x"], r), v.integer("from_probs") != 0, v["temperature"](r)};
}

Index limit_of(const Values<double>& v, Index r) {
  const double k = v["top_k"](r);
  return k >= 1 && reference::is_below(k, v.integer("cols")) ? static_cast<Index>(k)
                                                             : v.integer("cols");
}

void draw_tokens(Values<double>& v) {
  for_each_row(v["x"], [&](Index r) {
    const Distribution d = distribution_of(v, r);
    const double least = d.least_kept(limit_of(v, r), v["top_p"](r), v.integer("joint") != 0);
    const double uniform = v.integer("has_uniform") != 0
                               ? v["uniform"](r)
                               : Random(v.integer("seed")).branch(r).uniform();
    v["token"](r) = static_cast<double>(d.draw(least, uniform));
  });
}

// Every set of tokens that a sound kernel keeps lies between two sets.
struct Nucleus {
  enum class Kept : std::uint8_t { never, maybe, surely };

  Nucleus() = default;
  Nucleus(const Budget& b, Index r) : uniform(b.truth["uniform"](r)) {
    Distribution d = distribution_of(b.truth, r);
    const Index cols = std::ssize(d.z);
    const Index k = limit_of(b.truth, r);
    const auto z = [&](Index rank) { return d.z[d.order[rank]]; };
    // A logit is divided, taken to base 2, and loses the maximum; its exponential takes 2 ulp.
    const auto error = [&](Index rank) { return 8 * b.u * (2 + std::abs(z(0)) + z(0) - z(rank)); };
    std::vector<double> before{0};  // the mass of the ranks before each
    double spread = 0;
    for (Index rank = 0; rank < cols && z(rank) > -kInfinity; ++rank) {
      before.push_back(before.back() + d.weights[d.order[rank]]);
      spread += d.weights[d.order[rank]] * error(rank);
    }
    const Index live = std::ssize(before) - 1;
    // A kernel takes probabilities to add up to 1.
    const double unnormalised =
        b.truth.integer("from_probs") != 0 ? std::abs(b.truth["x"].row(r).sum() - 1) : 0;
    tolerance = 2 * (b.c(cols) * b.u + spread / before.back()) + unnormalised;

    Index ties_end = std::min(k, live);
    const double least_mass = before[b.truth.integer("joint") != 0 ? live : ties_end];
    while (ties_end < live && z(ties_end) >= z(k - 1) - error(k - 1)) ++ties_end;
    const double most_mass = std::max(least_mass, before[ties_end]);
    const double p = b.truth["top_p"](r);
    // A running sum that reaches 1 early cuts off no more than the tolerance, which the tests of
    // frequencies allow for in any case.
    const bool keeps_all = b.truth.integer("has_uniform") == 0 && p >= 1 && k >= live;
    kept.assign(cols, Kept::never);
    // The ranks before `above` are surely above this one, and those from `below` on surely below.
    for (Index rank = 0, above = 0, below = 0; rank < live; ++rank) {
      while (z(above) > z(rank) + error(rank)) ++above;
      while (below < live && z(below) >= z(rank) - error(rank)) ++below;
      if (above >= k || (above > 0 && before[above] > (p + tolerance) * most_mass)) break;
      const double others = before[below] - d.weights[d.order[rank]];
      const bool surely =
          keeps_all || below == 1 || (below <= k && others < (p - tolerance) * least_mass);
      kept[d.order[rank]] = surely ? Kept::surely : Kept::maybe;
      mass.low += surely ? d.weights[d.order[rank]] : 0;
      mass.high += d.weights[d.order[rank]];
    }
    weights = std::move(d.weights);
  }

  // The widest that a token's part of [0, 1] can be, when those that `precedes` admits come first.
  template <class Precedes>
  [[nodiscard]] Interval share_of(Index token, Precedes precedes) const {
    Interval before;
    Interval after;
    for (Index c = 0; c < std::ssize(kept); ++c) {
      if (c == token || kept[c] == Kept::never) continue;
      Interval& side = precedes(c) ? before : after;
      side.low += kept[c] == Kept::surely ? weights[c] : 0;
      side.high += weights[c];
    }
    const double own = weights[token];
    return {before.low / (before.low + own + after.high),
            (before.high + own) / (before.high + own + after.low)};
  }

  [[nodiscard]] double share_in_doubt() const { return 1 - mass.low / mass.high + tolerance; }

  [[nodiscard]] double most_chance_of(Index token) const {
    if (token < 0 || token >= std::ssize(kept) || kept[token] == Kept::never) return 0;
    return weights[token] < mass.low ? weights[token] / mass.low + tolerance : 1;
  }

  Interval mass;  // of what is kept
  double uniform = 0;
  double tolerance = 0;  // of a share
  std::vector<double> weights;
  std::vector<Kept> kept;
};

// A point drawn evenly from each token's share is itself uniform, in any order of the tokens. By
// the inequality of Dvoretzky, Kiefer and Wolfowitz, n of them stray further by a chance under
// 10^-13. What is in doubt moves a row's point by up to three times itself.
void judge_frequencies(Criteria& criteria, const std::vector<Nucleus>& rows, bool by_weight) {
  constexpr double kMostDoubt = 0.04;
  constexpr double kHalfLogOfOdds = 15.4;
  const auto tokens = criteria.got["token"];
  Random random(rows.size());
  std::vector<double> points;
  double doubts = 0;
  for (Index r = 0; r < std::ssize(rows); ++r) {
    const double doubt = rows[r].share_in_doubt();
    if (doubt > kMostDoubt) continue;
    doubts += doubt;
    const auto token = static_cast<Index>(tokens(r));
    const std::vector<double>& w = rows[r].weights;
    const auto [low, high] = rows[r].share_of(token, [&](Index c) {
      return by_weight && w[c] != w[token] ? w[c] > w[token] : c < token;
    });
    points.push_back(low + (high - low) * random.uniform());
  }
  if (points.empty()) return;
  std::ranges::sort(points);
  const auto count = static_cast<double>(points.size());
  double gap = 0;
  for (double rank = 0; const double point : points) {
    gap = std::max({gap, point - rank / count, (rank + 1) / count - point});
    ++rank;
  }
  criteria.at_most(
      fmt::format("the gap between the frequencies of {} tokens and their probabilities, "
                  "summed in order of {},",
                  count, by_weight ? "probability" : "index"),
      gap, std::sqrt(kHalfLogOfOdds / count) + 3 * doubts / count);
}

// A few rows show tokens that come far too often, or too seldom. At most a share q of the rows
// should draw from the likeliest tokens that hold q. By Chernoff's bound, k of n do by a chance
// under exp(−n KL(k / n, q)). The same goes for the least likely.
void judge_extremes(Criteria& criteria, const std::vector<Nucleus>& rows) {
  const auto count = static_cast<double>(rows.size());
  const double log_of_odds = 31 + std::log(std::max(count, 1.0));
  std::array<std::vector<double>, 2> shares;
  for (Index r = 0; const Nucleus& row : rows) {
    const auto token = static_cast<Index>(criteria.got["token"](r++));
    const std::vector<double>& w = row.weights;
    const auto [low, high] = row.share_of(
        token, [&](Index c) { return w[c] != w[token] ? w[c] > w[token] : c < token; });
    shares[0].push_back(high + row.tolerance);
    shares[1].push_back(1 - low + row.tolerance);
  }
  const auto term = [](double a, double b) { return a > 0 ? a * std::log(a / b) : 0; };
  for (const bool are_likeliest : {true, false}) {
    std::vector<double>& sorted = shares.at(are_likeliest ? 0 : 1);
    std::ranges::sort(sorted);
    for (double seen = 0; const double share : sorted) {
      const double part = ++seen / count;
      if (!(part > share) || count * (term(part, share) + term(1 - part, 1 - share)) <= log_of_odds)
        continue;
      return criteria.fail(fmt::format(
          "{} of {} rows drew from their {} tokens, which have at most {:.2g} of the probability",
          seen, count, are_likeliest ? "likeliest" : "least likely", share));
    }
  }
}

// Rows that share random numbers repeat each other's tokens, or move them along by their distance.
// exp(repeats − (e − 1) Σ chances) has a mean of at most 1, so it passes e^34 by a chance of e^-34.
void judge_independence(Criteria& criteria, const std::vector<Nucleus>& rows) {
  constexpr double kLogOfOdds = 34;
  const auto tokens = criteria.got["token"];
  for (Index apart = 1; apart < std::ssize(rows); apart *= 2) {
    for (const Index shift : {Index{0}, apart, -apart}) {
      double repeats = 0;
      double chances = 0;
      for (Index r = apart; r < std::ssize(rows); ++r) {
        const Index guess = static_cast<Index>(tokens(r - apart)) + shift;
        repeats += static_cast<double>(tokens(r) == static_cast<double>(guess));
        chances += rows[r].most_chance_of(guess);
      }
      const double allowed = (std::numbers::e - 1) * chances + kLogOfOdds;
      if (repeats <= allowed) continue;
      return criteria.fail(fmt::format(
          "{} rows' tokens follow from those {} rows before, where chance explains {:.0f}: they "
          "share random numbers",
          repeats, apart, chances));
    }
  }
}

// Whether two draws of every row agree by a chance under 10^-13.
bool never_repeats(const std::vector<Nucleus>& rows) {
  double log_chance = 0;
  for (const Nucleus& row : rows) {
    const Index likeliest = std::ranges::max_element(row.weights) - row.weights.begin();
    log_chance += std::log(std::min(row.most_chance_of(likeliest), 1.0));
  }
  return std::isfinite(log_chance) && log_chance < -30;
}

void sample_budget(Budget& b) {
  std::vector<Nucleus> nuclei(b.truth.integer("rows"));
  for_each_row(b.truth["x"], [&](Index r) { nuclei[r] = Nucleus(b, r); });
  if (b.truth.integer("has_uniform") == 0 && never_repeats(nuclei)) b.varies_with("seed");
  b.judge_together({"token"}, [rows = std::move(nuclei)](Criteria& criteria) {
    const bool has_uniform = criteria.got.integer("has_uniform") != 0;
    for (Index r = 0; r < std::ssize(rows); ++r) {
      const Nucleus& row = rows[r];
      if (chosen_in(criteria, "token", r, 1, std::ssize(row.kept)).empty()) return;
      const auto token = static_cast<Index>(criteria.got["token"](r));
      if (row.kept[token] == Nucleus::Kept::never)
        return criteria.fail(
            fmt::format("token[{}] is {}, which is outside the nucleus", r, token));
      if (!has_uniform) continue;
      const auto [low, high] = row.share_of(token, [&](Index c) { return c < token; });
      const double miss = std::max(low - row.uniform, row.uniform - high);
      if (miss <= 0) continue;
      criteria.at_most(fmt::format("token[{}] is {}, with the share from {:.7g} to {:.7g}; its "
                                   "distance from the uniform number",
                                   r, token, low, high),
                       miss, row.tolerance);
    }
    if (has_uniform) return;
    for (const bool by_weight : {false, true}) judge_frequencies(criteria, rows, by_weight);
    judge_extremes(criteria, rows);
    judge_independence(criteria, rows);
  });
}

// A few tokens, the last among them and never the first, so that even one row tells of a kernel.
void leave_few_tokens(reference::Matrix<double> x, Random& random) {
  for (Index r = 0; r < x.rows() && x.cols() > 1; ++r) {
    x.row(r) = -kInfinity;
    for (const Index c : {x.cols() - 1, random.between(1, x.cols() - 1), (x.cols() + 1) / 2})
      x(r, c) = random.normal();
  }
}

// Many draws from one flat distribution, which show a kernel that is not random.
void repeat_one_request(Values<double>& v) {
  for (Index r = 1; r < v.integer("rows"); ++r) v["x"].row(r) = v["x"].row(0);
  for (const char* name : {"temperature", "top_p"}) v[name].setOnes();
  v["top_k"].setConstant(static_cast<double>(v.integer("cols")));
}

// One token stands far above the others, which still have most of the probability. A kernel draws
// it nearly always if its noise is too weak, has too few bits or repeats along the row.
void raise_one_token(Values<double>& v, Random& random) {
  constexpr double kShare = 0.01;
  const double temperature = v.is_given("temperature") ? 2 : 1;
  const Size cols = v.integer("cols");
  v["x"] = temperature * (v["x"] - v["x"].maxCoeff()).max(-4) / 16;
  for (Index r = 0; r < v.integer("rows"); ++r)
    v["x"](r, random.between(0, cols - 1)) =
        temperature * std::log(kShare * static_cast<double>(cols));
  v["temperature"].setConstant(temperature);
  v["top_p"].setOnes();
  v["top_k"].setConstant(static_cast<double>(cols));
}

// Normal data has the settings of a real request, and the other kinds have the ends of each range.
void draw_requests(Values<double>& v, Data data, Random& random) {
  const double edges = data == Data::normal ? 0 : 0.4;
  if (data == Data::normal) v["x"] *= 2;
  if (data == Data::spikes || (data == Data::outliers && v.integer("cols") > 1024))
    leave_few_tokens(v["x"], random);
  for (Index r = 0; r < v.integer("rows"); ++r) {
    v["temperature"](r) = v.integer("from_probs") != 0 && random.chance(0.5)
                              ? 1
                              : random.pick(std::array{1.0, 0.7, 0.25, 1.5});
    v["top_p"](r) = random.chance(edges) ? random.pick(std::array{0.0, 1.0, 1.0, 0.5, 0.01, 0.99})
                                         : 0.5 + 0.45 * random.uniform();
    v["uniform"](r) = random.chance(edges / 2) ? random.pick(std::array{0.0, kLastUniform})
                                               : kLastUniform * random.uniform();
    if (random.chance(0.5))
      v["top_k"](r) = static_cast<double>(random.between(1, std::min<Size>(v.integer("cols"), 64)));
  }
  if (data == Data::positive && v.integer("has_uniform") == 0) repeat_one_request(v);
  if (data == Data::negative && v.integer("has_uniform") == 0 && v["x"].size() > 1024)
    raise_one_token(v, random);
}

void make_distributions(Values<double>& v) {
  constexpr double kRoundingOfSum = 0x1p-6;
  v["top_k"] = v["top_k"].max(1);
  auto x = v["x"];
  for_each_row(x, [&](Index r) {
    if ((x.row(r) == -kInfinity).all()) x(r, x.cols() - 1) = 0;
    if (v.integer("from_probs") == 0) return;
    if ((x.row(r) >= 0).all() && std::abs(x.row(r).sum() - 1) <= kRoundingOfSum) return;
    std::ranges::copy(reference::expert_scores(row_of(x, r), false), &x(r, 0));
  });
}

const Contract& sample = declare({
    .name = "sample",
    .family = "select",
    .meaning =
        "Draws a token from softmax(x / temperature) in each row; with `from_probs`, x holds "
        "probabilities in place of logits. Only the top_k likeliest tokens are kept, and of those "
        "the fewest whose share reaches top_p, but at least one. That share is of the top_k, or "
        "with `joint` of the whole row. Tokens that tie with the last one kept may stay or go. The "
        "token is the first, in order of index, at which the cumulative share of those kept passes "
        "`uniform`. Without `uniform`, a kernel draws its own numbers from `seed`.",
    .dimensions = {{.name = "rows", .costly = true}, {.name = "cols", .least = 1}},
    .operands = {in("x", "rows, cols").logits(),
                 in("temperature", "rows").f32().within(0x1p-7, 128).absent_means("1"),
                 in("top_k", "rows").lengths("cols").absent_means("cols"),
                 in("top_p", "rows").f32().within(0, 1).absent_means("1"),
                 in("uniform", "rows").f32().within(0, kLastUniform).absent_means("0"),
                 positions("token", "rows")},
    .parameters = {presence_of("has_uniform", {"uniform"}), flag("from_probs"), flag("joint"),
                   integer("seed", "0", "seed >= 0", {"1", "20240229", "2147483647"})},
    .domain = Assumption{"distributions",
                         "Every row has a logit above -inf, or probabilities that add up to 1. "
                         "top_k is at least 1.",
                         make_distributions},
    .arrange = draw_requests,
    .independent = {{.dimension = "rows", .movable = "has_uniform"}},
    .reference = draw_tokens,
    .budget =
        {"Logits within 8u (2 + |max| + their gap to it) tie, and a share is within 2 c u and "
         "the mean of that, over `cols` terms. A token must be one that may be kept. With "
         "`uniform`, its share must hold that number. Without, the tokens of all rows must "
         "have the right frequencies, not follow from each other, and change with the seed.",
         sample_budget},
    .assumptions = {{"positive_top_p", "top_p is at least 0.01",
                     [](Values<double>& v) { v["top_p"] = v["top_p"].max(0.01F); }}},
    .chain = "64 + cols / 256",
    .flops = "4 * rows * cols",
    .workloads = {"rows=256 cols=131072 has_uniform=1 top_p uniform",
                  "rows=1 cols=131072 has_uniform=1 top_p uniform"},
    .required_cases = {"rows=8192 cols=6 has_uniform=0", "rows=2048 cols=40 has_uniform=0",
                       "rows=520 cols=300 has_uniform=0 values=positive",
                       "rows=64 cols=2100 has_uniform=0 values=positive",
                       "rows=24 cols=33000 has_uniform=0 values=positive",
                       "rows=32 cols=128256 has_uniform=0 values=negative temperature",
                       "rows=3 cols=151936 values=outliers", "rows=200 cols=12 values=positive",
                       "rows=200 cols=33 values=masked", "rows=200 cols=20 values=integers",
                       "rows=6 cols=32000 has_uniform=1",
                       "rows=4 cols=9000 values=constant has_uniform=1",
                       "rows=12 cols=9001 values=masked has_uniform=1"},
});

}  // namespace
}  // namespace kassay::ops
