// A ring of kStages LDS buffers, filled by copies that bypass registers.
//
// One barrier a step. After it, this step's buffer has landed and the previous one may be refilled.
#pragma once

#include "implicit_gemm/multiplier.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
TC_DEVICE void main_loop(pipeline::Async, Loaders<Config>& loaders, Multiplier<Config>& wave,
                         int steps) {
  constexpr int kAhead = Config::kStages - 1;
  TC_NO_UNROLL
  for (int buffer = 0; buffer < kAhead; ++buffer) loaders.copy(buffer);
  int spare = kAhead;
  TC_NO_UNROLL
  for (int step = 0; step < steps; ++step) {
    wait_copies<kAhead - 1>();
    barrier();
    loaders.copy(spare);
    spare = spare == kAhead ? 0 : spare + 1;
    wave.consume(spare);
  }
  wait_copies<0>();  // the epilogue reuses the ring
}

}  // namespace tileconv::implicit_gemm
