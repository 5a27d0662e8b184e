// How the device refuses a call.
#pragma once

namespace kassay::emulator {

// CUDA's own numbers, so that a front needs no table.
enum class Status {
  success = 0,
  invalid_value = 1,
  memory_allocation = 2,
  invalid_pitch_value = 12,
  invalid_symbol = 13,
  missing_configuration = 52,
  invalid_device_function = 98,
  invalid_device = 101,
  invalid_kernel_image = 200,
  invalid_ptx = 218,
  invalid_resource_handle = 400,
  illegal_state = 401,
  symbol_not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_out_of_resources = 701,
  launch_timeout = 702,
  host_memory_already_registered = 712,
  misaligned_address = 716,
  launch_failure = 719,
  cooperative_launch_too_large = 720,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_merge = 902,
  capture_unmatched = 903,
  capture_unjoined = 904,
  capture_isolation = 905,
  capture_implicit = 906,
  captured_event = 907,
  graph_update_failure = 910,
  invalid_cluster_size = 912,
};

// Thrown inside the device, and returned from the API call that it ends.
struct Refusal {
  Status status;
};

inline void require(bool condition, Status otherwise = Status::invalid_value) {
  if (!condition) throw Refusal{otherwise};
}

}  // namespace kassay::emulator
