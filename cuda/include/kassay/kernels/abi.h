/* What all ops share. Each op has an argument struct and three functions:
 *
 *   kassay_OP_args args = kassay_OP_init();    defaults, and every operand absent
 *   kassay_OP_workspace(&args, &bytes);        scratch memory that the call needs
 *   kassay_OP(&args, stream);                  validates, then enqueues the work
 *
 * A call never allocates device memory or synchronises, and a refused one writes nothing.
 * Tensors may start at any element and have any row stride; their last axis is contiguous, and
 * all others step as one run of evenly spaced rows.
 *
 * A struct starts with its own size, has fields of eight bytes only, and only ever grows at its
 * end. The initialiser is inline so that the size is the one the caller was compiled with; fields
 * added since take their defaults. */
#pragma once

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
#define KASSAY_API extern "C" __attribute__((visibility("default")))
#else
#define KASSAY_API __attribute__((visibility("default")))
#endif

typedef enum kassay_status {
  KASSAY_SUCCESS = 0,
  KASSAY_INVALID_ARGUMENT = 1,
  KASSAY_CUDA_ERROR = 2
} kassay_status;

/* The type codes of DLPack 1.1 for fp8, which older headers lack. Each goes with 8 bits.
 * u4 is {kDLUInt, 4, 8}: shapes count words of eight numbers, the first in the lowest bits. A
 * tensor of i32 or u32 is taken for such words too. */
#define KASSAY_DL_E4M3 10 /* kDLFloat8_e4m3fn */
#define KASSAY_DL_E5M2 12 /* kDLFloat8_e5m2 */

/* The same type as cudaStream_t. */
typedef struct CUstream_st* kassay_stream;

/* Why this thread's last failed call failed. It names the operand or parameter at fault. */
KASSAY_API const char* kassay_last_error(void);

/* The fields that every argument struct starts with. `workspace` is device memory, aligned to 16
 * bytes, whose contents do not matter. */
#define KASSAY_ARGS_HEAD \
  size_t size;           \
  void* workspace;       \
  size_t workspace_bytes

/* Declares an op's functions. `defaults` assigns the fields of `args` that are not zero. */
#define KASSAY_OP(op, defaults)                                                                    \
  KASSAY_API kassay_status kassay_##op(const kassay_##op##_args* args, kassay_stream stream);      \
  KASSAY_API kassay_status kassay_##op##_workspace(const kassay_##op##_args* args, size_t* bytes); \
  static inline kassay_##op##_args kassay_##op##_init(void) {                                      \
    kassay_##op##_args args;                                                                       \
    memset(&args, 0, sizeof args);                                                                 \
    args.size = sizeof args;                                                                       \
    defaults;                                                                                      \
    return args;                                                                                   \
  }
