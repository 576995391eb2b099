// One wave's share of the block's product.
//
// Waves interleave along all three axes in units of the warp tile. A slice is one warp tile of k:
// the unit in which pipelines read operands from LDS and multiply them.
#pragma once

#include "implicit_gemm/loader.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
struct Multiplier {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  // Instructions of this wave along m and n, and of one slice along k.
  static constexpr int kRows = Config::kTileM / Config::kWavesM / Mma::kM;
  static constexpr int kColumns = Config::kTileN / Config::kWavesN / Mma::kN;
  static constexpr int kDepth = Config::kWarpK / Mma::kK;
  static constexpr int kSlices = Config::kTileK / Config::kWavesK / Config::kWarpK;

  struct Slice {
    FragmentA<Mma, T> a[kDepth][kRows];
    FragmentB<Mma, T> b[kDepth][kColumns];
  };

  u32 wave_n = u32(wave_index()) % Config::kWavesN;
  u32 wave_m = u32(wave_index()) / Config::kWavesN % Config::kWavesM;
  u32 wave_k = u32(wave_index()) / (Config::kWavesN * Config::kWavesM) % Config::kWavesK;
  Sums<Mma> sums[kRows][kColumns] = {};

  // Where in the block's tile element `own` of a wave lies.
  template <int kWarp, int kWaves>
  static TC_DEVICE u32 interleaved(u32 wave, u32 own) {
    return (own / kWarp * kWaves + wave) * kWarp + own % kWarp;
  }
  static TC_DEVICE u32 tile_row(u32 wave, u32 own) {
    return interleaved<Config::kWarpM, Config::kWavesM>(wave, own);
  }
  TC_DEVICE u32 tile_column(u32 own) const {
    return interleaved<Config::kWarpN, Config::kWavesN>(wave_n, own);
  }

  TC_DEVICE Slice read(int buffer, int slice) const {
    using TileA = typename LoaderTypes<Config>::A::Tile;
    using TileB = typename LoaderTypes<Config>::B::Tile;
    constexpr bool kTransposeA = Config::kBackwardWeight;
    constexpr bool kTransposeB = Config::kBackwardWeight || Config::kBackwardData;
    constexpr int kAdjacent = Config::kWarpN / Mma::kN;
    const int base = buffer * Config::kBufferBytes;
    Slice operands;
    TC_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const u32 k0 = (slice * Config::kWavesK + wave_k) * Config::kWarpK + d * Mma::kK;
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const u32 m0 = tile_row(wave_m, i * Mma::kM);
        operands.a[d][i] = load_a<Mma, T, kTransposeA>([&](u32 m, u32 k) {
          return base +
                 (kTransposeA ? TileA::address(k0 + k, m0 + m) : TileA::address(m0 + m, k0 + k));
        });
      }
      TC_UNROLL
      for (int j = 0; j < kColumns; j += kAdjacent) {
        const u32 n0 = tile_column(j * Mma::kN);
        load_b<Mma, T, kTransposeB, kAdjacent>(&operands.b[d][j], [&](u32 n, u32 k) {
          return base + Config::kOffsetB +
                 (kTransposeB ? TileB::address(k0 + k, n0 + n) : TileB::address(n0 + n, k0 + k));
        });
      }
    }
    return operands;
  }

  TC_DEVICE void accumulate(const Slice& operands) {
    TC_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        TC_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          multiply(Mma{}, sums[i][j], operands.a[d][i], operands.b[d][j]);
        }
      }
    }
  }

  // Multiplies a whole buffer under the declared scheduler. Intrawave leaves the order to the
  // compiler. Interwave starts the block's waves on each slice together and gives them priority, so
  // that the waves of another block do their loading meanwhile.
  TC_DEVICE void consume(int buffer) {
    TC_UNROLL
    for (int slice = 0; slice < kSlices; ++slice) {
      const Slice operands = read(buffer, slice);
      if constexpr (Config::kInterwave) {
        pin_order();
        barrier();
        set_priority<1>();
      }
      accumulate(operands);
      if constexpr (Config::kInterwave) {
        set_priority<0>();
        pin_order();
      }
    }
  }
};

}  // namespace tileconv::implicit_gemm
