// Makes forms from patterns of opcodes.
#pragma once

#include <fmt/core.h>

#include "forms.hpp"

namespace conformance {

using Words = std::vector<std::string>;

// "a{b,c}{d,}" gives abd, ab, acd and ac.
inline Words expand(const std::string& pattern) {
  const std::size_t open = pattern.find('{');
  if (open == std::string::npos) return {pattern};
  const std::size_t close = pattern.find('}', open);
  Words words;
  for (std::size_t start = open + 1; start <= close;) {
    const std::size_t end = pattern.find_first_of(",}", start);
    for (const std::string& rest : expand(pattern.substr(close + 1))) {
      words.push_back(pattern.substr(0, open) + pattern.substr(start, end - start) + rest);
    }
    start = end + 1;
  }
  return words;
}

class Catalogue {
 public:
  std::vector<Form> forms;

  // In `body`, OP is each expansion of `pattern`. In types, T is its last type and S the one
  // before.
  void custom(const std::string& pattern, const std::string& body, const Types& results,
              const Types& sources, const Allowance& allowance = {}, double limit = 0) {
    for (const std::string& opcode : expand(pattern)) {
      const std::string bare = opcode.substr(0, opcode.find(' '));
      const std::size_t dot = bare.rfind('.');
      const std::size_t earlier = bare.rfind('.', dot - 1);
      Form form{opcode, body, results, sources, allowance, limit};
      for (Types* types : {&form.results, &form.sources}) {
        for (std::string& type : *types) {
          if (type == "T") type = bare.substr(dot + 1);
          if (type == "S") type = bare.substr(earlier + 1, dot - earlier - 1);
        }
      }
      const auto substitute = [&](const std::string& word, const std::string& with) {
        for (std::size_t at = 0; (at = form.body.find(word)) != std::string::npos;) {
          form.body.replace(at, word.size(), with);
        }
      };
      substitute("OP", bare);
      substitute("TYPE", bare.substr(dot + 1));
      substitute("BITS", std::to_string(bits_in(form.results[0])));
      forms.push_back(std::move(form));
    }
  }

  // Changes the forms that `add` adds.
  void with(const std::function<void(Form&)>& change, const std::function<void()>& add) {
    std::size_t next = forms.size();
    for (add(); next < forms.size(); ++next) change(forms[next]);
  }

  void plain(const std::string& pattern, const std::string& result, const Types& sources,
             const Allowance& allowance = {}, double limit = 0) {
    std::string body = "OP d0";
    for (std::size_t i = 0; i < sources.size(); ++i) body += fmt::format(", a{}", i);
    custom(pattern, body + ";", {result}, sources, allowance, limit);
  }
  void same(const std::string& pattern, std::size_t sources, const Allowance& allowance = {},
            double limit = 0) {
    plain(pattern, "T", Types(sources, "T"), allowance, limit);
  }
};

// "{a4, a5, a6}"
inline std::string registers(char letter, unsigned first, unsigned count) {
  std::string list;
  for (unsigned i = 0; i < count; ++i)
    list += fmt::format("{}{}{}", i == 0 ? "{" : ", ", letter, first + i);
  return list + "}";
}

void add_hopper_arithmetic(Catalogue& all);
void add_clusters(Catalogue& all);
void add_bulk_copies(Catalogue& all);
void add_wgmma(Catalogue& all);
void add_matrices(Catalogue& all);
void add_wmma(Catalogue& all);

}  // namespace conformance
