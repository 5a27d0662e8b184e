// One call through the C interface: validates operands, hands out the workspace, launches.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#include "kassay/kernels/abi.h"

namespace kassay::cuda {

using Size = std::int64_t;
using Shape = std::initializer_list<Size>;

// In a shape: the operand itself decides this size.
inline constexpr Size kAny = -1;

// `storage` is whichever of f32, f16 and bf16 the call's first such operand has, and `second` is
// another such choice. `quantized` is one among the types of a byte.
enum class Type { storage, second, f32, f16, bf16, u32, i32, u4, e4m3, e5m2, i8, quantized };

inline constexpr int kMostAxes = 5;

// A validated tensor, seen as a matrix whose rows are all axes but the last. A vector is one row.
struct Tensor {
  const char* name = "";
  bool present = false;
  void* data = nullptr;  // null when absent
  Size rows = 0;
  Size cols = 0;
  Size stride = 0;  // in elements
  Size element_bytes = 1;
  Type type = Type::f32;
  std::array<Size, kMostAxes> shape{};
};

struct Rule {
  Type type = Type::storage;
  bool optional = false;
  std::array<const Tensor*, 2> over{};  // inputs that this output may be written over
};

struct Launch {
  Size blocks = 0;
  unsigned threads_x = 1;
  unsigned threads_y = 1;
  std::size_t shared_bytes = 0;  // dynamic, up to 48 KiB unless the kernel was allowed more
  // These two are for sm_90a. An early kernel may start before the one ahead of it has ended, and
  // waits for that with `griddepcontrol.wait`.
  unsigned cluster = 1;
  bool early = false;
};

// Of the current device. Only Hopper runs the kernels of the sm90/ folders.
bool is_hopper();
Size multiprocessor_count();

// Ends a call early; never crosses the C interface.
struct Refusal {
  kassay_status status;
};

// Leaves the message for kassay_last_error() and throws a Refusal.
[[noreturn]] __attribute__((format(printf, 1, 2))) void refuse(const char* format, ...);

// Refuses a setting outside [least, most] by name, and otherwise returns it.
Size setting(const char* name, std::int64_t value, Size least, Size most = Size{1} << 32);

// The rows per segment that a `seg` argument stands for: at least 1, and at most `rows`.
Size segment_rows(std::int64_t seg, Size rows);

// Whether every row of every operand is made of whole, aligned packs of `bytes`.
bool in_whole_packs(std::initializer_list<Tensor> operands, Size bytes);

class Call {
 public:
  // With `needed`, the call only reports its workspace there, and operands need no memory yet.
  Call(kassay_stream stream, void* workspace, std::size_t workspace_bytes, std::size_t* needed);

  Tensor input(const char* name, const DLTensor* tensor, Shape shape, const Rule& rule = {});
  // Inputs come first, so that each output is held against all operands before it. An operand that
  // is read and written is an output.
  Tensor output(const char* name, const DLTensor* tensor, Shape shape, const Rule& rule = {});

  [[nodiscard]] Type storage() const { return storage_; }

  // Claims `count` floats of the workspace. Only good to use once ready() has said so.
  float* scratch(Size count);
  // Ends validation. False when the caller only asked for the workspace's size.
  [[nodiscard]] bool ready();

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), const Launch& shape,
              std::type_identity_t<Parameters>... arguments) const {
    std::array<void*, sizeof...(Parameters)> pointers{&arguments...};
    enqueue(reinterpret_cast<const void*>(kernel), shape, pointers.data());
  }

 private:
  void enqueue(const void* kernel, const Launch& shape, void** arguments) const;
  Type validate_type(const char* name, const DLTensor& tensor, Type wanted);

  kassay_stream stream_;
  void* workspace_;
  std::size_t workspace_bytes_;
  std::size_t* needed_;
  std::size_t claimed_bytes_ = 0;
  Type storage_ = Type::storage;
  Type second_ = Type::second;
  Type quantized_ = Type::quantized;
  std::array<Tensor, 16> operands_{};
  std::size_t operand_count_ = 0;
};

// Runs `launcher` on the caller's arguments, with `args` giving the fields that they predate.
template <class Args>
kassay_status enter(void (*launcher)(const Args&, Call&), Args args, const Args* given,
                    kassay_stream stream, std::size_t* needed) {
  try {
    if (given == nullptr) refuse("args is null");
    constexpr std::size_t kHead = offsetof(Args, workspace_bytes) + sizeof(std::size_t);
    if (given->size < kHead || given->size > sizeof(Args) || given->size % 8 != 0) {
      refuse(
          "args.size is %zu, and this library's struct has %zu bytes: start from the op's "
          "initialiser, and use a library at least as new as the header",
          given->size, sizeof(Args));
    }
    std::memcpy(&args, given, given->size);
    Call call(stream, args.workspace, args.workspace_bytes, needed);
    launcher(args, call);
    return KASSAY_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.status;
  }
}

}  // namespace kassay::cuda

// Defines an op's two C functions from its launcher, kassay::cuda::OP.
#define KASSAY_EXPORT(op)                                                                      \
  kassay_status kassay_##op(const kassay_##op##_args* args, kassay_stream stream) {            \
    return kassay::cuda::enter(kassay::cuda::op, kassay_##op##_init(), args, stream, nullptr); \
  }                                                                                            \
  kassay_status kassay_##op##_workspace(const kassay_##op##_args* args, size_t* bytes) {       \
    size_t unwanted = 0;                                                                       \
    return kassay::cuda::enter(kassay::cuda::op, kassay_##op##_init(), args, nullptr,          \
                               bytes != nullptr ? bytes : &unwanted);                          \
  }
