#include "isa/symbols.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "machine/limits.hpp"
#include "machine/state.hpp"
#include "ptx/error.hpp"

namespace kassay::emulator {
namespace {

constexpr std::array<std::string_view, 4> kAxes{".x", ".y", ".z", ".w"};

template <u32 (*Read)(const Warp&, unsigned axis, unsigned lane)>
void fill(Row& row, const Warp& warp, unsigned axis) {
  for (unsigned lane = 0; lane < kLanes; ++lane) row[lane] = Read(warp, axis, lane);
}

template <u32 (*Read)(const Warp&, unsigned axis)>
void fill_uniform(Row& row, const Warp& warp, unsigned axis) {
  row.fill(Read(warp, axis));
}

u32 thread_index(const Warp& warp, unsigned axis, unsigned lane) {
  const auto [x, y, z] = warp.launch->shape.block.axes;
  const u32 thread = warp.thread(lane);
  if (y * z == 1) return axis == 0 ? thread : 0;
  if (axis == 0) return thread % x;
  return axis == 1 ? thread / x % y : thread / (x * y);
}
u32 block_extent(const Warp& warp, unsigned axis) { return warp.launch->shape.block.axes[axis]; }
u32 grid_extent(const Warp& warp, unsigned axis) { return warp.launch->shape.grid.axes[axis]; }
u32 block_index(const Warp& warp, unsigned axis) {
  return warp.launch->shape.grid.position(warp.block->index)[axis];
}
u32 lane_index(const Warp&, unsigned, unsigned lane) { return lane; }
u32 warp_index(const Warp& warp, unsigned) { return warp.index; }
u32 multiprocessor(const Warp& warp, unsigned) {
  return warp.block->index % warp.launch->gpu.multiprocessors;
}
u32 multiprocessor_count(const Warp& warp, unsigned) { return warp.launch->gpu.multiprocessors; }
u32 warp_slots(const Warp& warp, unsigned) {
  return warp.launch->gpu.threads_per_multiprocessor / kLanes;
}
u32 dynamic_shared(const Warp& warp, unsigned) { return warp.launch->shape.dynamic_shared_bytes; }
u32 total_shared(const Warp& warp, unsigned axis) {
  return warp.launch->program.static_shared_bytes + dynamic_shared(warp, axis);
}
template <unsigned Shift>
u32 grid_workspace(const Warp& warp, unsigned) {
  return warp.launch->grid_workspace >> Shift;
}
template <bool Below, bool Own, bool Above>
u32 lane_mask(const Warp&, unsigned, unsigned lane) {
  const Mask below = lane_bit(lane) - 1;
  return (Below ? below : 0) | (Own ? lane_bit(lane) : 0) | (Above ? ~below << 1 : 0);
}

u32 cluster_extent(const Warp& warp, unsigned axis) {
  return warp.launch->shape.cluster.axes[axis];
}
u32 cluster_count(const Warp& warp, unsigned axis) {
  return warp.launch->shape.clusters().axes[axis];
}
u32 cluster_index(const Warp& warp, unsigned axis) {
  return block_index(warp, axis) / cluster_extent(warp, axis);
}
u32 index_in_cluster(const Warp& warp, unsigned axis) {
  return block_index(warp, axis) % cluster_extent(warp, axis);
}
u32 rank_in_cluster(const Warp& warp, unsigned) { return warp.block->rank; }
u32 cluster_blocks(const Warp& warp, unsigned) { return warp.launch->shape.cluster.count(); }
u32 is_explicit_cluster(const Warp& warp, unsigned) {
  return warp.launch->shape.has_explicit_cluster ? ~0U : 0;
}

struct Special {
  std::string_view name;
  decltype(SpecialRow::fill) fill;
  bool has_axes = false;
  bool follows_block = false;
  Type type = Type::u32;
};
constexpr std::array<Special, 25> kSpecials{{
    {"%tid", fill<thread_index>, true},
    {"%ntid", fill_uniform<block_extent>, true},
    {"%ctaid", fill_uniform<block_index>, true, true},
    {"%nctaid", fill_uniform<grid_extent>, true},
    {"%clusterid", fill_uniform<cluster_index>, true, true},
    {"%nclusterid", fill_uniform<cluster_count>, true},
    {"%cluster_ctaid", fill_uniform<index_in_cluster>, true, true},
    {"%cluster_nctaid", fill_uniform<cluster_extent>, true},
    {"%cluster_ctarank", fill_uniform<rank_in_cluster>},
    {"%cluster_nctarank", fill_uniform<cluster_blocks>},
    {"%is_explicit_cluster", fill_uniform<is_explicit_cluster>, false, false, Type::pred},
    {"%laneid", fill<lane_index>},
    {"%warpid", fill_uniform<warp_index>},
    {"%nwarpid", fill_uniform<warp_slots>},
    {"%smid", fill_uniform<multiprocessor>, false, true},
    {"%nsmid", fill_uniform<multiprocessor_count>},
    {"%dynamic_smem_size", fill_uniform<dynamic_shared>},
    {"%total_smem_size", fill_uniform<total_shared>},
    {"%envreg1", fill_uniform<grid_workspace<32>>},
    {"%envreg2", fill_uniform<grid_workspace<0>>},
    {"%lanemask_eq", fill<lane_mask<false, true, false>>},
    {"%lanemask_lt", fill<lane_mask<true, false, false>>},
    {"%lanemask_le", fill<lane_mask<true, true, false>>},
    {"%lanemask_gt", fill<lane_mask<false, false, true>>},
    {"%lanemask_ge", fill<lane_mask<false, true, true>>},
}};

// Registers that PTX defines and we do not.
bool is_other_special(std::string_view name) {
  constexpr std::array kPrefixes{"%envreg", "%pm",       "%gridid", "%reserved",
                                 "%aggr_",  "%current_", "%clock"};
  return std::ranges::any_of(kPrefixes, [&](const char* start) { return name.starts_with(start); });
}

unsigned axis_of(std::string_view component) {
  return std::ranges::find(kAxes, component) - kAxes.begin();
}

}  // namespace

std::vector<u64> lay_out_parameters(const ptx::Function& kernel) {
  std::vector<u64> offsets;
  u64 top = 0;
  for (const ptx::Variable& parameter : kernel.parameters) {
    offsets.push_back(round_up(top, parameter.alignment));
    top = offsets.back() + parameter.size;
    if (top > 32764) throw PtxError(parameter.line, "parameters may take 32764 bytes at most");
  }
  offsets.push_back(top);
  return offsets;
}

Symbols::Symbols(Program& program, Linker& linker) : program_(program), linker_(linker) {}

void Symbols::open_function() {
  scopes_.assign(1, {});
  frame_size_ = 0;
}

u64 Symbols::close_function() { return round_up(frame_size_, 16); }

void Symbols::open_scope() { scopes_.push_back({.frame_top = scopes_.back().frame_top}); }

void Symbols::close_scope() { scopes_.pop_back(); }

void Symbols::declare(const ptx::Variable& variable) {
  Names& scope = scopes_.back();
  const auto [entry, added] =
      (variable.range ? scope.ranges : scope.single).try_emplace(variable.name, Entry{variable});
  if (!added) throw PtxError(variable.line, fmt::format("'{}' is declared twice", variable.name));
  if (variable.space != Space::local && variable.space != Space::parameter) return;
  const u64 offset = round_up(scope.frame_top, variable.alignment);
  scope.frame_top = offset + variable.size;
  frame_size_ = std::max(frame_size_, scope.frame_top);
  if (frame_size_ > kMaxLocalBytes) {
    throw PtxError(variable.line, "a thread may have 512 KiB of local memory at most");
  }
  entry->second.location = {Space::local, {kFrameRow}, static_cast<s64>(offset), variable.size};
}

void Symbols::declare_kernel_parameters(const ptx::Function& kernel) {
  const std::vector<u64> offsets = lay_out_parameters(kernel);
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    const ptx::Variable& parameter = kernel.parameters[i];
    if (parameter.space != Space::parameter) {
      throw PtxError(parameter.line, "a kernel's parameters must be .param");
    }
    scopes_.back().single[parameter.name] = {
        parameter, Location{Space::parameter, {}, static_cast<s64>(offsets[i]), parameter.size}};
  }
}

