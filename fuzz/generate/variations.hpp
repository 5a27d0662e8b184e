// A kernel that a launcher seldom chooses has few cases, and may be wrong with other options or
// values than theirs. So on each path, every option is tried both ways, and so are hard values.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

class Variations {
 public:
  using PathOf = std::function<std::string(const CaseSpec&)>;

  explicit Variations(const Candidate& candidate) : candidate_(candidate) {}

  // Notes a case that will run, and the path that it takes.
  void know(const CaseSpec& spec, const std::string& path);

  // Changes of each path's smallest case that keep to the path. A large case gets fewer.
  [[nodiscard]] std::vector<CaseSpec> missing(const PathOf& path_of) const;

 private:
  // An operand and whether it is present, a flag or a choice and its value, or another parameter
  // and whether it has its default.
  using Option = std::pair<std::string, Size>;

  struct Known {
    CaseSpec smallest;
    std::set<Option> options;
    std::set<Data> values;
  };

  static std::set<Option> options_of(const CaseSpec& spec);
  [[nodiscard]] std::vector<CaseSpec> one_option_away(const CaseSpec& spec) const;
  [[nodiscard]] CaseSpec with_new_options(const std::string& path, const Known& known,
                                          const PathOf& path_of) const;

  const Candidate& candidate_;
  std::map<std::string, Known> paths_;
};

}  // namespace kassay
