// The partial sums of the results that one wave stores, for utility/total.hpp.
//
// A block with sums keeps its columns from tile to tile. Each of its waves has a row of moments in
// the workspace, in which a lane owns two channels of each box. Only that lane adds to them, so
// the order is fixed. They stay in L2, since the largest tiles leave no registers for them.
#pragma once

#include "common/moments.hpp"
#include "implicit_gemm/tma/consumer.hpp"

namespace tileconv::implicit_gemm::tma {

template <class Config>
struct WaveSums {
  using T = typename Config::T;
  static constexpr int kWaves = Config::kTilesAtOnce * Config::kWavesM;

  const TmaArguments& args;
  // Which of the block's consumer waves this is.
  const int wave;

  TC_DEVICE bool are_wanted() const { return Config::kAddsSums && args.moments != nullptr; }

  // The lane's moments in the box that starts at `channel`.
  TC_DEVICE PairMoments* own(int channel) const {
    const int in_block =
        u32(wave) / kTileWaves<Config> * Config::kWavesM + u32(wave) % Config::kWavesM;
    const int row = quotient(i32(block_x()), args.columns) * kWaves + in_block;
    Moments* const first = static_cast<Moments*>(args.moments) + i64(row) * args.output_channels;
    return reinterpret_cast<PairMoments*>(first + channel) + lane_index();
  }

  // A box has `count` channels from `channel` on.
  TC_DEVICE void clear(int channel, int count) const {
    if (2 * int(lane_index()) < count) *own(channel) = {};
  }

  TC_DEVICE void flush(int channel, int count, const PairMoments& moments) const {
    if (2 * int(lane_index()) < count) red_add(own(channel), bit_cast<Pack<f32, 4>>(moments));
  }

  // Adds 16 rows of rounded results, which lie kPitch apart in LDS. Two lanes first clear each row
  // that is no pixel of the output, which is theirs unless `has_row`.
  template <int kPitch>
  TC_DEVICE void add_rows(PairMoments& moments, int rows, bool has_row) const {
    const u32 lane = lane_index();
    if (!has_row) {
      TC_NO_UNROLL
      for (int at = lane % 2 * kChunkBytes; at < kBoxPitch; at += 2 * kChunkBytes) {
        lds_at<Chunk<T>>(rows + lane / 2 * kPitch + at) = {};
      }
    }
    sync_wave();
    TC_UNROLL
    for (int row = 0; row < Mma16x8x16::kM; ++row) {
      add_chunk(moments.channels, lds_at<Pack<T, 2>>(rows + row * kPitch + lane * sizeof(u32)));
    }
    sync_wave();
  }
};

}  // namespace tileconv::implicit_gemm::tma
