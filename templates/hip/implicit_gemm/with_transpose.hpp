// An instance for any strides, whose code object also holds the transposition that others borrow.
#pragma once

#include "common/transpose.hpp"
#include "implicit_gemm/kernel.hpp"
