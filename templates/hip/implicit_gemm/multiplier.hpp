// One wave's share of the block's product: its accumulators, its reads of LDS and its multiplies.
//
// Waves interleave along all three axes in units of the warp tile. A slice is one warp tile of k:
// the unit in which pipelines read operands from LDS and multiply them.
#pragma once

#include "implicit_gemm/loader.hpp"
#include "implicit_gemm/places.hpp"
#include "implicit_gemm/zero_point.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
struct Multiplier {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  // The layout in which fragments are read from LDS, each for kJoined instructions along k.
  using Reading = typename Config::Reading;
  using A = typename LoaderTypes<Config>::A;
  using B = typename LoaderTypes<Config>::B;
  // Instructions of this wave along m and n, and fragments of one slice along k.
  static constexpr int kRows = Config::kTileM / Config::kWavesM / Mma::kM;
  static constexpr int kColumns = Config::kTileN / Config::kWavesN / Mma::kN;
  static constexpr int kDepth = Config::kWarpK / Reading::kK, kJoined = Reading::kK / Mma::kK;
  static constexpr int kSlices = Config::kTileK / Config::kWavesK / Config::kWarpK;

  struct Slice {
    FragmentA<Reading, T> a[kDepth][kRows];
    FragmentB<Reading, T> b[kDepth][kColumns];
  };

  u32 wave_n, wave_m, wave_k;
  Accumulator<Mma> acc[kRows][kColumns] = {};
  [[no_unique_address]] ZeroPoint<Mma, T, kColumns> zero_point;

  TC_DEVICE void locate(u32 wave) {
    wave_n = wave % Config::kWavesN;
    wave_m = wave / Config::kWavesN % Config::kWavesM;
    wave_k = wave / (Config::kWavesN * Config::kWavesM) % Config::kWavesK;
  }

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

  static constexpr bool kKnowsPlaces =
      kHoldsRegisterTiles<Mma> || (Config::kBufferLoads && !Config::kRollsSlices);
  PlacesOf<Config, A, kRows, kSlices * kDepth> places_a;
  PlacesOf<Config, B, kColumns, kSlices * kDepth> places_b;

  TC_DEVICE Multiplier() {
    locate(wave_index());
    if constexpr (kKnowsPlaces) {
      const auto depth = [](int d) -> int {
        return interleaved<Config::kWarpK, Config::kWavesK>(0, d * Reading::kK);
      };
      const int k = wave_k * Config::kWarpK;
      const Place a = Reading::a(lane_index(), 0), b = Reading::b(lane_index(), 0);
      places_a = {{int(tile_row(wave_m, 0)) + a.row, k + a.column},
                  [&](int i, int d) { return Place{int(tile_row(0, i * Mma::kM)), depth(d)}; }};
      places_b = {{int(tile_column(0)) + b.row, k + b.column}, [&](int j, int d) {
                    const int n = interleaved<Config::kWarpN, Config::kWavesN>(0, j * Mma::kN);
                    return Place{n, depth(d)};
                  }};
    }
  }

  TC_DEVICE Slice read(int buffer, int slice) const
    requires kKnowsPlaces
  {
    const int base = buffer * Config::kBufferBytes;
    Slice operands;
    TC_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) operands.a[d][i] = places_a.read(base, i, slice * kDepth + d);
      TC_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        operands.b[d][j] = places_b.read(base + Config::kOffsetB, j, slice * kDepth + d);
      }
    }
    return operands;
  }

  TC_DEVICE Slice read(int buffer, int slice) const
    requires(!kKnowsPlaces)
  {
    using TileA = typename A::Tile;
    using TileB = typename B::Tile;
    constexpr bool kTransposeA = LoaderTypes<Config>::kTransposeA;
    constexpr bool kTransposeB = LoaderTypes<Config>::kTransposeB;
    constexpr int kAdjacent = Config::kWarpN / Mma::kN;
    const int base = buffer * Config::kBufferBytes;
    Slice operands;
    TC_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const u32 k0 = (slice * Config::kWavesK + wave_k) * Config::kWarpK + d * Reading::kK;
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const u32 m0 = tile_row(wave_m, i * Mma::kM);
        operands.a[d][i] = load_a<Reading, T, kTransposeA, A::kRun>([&](u32 m, u32 k) {
          return base +
                 (kTransposeA ? TileA::address(k0 + k, m0 + m) : TileA::address(m0 + m, k0 + k));
        });
      }
      TC_UNROLL
      for (int j = 0; j < kColumns; j += kAdjacent) {
        const u32 n0 = tile_column(j * Mma::kN);
        load_b<Reading, T, kTransposeB, kAdjacent, B::kRun>(&operands.b[d][j], [&](u32 n, u32 k) {
          return base + Config::kOffsetB +
                 (kTransposeB ? TileB::address(k0 + k, n0 + n) : TileB::address(n0 + n, k0 + k));
        });
      }
    }
    return operands;
  }

  // One instruction's share of a fragment that was read for kJoined.
  template <int kCount>
  static TC_DEVICE auto share(const Pack<T, kCount>& whole, int index) {
    Pack<T, kCount / kJoined> piece;
    TC_UNROLL
    for (int i = 0; i < piece.kWords; ++i) piece.words[i] = whole.words[index * piece.kWords + i];
    return piece;
  }

  TC_DEVICE void accumulate(const Slice& operands) {
    TC_UNROLL
    for (int step = 0; step < kDepth * kJoined; ++step) {
      const int d = step / kJoined, own = step % kJoined;
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        TC_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          multiply(Mma{}, acc[i][j], share(operands.a[d][i], own), share(operands.b[d][j], own));
        }
      }
      if constexpr (kSame<T, i8>)
        zero_point.accumulate([&](int j) { return share(operands.b[d][j], own); });
    }
  }

  // Multiplies a whole buffer under the declared scheduler. With intrawave the pipeline orders the
  // instructions. Interwave starts the block's waves on each slice together and gives them
  // priority, so that the waves of another block do their loading meanwhile.
  TC_DEVICE void consume(int buffer) {
    constexpr int kUnrolled = Config::kRollsSlices ? 1 : kSlices;
    TC_UNROLL_BY(kUnrolled)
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
