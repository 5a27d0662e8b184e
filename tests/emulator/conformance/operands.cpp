// The values that each form is given, and the kernel that gives them to it.
#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "forms.hpp"

namespace conformance {
namespace {

struct Format {
  unsigned exponent_bits = 0;  // 0 for an integer
  unsigned fraction_bits = 0;

  [[nodiscard]] unsigned bits() const { return 1 + exponent_bits + fraction_bits; }
  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] u64 one_at(int exponent) const {
    return static_cast<u64>(std::clamp(exponent + bias(), 0, 2 * bias())) << fraction_bits;
  }
};

Format format_of(const std::string& type) {
  if (type.starts_with("f16")) return {5, 10};
  if (type.starts_with("bf16")) return {8, 7};
  if (type.starts_with("e4m3")) return {4, 3};
  if (type.starts_with("e5m2")) return {5, 2};
  if (type == "f32" || type == "tf32") return {8, 23};
  return type == "f64" ? Format{11, 52} : Format{};
}

constexpr std::size_t kEdges = 32;

std::array<u64, kEdges> integer_edges(unsigned bits) {
  const u64 top = u64{1} << (bits - 1);
  return {
      0,          1,       2,      3,       7,        8,         15,         16,
      31,         32,      33,     63,      64,       127,       128,        255,
      256,        0x7fff,  0x8000, 0xffff,  0x800000, 0x1000001, 0x7fffffff, 0x80000000,
      0xffffffff, top - 1, top,    top + 1, ~u64{0},  ~u64{1},   ~u64{128},  0x0123456789abcdef};
}

std::array<u64, kEdges> float_edges(Format format) {
  const u64 unit = u64{1} << format.fraction_bits;
  const u64 sign = u64{1} << (format.bits() - 1);
  const u64 infinity = sign - unit;
  const auto at = [&](int exponent) { return format.one_at(exponent); };
  return {0,
          sign,
          1,
          sign | 1,
          unit - 1,
          sign | unit / 2,
          unit,
          sign | (unit + 1),
          at(0),
          sign | at(0),
          at(0) - 1,
          at(0) + 1,
          at(-1),
          sign | at(-1),
          at(0) + unit / 2,
          at(1) + unit / 4,
          infinity - 1,
          sign | (infinity - 1),
          infinity - unit,
          infinity,
          sign | infinity,
          infinity + unit / 2,
          sign | (infinity + 1),
          sign - 1,
          at(7),
          at(16) - unit / 2048,
          at(31),
          sign | at(31),
          at(32),
          at(63),
          at(-25),
          at(-126) - 1};
}

u64 random_value(std::mt19937_64& random, Format format, unsigned bits) {
  const u64 any = random();
  const u64 kind = random() % 8;
  if (format.exponent_bits == 0) {
    const u64 shorter = any >> (63 - random() % bits);
    return kind < 3 ? any : kind < 5 ? shorter : kind < 6 ? -shorter : any % 70;
  }
  if (kind == 0) return any;
  const int spread = kind < 5 ? 3 : kind < 7 ? 12 : 40;
  u64 fraction = any & ((u64{1} << format.fraction_bits) - 1);
  if (random() % 4 == 0) fraction &= ~u64{0} << random() % format.fraction_bits;  // makes ties
  return (any >> 63 << (format.bits() - 1)) | fraction |
         format.one_at(static_cast<int>(random() % (2 * spread + 1)) - spread);
}

}  // namespace

unsigned bits_in(const std::string& type) {
  if (type.starts_with('e')) return type.ends_with("x4") ? 32 : 16;
  if (type.ends_with("x2") || type == "pred") return 32;
  return std::max(16, std::stoi(type.substr(type.find_first_of("0123456789"))));
}

double value_of(const std::string& type, u64 bits, unsigned half) {
  const Format format = format_of(type);
  bits >>= 16 * half;
  const u64 unit = u64{1} << format.fraction_bits;
  const u64 fraction = bits % unit;
  const auto exponent = static_cast<int>(bits >> format.fraction_bits & (2 * format.bias() + 1));
  double magnitude =
      std::ldexp(static_cast<double>(exponent == 0 ? fraction : fraction + unit),
                 std::max(exponent, 1) - format.bias() - static_cast<int>(format.fraction_bits));
  if (exponent == 2 * format.bias() + 1) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits >> (format.bits() - 1) & 1) != 0 ? -magnitude : magnitude;
}

