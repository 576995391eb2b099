// The intrawave scheduler on AMD: orders one step's instructions so that a wave always has a matrix
// instruction running while it issues its loads, reads and writes.
//
// Each function describes the body of a loop, from its top. The compiler keeps every dependence.
#pragma once

#include "implicit_gemm/multiplier.hpp"

namespace tileconv::implicit_gemm {

// Only buffer loads beside matrix instructions give the compiler anything to interleave.
template <class Config>
constexpr bool kInterleaves = Config::kBufferLoads && !Config::kInterwave && !Config::kRollsSlices;

template <class Config>
struct Intrawave {
  using Wave = Multiplier<Config>;
  using A = typename Wave::A;
  using B = typename Wave::B;
  using Reading = typename Config::Reading;

  // The LDS instructions that read so many fragments. Reads of 4 and of 8 bytes go in pairs.
  static constexpr int reads(int fragments, int run) {
    const int bytes = least(run, Reading::kRun) * sizeof(typename Config::T);
    const int moved = bytes == 4 || bytes == 8 ? 2 * bytes : bytes;
    return (Wave::kDepth * fragments * Reading::kA * sizeof(typename Config::T) + moved - 1) /
           moved;
  }
  // The LDS reads and the multiplies of a slice, and the loads and the LDS writes of a step.
  static constexpr int kReads = reads(Wave::kRows, A::kRun) + reads(Wave::kColumns, B::kRun);
  static constexpr int kSlice = Wave::kDepth * Wave::kJoined * Wave::kRows * Wave::kColumns;
  static constexpr int kLoads = A::kLoads + B::kLoads, kWrites = A::kWrites + B::kWrites;
  static constexpr int kAll = Wave::kSlices * kSlice, kLaterReads = (Wave::kSlices - 1) * kReads;

  // The reads of backward-weight's table, which the loads wait for.
  static TC_DEVICE void look_up() {
    if constexpr (Config::kTableBytes != 0) issue<kLdsReads, A::kReads + B::kReads>();
  }

  // Each slice is read while the one before it is multiplied. The last slice's multiplies are left.
  static TC_DEVICE void read_ahead() {
    issue<kLdsReads, kReads>();
    interleave<kLaterReads, kAll - kSlice, kLdsReads>();
  }

  // basic and mem: the loads are issued first, and other blocks hide the writes.
  static TC_DEVICE void one_buffer() {
    look_up();
    issue<kGlobalLoads, kLoads>();
    read_ahead();
    issue<kMultiplies, kSlice>();
  }

  // compv3: the last multiplies hide the reads of the slices that are done with, and the others
  // hide the writes and the loads.
  static TC_DEVICE void buffer_in_registers() {
    constexpr int kLate = Wave::kSlices > 1 ? kSlice / 2 : 0;
    constexpr int kPairs = (kLoads + 1) / 2, kEarly = (kAll - kLate) * 2 / 3;
    look_up();
    interleave<kPairs, kEarly, kLdsWrites, kLdsWrites, kGlobalLoads, kGlobalLoads>();
    issue<kMultiplies, kAll - kLate - kEarly>();
    interleave<kLaterReads, kLate, kLdsReads>();
    issue<kLdsReads, kReads>();
  }

  // compv4: the loads are issued first, and written during the last slice.
  static TC_DEVICE void two_buffers() {
    look_up();
    issue<kGlobalLoads, kLoads>();
    read_ahead();
    issue<kMultiplies, kSlice / 2>();
    interleave<kWrites, kSlice - kSlice / 2, kLdsWrites>();
  }
};

// The first step of basic's and compv4's loops. Step -1 only fills the first buffer; since a
// schedule needs a loop without branches, with buffer loads that step is done here instead.
template <class Config>
TC_DEVICE int first_step(Loaders<Config>& loaders) {
  if constexpr (!Config::kBufferLoads) return -1;
  loaders.commit(loaders.fetch(), 0);
  barrier();
  return 0;
}

}  // namespace tileconv::implicit_gemm
