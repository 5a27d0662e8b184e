// The instruction forms that are compared between a GPU and the emulator.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace conformance {

using u64 = std::uint64_t;
using Types = std::vector<std::string>;

inline constexpr std::size_t kLanes = 2048;

// The error that PTX allows, given the first source and the GPU's result.
using Allowance = std::function<double(double source, double result)>;

// The arguments of cuTensorMapEncodeTiled, or with corners those of cuTensorMapEncodeIm2col.
struct TensorMap {
  int type = 0;
  std::vector<u64> extents;
  std::vector<u64> strides;
  std::vector<unsigned> box;  // for im2col, the channels and the pixels
  int swizzle = 0;
  int fill = 0;
  std::vector<unsigned> steps{1, 1, 1, 1, 1, 1};
  int interleave = 0;
  std::vector<int> lower;
  std::vector<int> upper;
  u64 offset = 0;  // into the scratch memory
};

struct Form {
  std::string name;
  // Reads a0, a1, … and writes d0, d1, …. It may use `global` and `shared`, the addresses of 64
  // bytes that are the thread's own, and `lane`.
  std::string body;
  Types results;
  Types sources;
  Allowance allowance;    // none: the bits must be equal
  double limit = 0;       // keeps floating-point sources finite and below this; 0 for any value
  unsigned threads = 32;  // in a block
  unsigned cluster = 1;   // blocks
  unsigned tile_alignment = 32;
  std::optional<TensorMap> map;  // of all threads' `global`, as the parameter `map`
};

std::vector<Form> all_forms();

unsigned bits_in(const std::string& type);
// The value of a floating-point register, or of one half of a pair.
double value_of(const std::string& type, u64 bits, unsigned half);
// Edge values, every pair of them, and random values: source after source, kLanes of each.
std::vector<u64> operands_for(const Form& form);

// A module with a kernel `form_N` for each form.
std::string module_for(const std::vector<Form>& forms);

}  // namespace conformance
