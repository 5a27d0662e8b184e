#include "compare/case/infer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "contracts/types/error.hpp"

namespace kassay {
namespace {

bool is_known(const Expression& expression, const Scope& scope) {
  return std::ranges::all_of(expression.names(),
                             [&](const std::string& name) { return scope.contains(name); });
}

Shape with_rank(Shape shape, std::size_t rank) {
  for (; shape.size() > rank; shape.erase(shape.begin())) shape[1] *= shape[0];
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

class Inference {
 public:
  Inference(const Contract& contract, const ByName<Shape>& shapes, Scope settings)
      : contract_(contract), shapes_(shapes), settings_(std::move(settings)) {
    open_ = names_of(contract.dimensions);
    for (const Parameter& parameter : contract.case_parameters) {
      if (parameter.is_extent) open_.push_back(parameter.name);
    }
  }

  Scope run() {
    while (settle_one()) {
    }
    for (const Dimension& dimension : contract_.dimensions) {
      if (!dimension.passed && !is_in_a_shape(dimension.name))
        settings_.try_emplace(dimension.name, dimension.least);
      if (!settings_.contains(dimension.name))
        throw InputError(
            fmt::format("the shapes do not tell {}, so it must be set", dimension.name));
    }
    const Scope all = completed(settings_, true);
    for (const auto& [name, shape] : shapes_) {
      const Shape wanted = operand(name).shape(all);
      if (with_rank(shape, wanted.size()) == wanted) continue;
      std::vector<std::string> axes(wanted.size());
      std::ranges::transform(operand(name).axes(all), axes.begin(), &Expression::text);
      throw InputError(fmt::format("{} has the shape {}, and must have [{}] = {}", name, shape,
                                   fmt::join(axes, ", "), wanted));
    }
    return all;
  }

 private:
  [[nodiscard]] const Operand& operand(const std::string& name) const {
    return *find_named(contract_.case_operands, name);
  }

  // False for one that only another choice of shapes would use.
  [[nodiscard]] bool is_in_a_shape(const std::string& dimension) const {
    const auto names_it = [&](const Expression& size) { return contains(size.names(), dimension); };
    return std::ranges::any_of(contract_.case_parameters, names_it, &Parameter::fallback) ||
           std::ranges::any_of(contract_.case_operands, [&](const Operand& one) {
             return std::ranges::any_of(one.axes(settings_), names_it);
           });
  }

  [[nodiscard]] Scope completed(Scope scope, bool with_extents = false) const {
    for (const Parameter& parameter : contract_.case_parameters) {
      if (!scope.contains(parameter.name) && (with_extents || !parameter.is_extent) &&
          is_known(parameter.fallback, scope))
        scope[parameter.name] = parameter.fallback.evaluate(scope);
    }
    return scope;
  }

  // The only value of `name` that gives the axis that size, if the axis grows with it.
  [[nodiscard]] std::optional<Size> solve(const Expression& axis, Size size,
                                          const std::string& name) const {
    const auto with = [&](Size value) {
      Scope scope = settings_;
      scope[name] = value;
      return completed(std::move(scope));
    };
    if (axis.text() == name) return size;
    if (!is_known(axis, with(1))) return std::nullopt;
    const auto length = [&](Size value) { return axis.integer(with(value)); };
    const Dimension* dimension = find_named(contract_.dimensions, name);
    const auto values =
        std::views::iota(dimension != nullptr ? dimension->least : 0, Size{1} << 30U);
    const Size least = *std::ranges::lower_bound(values, size, {}, length);
    if (length(least) != size || length(least + 1) == size) return std::nullopt;
    return least;
  }

  // Axes that are one name come first, and operands in the contract's order.
  bool settle_one() {
    for (const bool plain : {true, false}) {
      for (const Operand& one : contract_.case_operands) {
        if (!shapes_.contains(one.name)) continue;
        const std::vector<Expression>& axes = one.axes(settings_);
        const Shape shape = with_rank(shapes_.at(one.name), axes.size());
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
          for (const std::string& name : open_) {
            if (settings_.contains(name) || (axes[axis].text() == name) != plain) continue;
            if (const auto size = solve(axes[axis], shape[axis], name)) {
              settings_[name] = *size;
              return true;
            }
          }
        }
      }
    }
    return false;
  }

  const Contract& contract_;
  const ByName<Shape>& shapes_;
  Scope settings_;
  std::vector<std::string> open_;
};

}  // namespace

Number parse_setting(const Contract& contract, const std::string& name, const std::string& text) {
  std::vector<std::string> names = names_of(contract.dimensions);
  for (const Parameter& parameter : contract.parameters) names.push_back(parameter.name);
  if (!contains(names, name)) throw InputError(unknown("dimension or parameter", name, names));
  Scope words = contract.constants();
  words["inf"] = std::numeric_limits<double>::infinity();
  const Number value = Expression(text).evaluate(words);
  const Parameter* parameter = contract.parameter(name);
  if (parameter != nullptr && parameter->kind == Parameter::Kind::real) return as_real(value);
  if (!std::holds_alternative<Size>(value)) throw InputError(name + " must be an integer");
  const Expression domain = parameter == nullptr ? Expression(name + " >= 0") : parameter->domain;
  if (is_known(domain, {{name, value}}) && !domain.holds({{name, value}}))
    throw InputError("the op needs " + domain.text());
  return value;
}

Scope infer_settings(const Contract& contract, const ByName<Shape>& shapes, const Scope& settings) {
  Scope known = settings;
  for (const Parameter& parameter : contract.case_parameters) {
    if (parameter.presence_of.empty()) continue;
    known.try_emplace(parameter.name,
                      Size{std::ranges::any_of(parameter.presence_of, [&](const auto& name) {
                        return shapes.contains(name);
                      })});
  }
  // Where a choice picks an operand's shape, the first that fits is taken.
  for (const Operand& operand : contract.case_operands) {
    if (operand.shaped_by.empty() || known.contains(operand.shaped_by)) continue;
    std::exception_ptr first_misfit;
    for (std::size_t choice = 0; choice < operand.shapes.size(); ++choice) {
      if (choice > 0 && (!shapes.contains(operand.name) ||
                         shapes.at(operand.name).size() != operand.shapes[choice].size()))
        continue;
      known[operand.shaped_by] = static_cast<Size>(choice);
      try {
        return infer_settings(contract, shapes, known);
      } catch (const InputError&) {
        if (!first_misfit) first_misfit = std::current_exception();
      }
    }
    std::rethrow_exception(first_misfit);
  }
  return Inference(contract, shapes, known).run();
}

}  // namespace kassay