void Symbols::finish() { lay_out_shared(program_, linker_.gpu(), std::move(shared_)); }

std::pair<Symbols::Entry*, u64> Symbols::find(std::string_view name) {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  for (Names& scope : std::views::reverse(scopes_)) {
    for (std::size_t split = digits; split < name.size(); ++split) {
      const auto range = scope.ranges.find(name.substr(0, split));
      if (range == scope.ranges.end()) continue;
      u64 index = 0;
      const auto parsed = std::from_chars(name.data() + split, name.data() + name.size(), index);
      if (parsed.ec == std::errc{} && index < range->second.declaration.range) {
        return {&range->second, index};
      }
    }
    if (const auto single = scope.single.find(name); single != scope.single.end()) {
      return {&single->second, 0};
    }
  }
  return {nullptr, 0};
}

std::optional<Register> Symbols::find_register(const ptx::Operand& operand) {
  const auto [entry, index] = find(operand.name);
  if (entry == nullptr) return find_special(operand);
  const ptx::Variable& declaration = entry->declaration;
  if (declaration.space != Space::reg) return std::nullopt;
  const unsigned axis = declaration.vector > 1 ? axis_of(operand.component) : 0;
  if (axis >= declaration.vector || (declaration.vector == 1 && !operand.component.empty())) {
    throw PtxError(line,
                   fmt::format("'{}{}' is not a scalar register", operand.name, operand.component));
  }
  const auto [known, added] = entry->registers.try_emplace(index * 4 + axis);
  if (added) {
    const bool wide = size_of(declaration.type) == 8;
    known->second = {new_row(), wide ? new_row() : kZeroRow, wide};
  }
  return Register{known->second, declaration.type};
}

