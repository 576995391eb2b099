// One LDS buffer, which a wave reads whole into registers. Storing the next tile and loading the
// one after it then overlap with the multiplies.
//
// Two barriers a step: one after the buffer is read, one after it is written.
#pragma once

#include "implicit_gemm/intrawave.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
TC_DEVICE void main_loop(pipeline::Compv3, Loaders<Config>& loaders, Multiplier<Config>& wave,
                         int steps) {
  typename Multiplier<Config>::Slice slices[Multiplier<Config>::kSlices];
  const auto read_buffer = [&] {
    barrier();
    TC_UNROLL
    for (int slice = 0; slice < wave.kSlices; ++slice) slices[slice] = wave.read(0, slice);
  };
  loaders.commit(loaders.fetch(), 0);
  auto next = loaders.fetch();
  // On AMD a step's reads come at the end of the step before it, where multiplies hide them.
  if constexpr (kInterleaves<Config>) read_buffer();
  TC_NO_UNROLL
  for (int step = 0; step < steps; ++step) {
    if constexpr (!kInterleaves<Config>) read_buffer();
    loaders.locate();
    barrier();
    loaders.commit(next, 0);
    next = loaders.fetch_located();
    TC_UNROLL
    for (const auto& slice : slices) wave.accumulate(slice);
    if constexpr (kInterleaves<Config>) {
      read_buffer();
      Intrawave<Config>::buffer_in_registers();
    }
  }
}

}  // namespace tileconv::implicit_gemm
