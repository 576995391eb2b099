// The partial sums of the results that one widening block stores, for utility/total.hpp.
//
// The lanes that hold the same pixels share a row of moments in LDS, in which each has channels of
// its own. At the end, after a barrier, the rows are added into the block's row in the workspace.
#pragma once

#include "common/moments.hpp"

namespace tileconv::stem {

template <class Config>
struct BlockSums {
  using Mma = typename Config::Mma;
  static constexpr int kWaveRows = Mma::kN / Mma::kAccRun, kRows = Config::kWavesM * kWaveRows;
  // The spare chunk spreads the rows over the banks.
  static constexpr int kPitch = Config::kTileN * sizeof(Moments) + kChunkBytes;

  const StemArguments& args;

  TC_DEVICE bool are_wanted() const { return !Config::kBackwardData && args.moments != nullptr; }

  // A barrier must follow.
  TC_DEVICE void clear() const {
    TC_NO_UNROLL
    for (int at = thread_index() * kChunkBytes; at < kRows * kPitch;
         at += Config::kThreads * kChunkBytes) {
      lds_at<PairMoments>(args.summed + at) = {};
    }
  }

  // Calls `add(moments)` for the lane's kRun channels from the block's `channel` on.
  template <int kRun, class Add>
  TC_DEVICE void update(int channel, Add add) const {
    struct alignas(kChunkBytes) Run {
      Moments channels[kRun];
    };
    const int row = wave_index() * kWaveRows + Mma::d(lane_index(), 0).column / Mma::kAccRun;
    Run& shared = lds_at<Run>(args.summed + row * kPitch + channel * sizeof(Moments));
    Run run = shared;
    add(run.channels);
    shared = run;
  }

  TC_DEVICE void store(int block, int first_channel) const {
    barrier();
    Moments* const to =
        static_cast<Moments*>(args.moments) + i64(block) * args.wide + first_channel;
    TC_NO_UNROLL
    for (int c = thread_index(); c < least(Config::kTileN, args.wide - first_channel);
         c += Config::kThreads) {
      Moments total = {};
      TC_UNROLL_BY(4)
      for (int row = 0; row < kRows; ++row) {
        total += lds_at<Moments>(args.summed + row * kPitch + c * sizeof(Moments));
      }
      to[c] = total;
    }
  }
};

}  // namespace tileconv::stem
