#pragma once

#include "isa/form.hpp"

namespace kassay::emulator {

// cp.async.bulk and cp.reduce.async.bulk, once .async and .bulk are taken.
void decode_bulk(Form& form);
// st.async and red.async, once .async is taken.
void decode_async_store(Form& form);

}  // namespace kassay::emulator