std::optional<Register> Symbols::find_special(const ptx::Operand& operand) {
  if (operand.name == "%reserved_smem_offset_1" && linker_.gpu().reserved_shared_bytes != 0) {
    program_.uses_reserved_shared = true;
    return Register{constant(kGroupScratchOffset), Type::u32, true};
  }
  const auto* const special = std::ranges::find(kSpecials, operand.name, &Special::name);
  if (special == kSpecials.end()) {
    if (!is_other_special(operand.name)) return std::nullopt;
    throw Unsupported(line, fmt::format("register {}", operand.name));
  }
  const unsigned axis = special->has_axes ? axis_of(operand.component) : 0;
  if (axis > 2) throw PtxError(line, fmt::format("{} needs .x, .y or .z", operand.name));
  const auto [known, added] = specials_.try_emplace({operand.name, operand.component});
  if (added) {
    known->second = new_row();
    program_.specials.push_back({known->second, axis, special->follows_block, special->fill});
  }
  return Register{{known->second}, special->type, true};
}

std::vector<ptx::Operand> Symbols::elements_of(const ptx::Operand& operand) {
  const Entry* entry = find(operand.name).first;
  if (entry == nullptr || entry->declaration.vector == 1 || !operand.component.empty()) return {};
  std::vector<ptx::Operand> elements(entry->declaration.vector);
  for (std::size_t axis = 0; axis < elements.size(); ++axis) {
    elements[axis] = {ptx::Operand::Kind::name, operand.name, kAxes[axis]};
  }
  return elements;
}

Location Symbols::place(const ptx::Variable& variable, bool in_function) {
  if (variable.space != Space::shared) {
    return {variable.space, {}, static_cast<s64>(linker_.address_of(variable)), variable.size};
  }
  shared_.push_back({variable, in_function, new_row()});
  return {Space::shared, {shared_.back().row}, 0, variable.size};
}

std::optional<Location> Symbols::find_variable(std::string_view name) {
  if (Entry* entry = find(name).first) {
    if (entry->declaration.space == Space::reg) return std::nullopt;
    if (!entry->location) entry->location = place(entry->declaration, true);
    return entry->location;
  }
  const auto declared = linker_.module().variables.find(name);
  if (declared == linker_.module().variables.end()) return std::nullopt;
  if (!module_variables_.contains(name)) module_variables_[name] = place(declared->second, false);
  return module_variables_[name];
}

Value Symbols::constant(u64 bits, bool wide) {
  const auto row_for = [&](u32 word) {
    if (word == 0) return kZeroRow;
    const auto [known, added] = constants_.try_emplace(word);
    if (added) program_.constants.emplace_back(known->second = new_row(), word);
    return known->second;
  };
  return {row_for(bits), wide ? row_for(bits >> 32) : kZeroRow, wide};
}

RowIndex Symbols::new_row() {
  if (program_.row_count >= kMaxRows) {
    throw Unsupported(line, fmt::format("a kernel with over {} 32-bit registers", kMaxRows));
  }
  return program_.row_count++;
}

Value Symbols::temporary(bool wide) {
  const auto next = [&] {
    if (temporaries_in_use_ == temporaries_.size()) temporaries_.push_back(new_row());
    return temporaries_[temporaries_in_use_++];
  };
  return {next(), wide ? next() : kZeroRow, wide};
}

}  // namespace kassay::emulator
