// Two LDS buffers: one is multiplied while the other is written.
//
// One barrier a step. After it, this step's buffer is complete and the other is no longer read.
#pragma once

#include "implicit_gemm/multiplier.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
TC_DEVICE void main_loop(pipeline::Compv4, Loaders<Config>& loaders, Multiplier<Config>& wave,
                         int steps) {
  TC_NO_UNROLL
  for (int step = -1; step < steps; ++step) {
    const auto next = loaders.fetch();
    if (step >= 0) wave.consume(step & 1);
    loaders.commit(next, ~step & 1);
    barrier();
  }
}

}  // namespace tileconv::implicit_gemm
