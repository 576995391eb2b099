// The entry points of backward-weight, whose halo needs the fold that repairs.
#pragma once

#include "common/fold_weights.hpp"
#include "implicit_gemm/tma/kernel.hpp"
