#include "isa/shared_layout.hpp"

#include <algorithm>

#include "machine/limits.hpp"
#include "ptx/error.hpp"
#include "ptx/names.hpp"

namespace kassay::emulator {
namespace {

constexpr u64 kGap = 128;
// Swizzles work on the address bits below this.
constexpr u64 kSwizzled = 1024;

// The first offset from `least` on that has the same low bits as the one on a GPU.
u64 alike(u64 least, u64 on_gpu, u64 modulus) { return least + ((on_gpu - least) & (modulus - 1)); }

bool is_dynamic(const SharedUse& use) { return use.variable.external || use.variable.size == 0; }

}  // namespace

// ptxas packs variables in the order of their declarations: first those that other modules can see,
// then those inside functions, then the rest. Dynamic memory follows, aligned to 16 bytes at least.
void lay_out_shared(Program& program, const Gpu& gpu, std::vector<SharedUse> uses) {
  std::ranges::sort(uses, {}, [](const SharedUse& use) {
    return std::pair(use.variable.is_visible ? 0
                     : use.in_function       ? 1
                                             : 2,
                     use.variable.name.data());
  });
  const auto place = [&](RowIndex row, u32 offset) {
    program.constants.emplace_back(row, offset);
    program.shared_addresses.emplace_back(row, offset);
  };
  const u64 base = gpu.reserved_shared_bytes;
  u64 packed = base;
  u64 top = base;
  u64 dynamic_alignment = 1;
  for (const SharedUse& use : uses) {
    const ptx::Variable& variable = use.variable;
    if (is_dynamic(use)) {
      dynamic_alignment = std::max({dynamic_alignment, variable.alignment, u64{16}});
      continue;
    }
    packed = round_up(packed, variable.alignment);
    const u64 offset = alike(
        top, packed, std::max(program.uses_async_proxy ? kSwizzled : kGap, variable.alignment));
    program.shared.push_back({ptx::readable_name(variable.name), offset, variable.size});
    place(use.row, offset);
    packed += variable.size;
    top = offset + variable.size + kGap;
    if (packed - base > kDefaultSharedBytes || top > 64 * kDefaultSharedBytes) {
      throw PtxError(variable.line, "a kernel may have 48 KiB of static shared memory at most");
    }
  }
  packed = round_up(packed, dynamic_alignment);
  program.static_shared_bytes = std::min(packed - base, kDefaultSharedBytes);
  program.dynamic_shared_offset = alike(top, packed, std::max(kSwizzled, dynamic_alignment));
  for (const SharedUse& use : uses) {
    if (is_dynamic(use)) place(use.row, program.dynamic_shared_offset);
  }
}

}  // namespace kassay::emulator
