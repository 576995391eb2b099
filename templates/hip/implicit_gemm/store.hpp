// Takes the block's accumulators to memory, one band of up to 16 rows from each wave at a time.
//
// Accumulators pass through LDS, which regroups them along the output's contiguous axis and adds up
// the waves that shared k. Register tiles with no epilogue need neither, and go straight to memory.
#pragma once

#include "common/epilogue.hpp"
#include "common/staging.hpp"
#include "implicit_gemm/lines.hpp"
#include "implicit_gemm/multiplier.hpp"

namespace tileconv::implicit_gemm {

// The first rows of an instruction's result, whose layout the later rows repeat.
template <class Mma, int kRows>
struct FirstRows : Mma {
  static constexpr int kM = kRows, kD = Mma::kD * kRows / Mma::kM;
};
template <class Config, class Mma = typename Config::Mma>
using Band = Choose<Config::kBandRows == Mma::kM, Mma, FirstRows<Mma, Config::kBandRows>>;

// The layout of Mma's accumulators with rows and columns exchanged.
template <class Mma>
struct TransposedMma : Mma {
  static constexpr int kAccRun = 1;

  static TC_DEVICE constexpr Place d(int lane, int e) {
    return {Mma::d(lane, e).column, Mma::d(lane, e).row};
  }
};

// Stores kCount adjacent accumulators: of a row, or with kTransposed of a column.
template <class Config, bool kTransposed, int kCount>
TC_DEVICE void store_outputs(const Product<Config>& product, Line row, Line column,
                             f32 (&values)[kCount]) {
  using T = typename Config::T;
  if (row.remaining <= 0 || column.remaining <= 0) return;
  const Output& output = product.args.output;
  const i64 offset = row.offset + column.offset;
  if constexpr (kTransposed) {
    using Pixels = Runs<T, Along::kPixels, kCount>;
    store_results<Config>(output, Pixels{{{offset, column.channel, kCount}}}, values);
  } else if (output.partials != nullptr) {
    Pack<f32, kCount> acc;
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) acc.put(i, values[i]);
    *reinterpret_cast<decltype(acc)*>(partial_sums(output, product.split) + offset) = acc;
  } else if constexpr (kCount == 1) {
    store_element<Config>(output, offset, column.channel, values[0]);
  } else {
    const Run run = {offset, column.channel, column.remaining};
    store_results<Config>(output, ChannelRuns<T>{{run}, product.args.output_vector}, values);
  }
}

template <class Config, bool kTransposed>
using BandStaging = Staging<kTransposed ? Config::kTransposedPitch : Config::kStagingPitch>;

// Adds up what the waves along k have staged for kCount adjacent outputs.
template <class Config, bool kTransposed, int kCount>
TC_DEVICE void read_staged(u32 row, u32 column, f32 (&values)[kCount]) {
  const auto read = [&](u32 staged_row, f32(&to)[kCount]) {
    const BandStaging<Config, kTransposed> staging{0};
    staging.template read<kCount>(kTransposed ? column : staged_row,
                                  kTransposed ? staged_row : column, to);
  };
  read(row, values);
  TC_UNROLL
  for (int wave = 1; wave < Config::kWavesK; ++wave) {
    f32 others[kCount];
    read(wave * Config::kWavesM * Band<Config>::kM + row, others);
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] += others[i];
  }
}

// Stores the staged rows of one pass, kCount outputs to a lane. Adjacent lanes take adjacent rows,
// or else columns; each locates its own once, and then walks across.
template <class Config, bool kAlongRows, int kCount>
TC_DEVICE void store_pass(const Product<Config>& product, int pass) {
  constexpr bool kTransposed = kAlongRows && kCount > 1;
  constexpr u32 kBand = Band<Config>::kM, kRows = Config::kWavesM * kBand;
  constexpr u32 kAlong = kAlongRows ? kRows : Config::kTileN;
  constexpr u32 kAcross = kAlongRows ? Config::kTileN : kRows;
  constexpr u32 kLanes = least<u32>(kAlong / kCount, Config::kThreads);
  constexpr u32 kLaneGroups = Config::kThreads / kLanes;
  const auto locate = [&](bool is_row, u32 index) {
    const u32 m = Multiplier<Config>::tile_row(index / kBand, pass * kBand + index % kBand);
    return is_row ? locate_row(product, m) : locate_column(product, index);
  };
  const u32 thread = opaque(thread_index());
  if (thread >= kLanes * kLaneGroups) return;
  TC_NO_UNROLL
  for (u32 along = thread % kLanes * kCount; along < kAlong; along += kLanes * kCount) {
    const Line own = locate(kAlongRows, along);
    TC_NO_UNROLL
    for (u32 across = thread / kLanes; across < kAcross; across += kLaneGroups) {
      const Line other = locate(!kAlongRows, across);
      f32 values[kCount];
      read_staged<Config, kTransposed>(kAlongRows ? along : across, kAlongRows ? across : along,
                                       values);
      store_outputs<Config, kTransposed>(product, kAlongRows ? own : other,
                                         kAlongRows ? other : own, values);
    }
  }
}

