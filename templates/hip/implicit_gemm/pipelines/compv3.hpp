// One LDS buffer, which a wave reads whole into registers. Storing the next tile and loading the
// one after it then overlap with the multiplies.
//
// Two barriers a step: one after the buffer is written, one after it is read.
#pragma once

#include "implicit_gemm/multiplier.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
TC_DEVICE void main_loop(pipeline::Compv3, Loaders<Config>& loaders, Multiplier<Config>& wave,
                         int steps) {
  loaders.commit(loaders.fetch(), 0);
  auto next = loaders.fetch();
  TC_NO_UNROLL
  for (int step = 0; step < steps; ++step) {
    typename Multiplier<Config>::Slice slices[Multiplier<Config>::kSlices];
    barrier();
    TC_UNROLL
    for (int slice = 0; slice < wave.kSlices; ++slice) slices[slice] = wave.read(0, slice);
    barrier();
    loaders.commit(next, 0);
    next = loaders.fetch();
    TC_UNROLL
    for (const auto& slice : slices) wave.accumulate(slice);
  }
}

}  // namespace tileconv::implicit_gemm
