#include "check/findings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kassay::emulator {
namespace {

std::string describe_position(const Extent& extent, u64 index) {
  const auto [x, y, z] = extent.position(index);
  return fmt::format("({},{},{})", x, y, z);
}

// CUTLASS's kernels have names of a thousand letters.
std::string short_name(const std::string& name) {
  constexpr std::size_t kLongest = 200;
  return name.size() > kLongest && name.ends_with('>') ? name.substr(0, name.find('<')) + "<...>"
                                                       : name;
}

}  // namespace

// A line of the toolkit's own headers (an intrinsic, say) tells a reader less than its caller.
std::string describe_source(const Program& program, const Origin& origin) {
  const auto file_of = [&](ptx::SourceLine source) {
    const auto found = program.files.find(source.file);
    return source.line == 0 || found == program.files.end() ? std::string_view{} : found->second;
  };
  const std::string_view inner = file_of(origin.source);
  const std::string_view name = inner.substr(inner.rfind('/') + 1);
  const bool toolkit = name.starts_with("sm_") || name.starts_with("cuda_") ||
                       name.starts_with("device_") || inner.find("/cccl/") != inner.npos ||
                       inner.find("/cooperative_groups") != inner.npos || name == "mma.hpp" ||
                       inner.find("/triton/language/") != inner.npos;
  const ptx::SourceLine chosen = toolkit || inner.empty() ? origin.call_site : origin.source;
  return file_of(chosen).empty() ? "" : fmt::format("{}:{}", file_of(chosen), chosen.line);
}

std::string describe_line(const Program& program, u32 pc) {
  const Origin& origin = program.origins[pc];
  const std::string source = describe_source(program, origin);
  return source.empty() ? fmt::format("PTX line {}", origin.line)
                        : fmt::format("{} (PTX line {})", source, origin.line);
}

bool Findings::has(Fault fault) const {
  return !by_line_ && std::ranges::count(findings_, fault, &Finding::fault) != 0;
}

void Findings::add(Finding finding) {
  const auto is_like = [&](const Finding& known) {
    return known.fault == finding.fault && (!by_line_ || known.source == finding.source);
  };
  if (std::ranges::none_of(findings_, is_like)) findings_.push_back(std::move(finding));
}

void Findings::add(Fault fault, const std::string& what, Site site, unsigned lane) {
  add(describe(fault, what, site, lane));
}

void Findings::stop(Fault fault, const std::string& what, Site site, unsigned lane) {
  add(fault, what, site, lane);
  throw Stopped{fault};
}

Finding describe(Fault fault, const std::string& what, Site site, unsigned lane) {
  const Launch& launch = *site.warp.launch;
  const Origin& origin = launch.program.origins[&site.instruction - launch.program.code.data()];
  return {fault,
          fmt::format("{}; in {}, {}, PTX line {}", what, short_name(launch.program.name),
                      describe_thread(launch, site.warp.block->index, site.warp.thread(lane)),
                      origin.line),
          describe_source(launch.program, origin)};
}

std::string describe_thread(const Launch& launch, u64 block, u32 thread) {
  return fmt::format("block {}, thread {}", describe_position(launch.shape.grid, block),
                     describe_position(launch.shape.block, thread));
}

std::string describe_place(const Program& program, const Region& region, u64 offset) {
  const auto place = [&](u64 origin, std::string_view name) {
    return fmt::format("byte {} of {}", static_cast<s64>(offset - origin), name);
  };
  if (region.space == Space::local && program.local_bytes != 0 && offset < region.size) {
    return place(offset - offset % program.local_bytes, region.name);
  }
  if (region.space != Space::shared) return place(region.origin, region.name);
  if (program.uses_reserved_shared && offset >= region.begin &&
      offset < region.begin + kGroupScratchBytes)
    return place(region.begin, "the shared memory that cooperative groups reserves");
  const bool has_dynamic = region.end > program.dynamic_shared_offset;
  if (program.shared.empty() || (has_dynamic && offset >= program.dynamic_shared_offset)) {
    return place(program.dynamic_shared_offset, "dynamic shared memory");
  }
  const SharedVariable* nearest = &program.shared.front();
  for (const SharedVariable& variable : program.shared) {
    if (variable.offset <= offset) nearest = &variable;
  }
  return place(nearest->offset, "shared " + nearest->name);
}

std::string describe_access(const Program& program, const Access& access, unsigned lane) {
  constexpr std::array kVerbs{"load from", "store to", "atomic update of", "copy to"};
  const Region& region = *access.region;
  const std::string place =
      region.space == Space::local
          ? fmt::format("byte {} of {}", static_cast<s64>(access.offset(lane) - lane * region.end),
                        region.name)
          : describe_place(program, region, access.offset(lane));
  return fmt::format("{}-byte {} {}", access.size, kVerbs[static_cast<unsigned>(access.kind)],
                     place);
}

u32 line_of(const Program& program, const Instruction& instruction) {
  return program.origins[&instruction - program.code.data()].line;
}

}  // namespace kassay::emulator
