/* The C interface of libkassay_kernels.so. kernels/abi.h explains how an op is called, and
 * `kassay describe OP` what it computes. */
#pragma once

#include "kassay/kernels/alignment.h"
#include "kassay/kernels/attention.h"
#include "kassay/kernels/audio.h"
#include "kassay/kernels/cell.h"
#include "kassay/kernels/conv.h"
#include "kassay/kernels/delta.h"
#include "kassay/kernels/elementwise.h"
#include "kassay/kernels/layout.h"
#include "kassay/kernels/linalg.h"
#include "kassay/kernels/loss.h"
#include "kassay/kernels/norm.h"
#include "kassay/kernels/optim.h"
#include "kassay/kernels/reduce.h"
#include "kassay/kernels/rope.h"
#include "kassay/kernels/signs.h"
#include "kassay/kernels/softmax.h"
