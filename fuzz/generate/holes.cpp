#include "fuzz/generate/holes.hpp"

#include "fuzz/generate/draw.hpp"

namespace kassay {

std::vector<CaseSpec> cases_for_holes(const Candidate& candidate, DType dtype,
                                      const Evidence& evidence, std::uint64_t seed) {
  const Contract& contract = *candidate.contract;
  std::vector<CaseSpec> specs;
  const auto add = [&](const std::string& output, const std::string& along, Size size) {
    for (const Size others : {4, 3, 2}) {
      CaseConstraints constraints{.data = Data::normal, .busy = true};
      for (const Dimension& dimension : contract.dimensions)
        constraints.sizes[dimension.name] = dimension.name == along ? size : others;
      constraints.presence[output] = true;
      const Random random = Random(seed).branch(contract.name).branch(specs.size());
      if (const auto spec = draw_spec(candidate, dtype, constraints, random))
        specs.push_back(*spec);
    }
  };
  for (const auto& [output, dimensions] : evidence.outputs) {
    for (const auto& [along, octaves] : dimensions) {
      for (std::uint64_t rest = octaves.drawn & ~octaves.judged; rest != 0; rest &= rest - 1)
        add(output, along, static_cast<Size>((rest & -rest) / 2 + 1));
    }
  }
  return specs;
}

}  // namespace kassay
