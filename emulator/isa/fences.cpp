// Fences between threads, and between the proxies by which memory is reached.
#include "isa/memory.hpp"

namespace kassay::emulator {
namespace {

void fence(const Instruction& instruction, Warp& warp, Mask lanes) {
  warp.launch->monitor.order.fence(warp, lanes, instruction.mode);
}

void fence_async_proxy(const Instruction& instruction, Warp& warp, Mask lanes) {
  Monitor& monitor = warp.launch->monitor;
  if (monitor.is_watching()) monitor.asynchronous.fence_proxy(warp, lanes, instruction.mode);
}

void release_maps(const Instruction&, Warp& warp, Mask) {
  warp.launch->monitor.asynchronous.release_maps(warp);
}

void acquire_map(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Addresses addresses = addresses_of(instruction, warp);
  for (const unsigned lane : Lanes{lanes})
    warp.launch->monitor.asynchronous.acquire_map(warp, lane, addresses[lane]);
}

void decode_proxy_fence(Form& form) {
  if (form.take("alias")) return;  // the emulator has one address for each byte
  const Semantics semantics = take_ordering(form);
  if (form.take("tensormap::generic")) {
    if ((semantics & kAcquires) == 0) return emit_release_of_maps(form);
    const Location map = form.address(0, Space::generic);
    form.literal(1);
    emit_access(form, acquire_map, map, 0);
    return;
  }
  form.require_one({"async", "async::generic"});
  const bool is_shared =
      form.take_one({"shared::cta", "shared::cluster", "sync_restrict::shared::cta",
                     "sync_restrict::shared::cluster"})
          .has_value();
  form.emit(fence_async_proxy, Flow::control, {}, {}).mode = is_shared ? kFencesShared
                                                             : form.take("global")
                                                                 ? kFencesGlobal
                                                                 : kFencesShared | kFencesGlobal;
}

void decode_fence(Form& form) {
  if (form.take("proxy")) return decode_proxy_fence(form);
  constexpr std::array<Semantics, 4> kKinds{kAcquires | kReleases, kAcquires | kReleases, kAcquires,
                                            kReleases};
  constexpr std::array<Semantics, 5> kScopes{kBlockScope, kClusterScope};
  const Semantics kind = kKinds[form.take_one({"sc", "acq_rel", "acquire", "release"}).value_or(0)];
  const Semantics scope = kScopes[form.require_one({"cta", "cluster", "gl", "gpu", "sys"})];
  form.take_one({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  // It releases no data, and any barrier after it shows that the mbarriers are there.
  if (form.take("mbarrier_init")) return;
  form.emit(fence, Flow::control, {}, {}).mode = kind | scope;
}

}  // namespace

void emit_release_of_maps(Form& form) { form.emit(release_maps, Flow::control, {}, {}); }

Opcodes fence_opcodes() { return {{"membar", decode_fence}, {"fence", decode_fence}}; }

}  // namespace kassay::emulator
