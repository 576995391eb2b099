// The instruction layer: all that differs between AMD, NVIDIA and the host.
//
// Each target has the same few functions:
//   indices    thread_index, block_x, block_y, lds_base
//   ordering   barrier, sync_wave, set_priority, pin_order
//   launches   pdl_wait, pdl_launch_dependents (programmatic dependent launch)
//   numbers    to_float, pack_pair, exp2, reciprocal, multiply_high
//   copies     copy_async, commit_copies, wait_copies, prefetch
//   lanes      shuffle, on AMD and the host
//   matrices   multiply, and on NVIDIA load_matrices
// LDS is addressed by byte offsets from the start of the block's allocation.
#pragma once

#if defined(TILECONV_HOST)
#define TC_DEVICE inline
#define TC_UNROLL
#define TC_NO_UNROLL
#define TC_UNROLL_BY(count)
#else
#define TC_DEVICE __attribute__((device)) inline __attribute__((always_inline))
#define TC_UNROLL _Pragma("unroll")
#define TC_NO_UNROLL _Pragma("unroll 1")
#define TC_PRAGMA(text) _Pragma(#text)
#define TC_UNROLL_BY(count) TC_PRAGMA(unroll count)
#endif

#include "isa/types.hpp"
#include "isa/instructions.hpp"

#if defined(TILECONV_HOST)
#include "isa/host.hpp"
#elif defined(__NVCC__)
#include "isa/nvidia.hpp"
#else
#include "isa/amd.hpp"
#endif

#include "isa/fragments.hpp"
#include "isa/schedule.hpp"
#include "isa/votes.hpp"

#if TC_MFMA_FLUSHES
#include "isa/subnormals.hpp"
#endif
