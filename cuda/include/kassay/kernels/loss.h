#pragma once

#include "kassay/kernels/abi.h"