std::vector<u64> operands_for(const Form& form) {
  constexpr std::size_t kFirstPair = 256;  // a recorded sample keeps only lanes before this
  std::seed_seq seed(form.name.begin(), form.name.end());
  std::mt19937_64 random(seed);
  std::vector<u64> operands;
  for (std::size_t source = 0; source < form.sources.size(); ++source) {
    const std::string& type = form.sources[source];
    const Format format = format_of(type);
    const bool floating = format.exponent_bits != 0;
    const unsigned bits = floating ? format.bits() : bits_in(type);
    const std::array<u64, kEdges> edges = floating ? float_edges(format) : integer_edges(bits);
    const auto draw = [&](std::size_t lane) {
      const std::size_t pair = lane - kFirstPair;
      u64 value = random_value(random, format, bits);
      if (pair < kEdges * kEdges && form.sources.size() <= 4) {
        value = edges[(source == 0 ? pair / kEdges : source == 1 ? pair : random()) % kEdges];
      } else if (random() % (form.sources.size() <= 4 ? 4 : 64) == 0) {
        value = edges[random() % kEdges];
      }
      while (floating && form.limit != 0 && !(std::abs(value_of(type, value, 0)) < form.limit)) {
        value = random_value(random, format, bits);
      }
      return value & ~u64{0} >> (64 - bits);
    };
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      operands.push_back(draw(lane));
      for (unsigned shift = bits; shift < bits_in(type); shift += bits)
        operands.back() |= draw(0) << shift;
    }
  }
  return operands;
}

std::string module_for(const std::vector<Form>& forms) {
  std::string text =
      ".version 8.7\n.target sm_90a\n.address_size 64\n.extern .shared .align 4 .b8 dynamic[];\n";
  for (std::size_t index = 0; index < forms.size(); ++index) {
    const Form& form = forms[index];
    text += fmt::format(
        R"(// {0}
.visible .entry form_{1}(.param .u64 sources, .param .u64 results, .param .u64 scratch{2}){3} {{
.shared .align {4} .b8 tile[{5}];
.reg .b64 in, out, global; .reg .b32 lane, thread, shared, word;
ld.param.u64 in, [sources]; ld.param.u64 out, [results]; ld.param.u64 global, [scratch];
mov.u32 lane, %tid.x; mov.u32 thread, %ctaid.x; mad.lo.u32 thread, thread, {6}, lane;
mad.wide.u32 in, thread, 8, in; mad.wide.u32 out, thread, 8, out;
mad.wide.u32 global, thread, 64, global; mov.u32 shared, tile; mad.lo.u32 shared, lane, 64, shared;
)",
        form.name, index, form.map ? ", .param .align 64 .b8 map[128]" : "",
        form.cluster > 1
            ? fmt::format(" .explicitcluster .reqnctapercluster {}, 1, 1", form.cluster)
            : "",
        form.tile_alignment, 64 * form.threads, form.threads);
    std::string stores;
    for (std::size_t i = 0; i < form.sources.size(); ++i) {
      text += fmt::format(fmt::runtime(form.sources[i] == "pred"
                                           ? ".reg .pred a{0}; ld.global.b32 word, [in+{2}]; "
                                             "and.b32 word, word, 1; setp.ne.u32 a{0}, word, 0;\n"
                                           : ".reg .b{1} a{0}; ld.global.b{1} a{0}, [in+{2}];\n"),
                          i, bits_in(form.sources[i]), 8 * kLanes * i);
    }
    for (std::size_t i = 0; i < form.results.size(); ++i) {
      const bool predicate = form.results[i] == "pred";
      const unsigned bits = bits_in(form.results[i]);
      text += fmt::format(fmt::runtime(predicate ? ".reg .pred d{0};\n" : ".reg .b{1} d{0};\n"), i,
                          bits);
      stores += fmt::format(
          fmt::runtime(predicate ? "selp.b32 word, 1, 0, d{0}; st.global.b32 [out+{2}], word;\n"
                                 : "st.global.b{1} [out+{2}], d{0};\n"),
          i, bits, 8 * kLanes * i);
    }
    text += fmt::format("{}\n{}ret;\n}}\n", form.body, stores);
  }
  return text;
}

}  // namespace conformance
