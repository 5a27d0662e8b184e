// What the hooks in python/run call. PyTorch's own ops run on the CPU, on the very bytes that the
// emulator keeps for a tensor.
#include <cstring>

#include "cudart/api.hpp"
#include "program/call_site.hpp"
#include "program/journal_writer.hpp"
#include "program/program_watch.hpp"

using namespace kassay::emulator;

namespace {

Outputs& outputs_of(Device& device) {
  require(device.listener != nullptr, Status::illegal_state);
  return static_cast<ProgramWatch*>(device.listener)->outputs;
}

std::pair<Region&, Interval> bytes_at(Device& device, u64 address, u64 size) {
  Region* const region = device.memory.find(address);
  require(region != nullptr);
  const u64 offset = address - region->address;
  require(offset <= region->end && size <= region->end - offset);
  return {*region, {offset, offset + size}};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

struct HostView {
  u8* data;
  u8* states;  // null if all are written
};

// An op on `stream` uses these bytes: all of them if `is_dense`, and otherwise only some.
cudaError_t kassay_run_open(HostView* view, u64 address, u64 size, cudaStream_t stream,
                            bool is_dense, bool writes) {
  return api_result(view, [&](Device& device) {
    device.require_healthy();
    if (device.streams[stream].capture)
      device.refuse_as_unsupported("PyTorch's own ops in a CUDA graph");
    const auto found = bytes_at(device, address, size);
    Region& region = found.first;
    const Interval bytes = found.second;
    using Effect = StreamRaceChecker::Effect;
    const auto use = [&] {
      if (is_dense)
        device.monitor.transferred(region, bytes, writes ? Effect::changes : Effect::reads);
    };
    device.streams.issue(stream, {"a PyTorch op", use});
    u8* const states = region.all_written ? nullptr : region.states() + bytes.start;
    const bool is_written = states == nullptr || size == 0 ||
                            (*states == kWritten && std::memcmp(states, states + 1, size - 1) == 0);
    if (is_written && size == region.size) region.all_written = true;
    return HostView{&region.data[bytes.start], is_written ? nullptr : states};
  });
}

// On a GPU, the op of this name would be a kernel that stores to all these addresses.
cudaError_t kassay_run_note_kernel(const char* name, const Interval* stored, u64 count,
                                   cudaStream_t stream) {
  return api_call([&](Device& device) {
    const auto note = [&] {
      device.monitor.dependents.follow_unseen_kernel(name, {stored, stored + count});
    };
    device.streams.issue(stream, {"a PyTorch op", note, true});
  });
}

cudaError_t kassay_run_mark_written(u64 address, u64 size) {
  return api_call([&](Device& device) {
    const auto [region, bytes] = bytes_at(device, address, size);
    region.set_states(bytes.start, size, kWritten);
  });
}

// For an op that passes on what is unwritten at `from`.
cudaError_t kassay_run_open_states(u8** states, u64 address, u64 from) {
  return api_result(states, [&](Device& device) {
    const auto [region, bytes] = bytes_at(device, address, 0);
    outputs_of(device).inherit(region, bytes_at(device, from, 0).first);
    return region.states() + bytes.start;
  });
}

cudaError_t kassay_run_report_unwritten(u64 address, const char* use) {
  return api_call([&](Device& device) {
    const auto [region, bytes] = bytes_at(device, address, 1);
    outputs_of(device).report(region, bytes.start, use);
  });
}

void kassay_run_note(const char* kind, const char* subject, const char* message, const char* note) {
  queue_entry({kind, subject, message, note});
  write_queued_entries();
}

void kassay_run_set_site_function(PythonSiteFunction function) {
  set_python_site_function(function);
}

// For `kassay.check`.
cudaError_t kassay_run_yield_to_harness() {
  return api_call([](Device& device) {
    require(device.listener != nullptr, Status::illegal_state);
    static_cast<ProgramWatch*>(device.listener)->yields_to_harness = true;
  });
}

// Between tests, so that one kernel's fault does not fail them all.
cudaError_t kassay_run_recover() {
  return api_call([](Device& device) {
    device.recover();
    device.streams.synchronise_all();
  });
}

}  // extern "C"
#pragma GCC visibility pop