// Stages one band of each wave after another, and calls `store(pass)` on them.
template <class Config, bool kTransposed, class Store>
TC_DEVICE void stage_bands(const Multiplier<Config>& wave, Store store) {
  using Mma = Choose<kTransposed, TransposedMma<Band<Config>>, Band<Config>>;
  constexpr int kBands = Config::Mma::kM / Mma::kM;
  const BandStaging<Config, kTransposed> staging{0};
  const int row = (wave.wave_k * Config::kWavesM + wave.wave_m) * Mma::kM;
  TC_NO_UNROLL
  for (int pass = 0; pass < wave.kRows * kBands; ++pass) {
    barrier();
    TC_UNROLL
    for (int i = 0; i < wave.kRows * kBands; ++i) {
      if (i != pass) continue;  // registers take constant indices only
      TC_UNROLL
      for (int j = 0; j < wave.kColumns; ++j) {
        const auto* bands = reinterpret_cast<const Accumulator<Mma>*>(&wave.acc[i / kBands][j]);
        const int column = wave.tile_column(j * Mma::kN);
        staging.write(kTransposed ? column : row, kTransposed ? row : column, bands[i % kBands]);
      }
    }
    barrier();
    store(pass);
  }
}

// Stores the rows of each lane's register tiles, or with kTransposed their columns, as they are.
template <class Config, bool kTransposed>
TC_DEVICE void store_unstaged(const Product<Config>& product, const Multiplier<Config>& wave,
                              f32* to) {
  using Mma = typename Config::Mma;
  constexpr int kAlong = kTransposed ? Mma::kSide : 1, kAcross = Mma::kSide / kAlong;
  TC_UNROLL
  for (int index = 0; index < wave.kRows * wave.kColumns * Mma::kSide; ++index) {
    const int first = index % Mma::kSide * kAcross, tile = index / Mma::kSide;
    const int i = tile / wave.kColumns, j = tile % wave.kColumns;
    const Place place = Mma::d(lane_index(), first);
    const Line row = locate_row(product, wave.tile_row(wave.wave_m, i * Mma::kM) + place.row);
    const Line column = locate_column(product, wave.tile_column(j * Mma::kN) + place.column);
    f32 values[Mma::kSide];
    TC_UNROLL
    for (int e = 0; e < Mma::kSide; ++e) values[e] = wave.acc[i][j].values[first + e * kAlong];
    if (row.remaining > 0 && column.remaining > 0)
      store_run(to + row.offset + column.offset, values);
  }
}

template <class Config>
TC_DEVICE void store_tile(const Product<Config>& product, const Multiplier<Config>& wave) {
  constexpr int kWhole = kChunk<typename Config::T>;
  const GemmArguments& args = product.args;
  const bool is_split = args.output.partials != nullptr;
  if constexpr (Config::kStoresRegisterTiles) {
    if (is_split || is_plain(args.output)) {
      f32* const to =
          is_split ? partial_sums(args.output, product.split) : static_cast<f32*>(args.output.data);
      if (args.output_vector == kWhole) return store_unstaged<Config, false>(product, wave, to);
      if (Config::kMayStorePlanes && args.pixel_vector == kWhole) {
        return store_unstaged<Config, true>(product, wave, to);
      }
    }
  }
  if constexpr (Config::kPointwise && !Config::kBackwardWeight) {
    if (!is_split) {
      return stage_bands<Config, true>(
          wave, [&](int pass) { store_pass<Config, true, Config::kVector>(product, pass); });
    }
  }
  const bool in_rows = args.output.strides[1] == 1;
  const bool in_chunks =
      args.output_vector == kWhole || (!Config::kBackwardWeight && !is_split && in_rows);
  stage_bands<Config, false>(wave, [&](int pass) {
    if (in_chunks) {
      store_pass<Config, false, kWhole>(product, pass);
    } else if (Config::kMayStorePlanes && !Config::kPointwise && !in_rows) {
      store_pass<Config, true, 1>(product, pass);
    } else {
      store_pass<Config, false, 1>(product, pass);
    }
  });
}

}  // namespace tileconv::implicit_gemm
