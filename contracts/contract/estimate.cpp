#include "contracts/contract/estimate.hpp"

#include <bit>
#include <cmath>
#include <mutex>
#include <set>

#include "contracts/contract/budget.hpp"
#include "contracts/contract/probes.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

// Two inputs that cancel get like nudges in all ten tries about once in 10^10 cases.
constexpr int kNudges = 4;
constexpr int kFineNudges = 6;
constexpr double kRoundoffOfF64 = 0x1p-53;
// What tanh.approx, the coarsest intrinsic, can lose, with a factor of 2 to spare.
constexpr double kFastError = 0x1p-10;

// A stored term moves the result as scaling one input by a rounding does, so the slopes along each
// input add up to one rounding of every term. An input of another type may be stored first itself.
// Slopes cancel where one input holds two factors, yet storing either costs the result a rounding.
void allow_steps(const Contract& contract, Budget& b) {
  constexpr double kStep = 0x1p-20;
  constexpr Size kManyToAverage = 32;
  const double relative = b.step_error(1);
  double largest = 1;
  ByName<Tensor> slopes;
  for (const Operand& operand : contract.operands) {
    if (operand.is_output())
      slopes.try_emplace(operand.name, b.truth.tensor(operand.name).shape, 0);
  }
  for (const Operand& scaled : contract.operands) {
    if (!scaled.is_input() || !holds_reals(scaled)) continue;
    const Values<double> values =
        with_edited(contract, b.truth, [&](const Operand& operand, double x) {
          largest = std::fmax(largest, std::abs(x));
          return &operand == &scaled ? x * (1 - kStep) : x;
        });
    for (auto& [name, slope] : slopes) {
      const Tensor& edited = values.tensor(name);
      const Tensor& truth = b.truth.tensor(name);
      for (Size index = 0; index < slope.size(); ++index) {
        const double moved = edited.values[index] - truth.values[index];
        if (std::isfinite(moved))
          slope.values[index] += (scaled.type ? 2 : 1) * std::abs(moved) / kStep;
      }
    }
  }
  // A step that is subnormal loses an absolute amount, which an input may then scale.
  const double floor = b.storing_error(0) * largest;
  for (const auto& [name, slope] : slopes) {
    const Tensor& truth = b.truth.tensor(name);
    Tensor& bounds = b.bounds.tensor(name);
    for (Size index = 0; index < slope.size(); ++index)
      bounds.values[index] +=
          relative * std::fmax(slope.values[index], std::abs(truth.values[index])) + floor;
  }
  for (const Dimension& dimension : contract.dimensions) {
    if (b.truth.integer(dimension.name) < kManyToAverage) b.shares_steps();
  }
}

void estimate(const Contract& contract, const std::set<std::string>& summed, Budget& b) {
  // One sum may run along all of them, so its terms multiply.
  Size terms = 1;
  for (const std::string& name : summed) terms *= std::max<Size>(b.truth.integer(name), 1);
  const double relative = b.c(terms) * b.u + (b.fast ? kFastError : 0);
  const double floor = b.sum_error(terms, 0);

  ByName<Tensor> scales;
  const auto raise = [&](const Edit& edit, auto measure, auto into) {
    const Values<double> values = with_edited(contract, b.truth, edit);
    for (const Operand& operand : contract.operands) {
      if (!operand.is_output()) continue;
      const Tensor& truth = b.truth.tensor(operand.name);
      const Tensor& edited = values.tensor(operand.name);
      Tensor& most = into(operand.name, truth);
      for (Size index = 0; index < truth.size(); ++index)
        most.values[index] =
            std::fmax(most.values[index], measure(truth.values[index], edited.values[index]));
    }
  };
  // Other signs show the size of what cancelled: Σ|terms| for a sum, and |x| for x·(1 + tanh x).
  const auto magnitude = [](double truth, double other) {
    return std::max(std::abs(truth), std::isfinite(other) ? std::abs(other) : 0);
  };
  const auto scale_of = [&](const std::string& name, const Tensor& like) -> Tensor& {
    return scales.try_emplace(name, like.shape, 0).first->second;
  };
  raise([](const Operand& operand, double x) { return operand.range ? x : std::abs(x); }, magnitude,
        scale_of);
  raise([](const Operand& operand, double x) { return operand.range ? x : -x; }, magnitude,
        scale_of);

  // An element that is undefined for nearby inputs is left open.
  const auto movement = [](double factor) {
    return [factor](double truth, double other) {
      if (std::isnan(other) || !std::isfinite(truth))
        return std::numeric_limits<double>::infinity();
      return factor * std::abs(other - truth);
    };
  };
  const auto bound_of = [&](const std::string& name, const Tensor&) -> Tensor& {
    return b.bounds.tensor(name);
  };
  Random random(0);
  const auto nudged = [&](double x, double most) { return x + (2 * random.uniform() - 1) * most; };
  // Much of a sound algorithm's error is what nearby inputs would give.
  for (int nudge = 0; nudge < kNudges; ++nudge)
    raise([&](const Operand&, double x) { return nudged(x, relative * std::abs(x) + b.tiny); },
          movement(2), bound_of);
  // The rest, such as a rounded mean's, shows in the reference's own roundings, once its inputs use
  // all of f64's bits. A sum of two rounds only if their last bits differ, so the first four tries
  // see to that for neighbours, and for the two halves of a tensor.
  for (int nudge = 0; nudge < kFineNudges; ++nudge) {
    const auto edit = [&, index = Size{0}, last = static_cast<const Operand*>(nullptr)](
                          const Operand& operand, double x) mutable {
      index = std::exchange(last, &operand) == &operand ? index + 1 : 0;
      const double moved = nudged(x, b.c(terms) / 2 * kRoundoffOfF64 * std::abs(x));
      if (nudge >= 4 || x == 0) return moved;
      const bool is_second =
          nudge < 2 ? index % 2 == 1 : 2 * index >= b.truth.tensor(operand.name).size();
      const bool is_odd = is_second == (nudge % 2 == 0);
      return std::bit_cast<double>((std::bit_cast<std::uint64_t>(moved) & ~std::uint64_t{1}) |
                                   (is_odd ? 1U : 0U));
    };
    raise(edit, movement(4 * b.u / kRoundoffOfF64), bound_of);
  }
  for (const auto& [name, scale] : scales) {
    Tensor& bound = b.bounds.tensor(name);
    for (Size index = 0; index < bound.size(); ++index)
      bound.values[index] += relative * scale.values[index] + floor;
  }
}

}  // namespace

void estimate_budget(Contract& contract, const std::function<const Contract&()>& declared) {
  struct Probed {
    std::once_flag once;
    std::set<std::string> summed;
  };
  const auto summed = [declared, probed = std::make_shared<Probed>()] {
    std::call_once(probed->once, [&] { probed->summed = summed_dimensions(declared()); });
    return probed->summed;
  };
  contract.budget = {
      "Estimated from the reference: what nudging the inputs changes, plus c u times the largest "
      "result under other signs. Each term may be stored.",
      [declared, summed](Budget& b) {
        estimate(declared(), summed(), b);
        if (b.stores_steps()) allow_steps(declared(), b);
      }};
  contract.sums.list = [declared, summed](const Scope& settings) {
    return find_sums(declared(), summed(), settings);
  };
  contract.sums.recount = [summed](const Values<double>&, Size counted) {
    return static_cast<Size>(std::min(std::pow(counted, summed().size()), 0x1p62));
  };
}

}  // namespace kassay
