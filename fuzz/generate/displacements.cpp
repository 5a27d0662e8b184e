#include "fuzz/generate/displacements.hpp"

namespace kassay {

void Displacements::know(const CaseSpec& spec, const std::string& path) {
  for (const Operand* operand : spec.present()) {
    const Slot& slot = spec.slots.at(operand->name);
    const Shape shape = spec.shape(operand->name);
    if (!slot.over.empty() || !candidate_.receives(*operand) || element_count(shape) == 0) continue;
    const auto note = [&](Part part, Size elements) {
      const Move move{path, operand->name, part};
      if (elements / candidate_.least_displacement(slot.type) % 2 != 0) {
        made_.insert(move);
      } else if (!made_.contains(move)) {
        CaseSpec& smallest = smallest_.try_emplace(move, spec).first->second;
        if (spec.work() < smallest.work()) smallest = spec;
      }
    };
    note(Part::address, slot.offset);
    if (candidate_.strided.contains(operand->name) && element_count(shape) > shape.back())
      note(Part::row_stride, shape.back() + slot.padding);
  }
}

std::vector<Displacements::Trial> Displacements::missing() const {
  std::vector<Trial> trials;
  for (auto [move, spec] : smallest_) {
    if (made_.contains(move)) continue;
    for (auto& [name, slot] : spec.slots) {
      if (name != move.operand && slot.over != move.operand) continue;
      const Size step = candidate_.least_displacement(slot.type);
      if (move.part == Part::address) {
        slot.offset += step;
      } else {
        candidate_.pad(spec, name, slot.padding + step);
      }
    }
    if (!spec.flaw() && !candidate_.unsupported_reason(spec)) trials.push_back({move.path, spec});
  }
  return trials;
}

}  // namespace kassay
