// What the parts of libkassay_oracle share.
#pragma once

#include <dlfcn.h>
#include <omp.h>

#include <filesystem>

#include "contracts/types/error.hpp"

namespace kassay {

// The folder above the one that holds this library.
inline std::filesystem::path installation() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&installation), &library);
  return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

// While it lives, OpenMP starts no thread that a fork would lose.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(threads_); }

 private:
  int threads_ = omp_get_max_threads();
};

// Bad input leaves the library as a type that its users know.
template <class Body>
auto refusing(Body body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw std::invalid_argument(error.what());
  }
}

}  // namespace kassay
