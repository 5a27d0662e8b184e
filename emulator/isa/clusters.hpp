#pragma once

#include "isa/form.hpp"

namespace kassay::emulator {

void decode_cluster_barrier(Form& form);
// Ends the phase of the cluster's barrier if all its threads have arrived. Returns whether it did.
bool release_cluster_barrier(Cluster& cluster);

}  // namespace kassay::emulator
