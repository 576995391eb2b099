// Takes the block's sums to memory, one band of up to 16 rows from each wave at a time.
//
// The sums pass through LDS, which regroups them along the output's contiguous axis and adds up the
// waves that shared k.
#pragma once

#include "common/epilogue.hpp"
#include "common/staging.hpp"
#include "implicit_gemm/multiplier.hpp"

namespace tileconv::implicit_gemm {

// The first rows of an instruction's result. Its other sums repeat their pattern further down.
template <class Mma, int kRows>
struct FirstRows : Mma {
  static constexpr int kM = kRows, kD = Mma::kD * kRows / Mma::kM;
};
template <class Config, class Mma = typename Config::Mma>
using Band = Choose<Config::kBandRows == Mma::kM, Mma, FirstRows<Mma, Config::kBandRows>>;

// The same sums with rows and columns exchanged.
template <class Mma>
struct Mirrored : Mma {
  static constexpr int kSumRun = 1;

  static TC_DEVICE constexpr Place d(int lane, int e) {
    return {Mma::d(lane, e).column, Mma::d(lane, e).row};
  }
};

// Stores kCount adjacent sums of the block's tile, from (m, n) on: along n, or with kMirrored
// along m.
template <class Config, bool kMirrored, int kCount>
TC_DEVICE void store_sums(const Product<Config>& product, int m, int n, f32 (&values)[kCount]) {
  using T = typename Config::T;
  const Output& output = product.args.output;
  const i64 first_channel = product.group * product.args.own_channels;
  i64 offset;
  if constexpr (Config::kBackwardWeight) {
    const auto column = product.filter_tap(product.first_n + n, output.strides);
    if (product.first_m + m >= product.args.own_channels || column.at[2] < 0) return;
    offset = (first_channel + product.first_m + m) * output.strides[0] + column.offset;
  } else {
    const auto row = product.own_pixel(product.first_m + m, output.strides);
    if (product.first_n + n >= product.args.own_channels || row.at[2] < 0) return;
    offset = row.offset + (first_channel + product.first_n + n) * output.strides[1];
  }

  const i64 channel = first_channel + product.first_n + n;
  if constexpr (kMirrored) {
    store_pixels<T>(output, offset, channel, values);
  } else if (output.partials != nullptr) {
    Pack<f32, kCount> sums;
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) sums.put(i, values[i]);
    *reinterpret_cast<decltype(sums)*>(partial_sums(output, product.part) + offset) = sums;
  } else if constexpr (kCount == 1) {
    store_element<T>(output, offset, channel, values[0]);
  } else {
    const int count =
        Config::kBackwardWeight ? kCount : product.args.own_channels - product.first_n - n;
    store_channels<T>(output, offset, channel, values, count, product.args.output_vector);
  }
}

template <class Config, bool kMirrored>
using BandStaging = Staging<kMirrored ? Config::kMirroredPitch : Config::kStagingPitch>;

// Stores the staged rows of one pass, kCount sums to a lane.
template <class Config, bool kMirrored, int kCount>
TC_DEVICE void store_pass(const Product<Config>& product, int pass) {
  using Mma = Band<Config>;
  constexpr u32 kRows = Config::kWavesM * Mma::kM;
  constexpr u32 kHigh = kMirrored ? kCount : 1, kWide = kCount / kHigh;
  constexpr u32 kDown = kRows / kHigh, kAcross = Config::kTileN / kWide;
  const bool along_rows =
      kMirrored || (kCount == 1 && !Config::kBackwardWeight && product.args.output.strides[1] != 1);
  TC_NO_UNROLL
  for (u32 item = thread_index(); item < kDown * kAcross; item += Config::kThreads) {
    const u32 row = (along_rows ? item % kDown : item / kAcross) * kHigh;
    const u32 column = (along_rows ? item / kDown : item % kAcross) * kWide;
    const auto read = [&](u32 staged_row, f32(&values)[kCount]) {
      const BandStaging<Config, kMirrored> staging{0};
      kMirrored ? staging.read(column, staged_row, values)
                : staging.read(staged_row, column, values);
    };
    f32 values[kCount], others[kCount];
    read(row, values);
    TC_UNROLL
    for (int wave = 1; wave < Config::kWavesK; ++wave) {
      read(wave * kRows + row, others);
      TC_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] += others[i];
    }
    const int m = Multiplier<Config>::tile_row(row / Mma::kM, pass * Mma::kM + row % Mma::kM);
    store_sums<Config, kMirrored>(product, m, column, values);
  }
}

// Stages one band of each wave after another, and calls `store(pass)` on them.
template <class Config, bool kMirrored, class Store>
TC_DEVICE void stage_bands(const Multiplier<Config>& wave, Store store) {
  using Mma = Choose<kMirrored, Mirrored<Band<Config>>, Band<Config>>;
  constexpr int kBands = Config::Mma::kM / Mma::kM;
  const BandStaging<Config, kMirrored> staging{0};
  const int row = (wave.wave_k * Config::kWavesM + wave.wave_m) * Mma::kM;
  TC_NO_UNROLL
  for (int pass = 0; pass < wave.kRows * kBands; ++pass) {
    barrier();
    TC_UNROLL
    for (int i = 0; i < wave.kRows * kBands; ++i) {
      if (i != pass) continue;  // registers take constant indices only
      TC_UNROLL
      for (int j = 0; j < wave.kColumns; ++j) {
        const auto* bands = reinterpret_cast<const Sums<Mma>*>(&wave.sums[i / kBands][j]);
        const int column = wave.tile_column(j * Mma::kN);
        staging.write(kMirrored ? column : row, kMirrored ? row : column, bands[i % kBands]);
      }
    }
    barrier();
    store(pass);
  }
}

template <class Config>
TC_DEVICE void store_tile(const Product<Config>& product, const Multiplier<Config>& wave) {
  constexpr int kWhole = kChunk<typename Config::T>;
  const Output& output = product.args.output;
  if constexpr (Config::kPointwise && !Config::kBackwardWeight) {
    if (output.partials == nullptr) {
      return stage_bands<Config, true>(
          wave, [&](int pass) { store_pass<Config, true, Config::kVector>(product, pass); });
    }
  }
  const bool in_chunks =
      product.args.output_vector == kWhole ||
      (!Config::kBackwardWeight && output.partials == nullptr && output.strides[1] == 1);
  stage_bands<Config, false>(wave, [&](int pass) {
    in_chunks ? store_pass<Config, false, kWhole>(product, pass)
              : store_pass<Config, false, 1>(product, pass);
  });
}

}  // namespace tileconv::implicit_gemm
