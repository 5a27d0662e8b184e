// The grammar, with C's precedence. It never backtracks past an action, so actions can build the
// tree on a stack. It is all constexpr because contracts parse expressions before main().
#include <fmt/format.h>

#include <boost/spirit/home/x3.hpp>
#include <charconv>

#include "contracts/types/error.hpp"
#include "contracts/types/expression.hpp"

namespace kassay {
namespace {

namespace x3 = boost::spirit::x3;
using Node = Expression::Node;

struct Builder {
  std::vector<Node> nodes;
  std::vector<std::string> texts;
  bool has_chain = false;

  void combine(const std::string& symbol, std::ptrdiff_t count) {
    Node node{symbol, {}, {nodes.end() - count, nodes.end()}};
    nodes.erase(nodes.end() - count, nodes.end());
    nodes.push_back(std::move(node));
  }
};

Builder& builder(const auto& context) { return x3::get<Builder>(context).get(); }
std::string matched(const auto& context) {
  return {x3::_attr(context).begin(), x3::_attr(context).end()};
}

constexpr auto combine(const char* symbol, std::ptrdiff_t count = 2) {
  return [=](auto& context) { builder(context).combine(symbol, count); };
}
constexpr auto push(Number number) {
  return [=](auto& context) { builder(context).nodes.push_back({"", number, {}}); };
}
constexpr auto push_number = [](auto& context) { push(x3::_attr(context))(context); };
// Spirit's own value is not always the nearest double.
constexpr auto push_real = [](auto& context) {
  const std::string text = matched(context);
  // What a number out of range keeps.
  double value = text.find('-') != std::string::npos ? 0 : std::numeric_limits<double>::infinity();
  std::from_chars(text.data(), text.data() + text.size(), value);
  push(value)(context);
};
constexpr auto push_name = [](auto& context) {
  builder(context).nodes.push_back({matched(context), {}, {}});
};
constexpr auto keep_text = [](auto& context) {
  builder(context).texts.push_back(matched(context));
};

constexpr x3::rule<class Choice> choice = "a value";
constexpr x3::rule<class Either> either = "a value";
constexpr x3::rule<class Both> both = "a value";
constexpr x3::rule<class Equality> equality = "a value";
constexpr x3::rule<class Order> order = "a value";
constexpr x3::rule<class Sum> sum = "a value";
constexpr x3::rule<class Product> product = "a value";
constexpr x3::rule<class Factor> factor = "a value";

// NOLINTBEGIN(bugprone-chained-comparison): Spirit's > is a sequence that must match
constexpr auto infix(const char* symbol, const auto& operand) {
  return (x3::lit(symbol) > operand)[combine(symbol)];
}
constexpr auto call(const char* name) {
  return ((x3::lit(name) >> '(') > choice > ',' > choice > ')')[combine(name)];
}

constexpr auto root = ((x3::lit("sqrt") >> '(') > choice > ')')[combine("sqrt", 1)];

constexpr auto letter = x3::char_('a', 'z') | x3::char_('A', 'Z') | '_';
constexpr auto digit = x3::char_('0', '9');
constexpr auto name = x3::raw[x3::lexeme[letter >> *(letter | digit | '.')]];
constexpr auto real =
    &(digit | '.') >>
    x3::raw[x3::real_parser<double, x3::strict_ureal_policies<double>>()][push_real];
constexpr auto infinity = x3::lexeme[x3::lit("inf") >> !(letter | digit | '.')]
                                    [push(std::numeric_limits<double>::infinity())];
constexpr auto integer = &digit >> x3::int_parser<Size>()[push_number];

constexpr auto choice_def = either >> -(x3::lit('?') > choice > ':' > choice)[combine("?", 3)];
constexpr auto either_def = both >> *infix("||", both);
constexpr auto both_def = equality >> *infix("&&", equality);
// C reads 4 < n < 8 as (4 < n) < 8, which always holds, so comparisons do not chain.
constexpr auto refuse_chain = [](auto& context) { builder(context).has_chain = true; };
constexpr auto equals = infix("==", order) | infix("!=", order);
constexpr auto orders = infix("<=", sum) | infix(">=", sum) | infix("<", sum) | infix(">", sum);
constexpr auto equality_def = order >> -equals >> *x3::omit[equals[refuse_chain]];
constexpr auto order_def = sum >> -orders >> *x3::omit[orders[refuse_chain]];
constexpr auto sum_def = product >> *(infix("+", product) | infix("-", product));
constexpr auto product_def = factor >>
                             *(infix("*", factor) | infix("/", factor) | infix("%", factor));
// -a is -1 * a, and !a is 0 == a.
constexpr auto factor_def = x3::omit[real] | x3::omit[integer] | infinity |
                            (x3::lit('(') > choice > ')') |
                            (x3::lit('-')[push(Size{-1})] > factor)[combine("*")] |
                            (x3::lit('!')[push(Size{0})] > factor)[combine("==")] | call("min") |
                            call("max") | call("ceil_div") | root | x3::omit[name[push_name]];

// NOLINTEND(bugprone-chained-comparison)

BOOST_SPIRIT_DEFINE(choice, either, both, equality, order, sum, product, factor)

Builder parse(const std::string& text) {
  if (text.size() > Expression::kLongest) {
    throw InputError(
        fmt::format("an expression may have {} characters at most", Expression::kLongest));
  }
  Builder result;
  auto at = text.begin();
  try {
    const auto item = x3::eps > x3::raw[choice][keep_text];
    x3::phrase_parse(at, text.end(), x3::with<Builder>(std::ref(result))[item % ','],
                     x3::char_(" \t\r\n"));
    if (result.has_chain) {
      throw InputError(fmt::format(
          "cannot parse '{}': comparisons do not chain; join them with &&, as in 4 < n && n < 8",
          text));
    }
    if (at == text.end()) return result;
  } catch (const x3::expectation_failure<std::string::const_iterator>& failure) {
    at = failure.where();
  }
  const std::string rest(at, text.end());
  const std::string fault = rest.find_first_not_of(' ') == std::string::npos
                                ? "it ends too early"
                                : "unexpected '" + rest + "'";
  const bool has_word = rest.starts_with("and ") || rest.starts_with("or ");
  throw InputError(fmt::format("cannot parse '{}': {}{}", text, fault,
                               has_word ? "; join conditions with && or ||" : ""));
}

}  // namespace

Expression::Expression(const std::string& text) : text_(text) {
  Builder parsed = parse(text);
  if (parsed.nodes.size() != 1) throw InputError(fmt::format("'{}' must be one expression", text));
  root_ = std::move(parsed.nodes.front());
}

std::vector<Expression> Expression::list(const std::string& text) {
  const Builder parsed = parse(text);
  std::vector<Expression> expressions;
  expressions.reserve(parsed.nodes.size());
  for (std::size_t index = 0; index < parsed.nodes.size(); ++index) {
    expressions.push_back(Expression(parsed.texts[index], parsed.nodes[index]));
  }
  return expressions;
}

}  // namespace kassay
