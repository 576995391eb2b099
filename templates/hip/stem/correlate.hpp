// The weight gradient: D(channel, n) = wide(channel, pixel) patches(n, pixel).
//
// Waves split n, the (tap, channel) pairs of the thin side. A block sums over all its boxes and
// writes one part for the fold.
//
// Two barriers a box: before LDS is written, and before it is read.
#pragma once

#include "common/fold_weights.hpp"
#include "stem/patches.hpp"

namespace tileconv::stem {

template <class Config>
TC_DEVICE void correlate(const StemArguments& args) {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  constexpr int kRows = Config::kTileM / Mma::kM,
                kColumns = Config::kTileN / Config::kWavesN / Mma::kN;
  int part = block_x(), slice_m = take_digit(part, args.slices);
  const int first_n = take_digit(slice_m, args.slices_n) * Config::kTileN +
                      wave_index() % Config::kWavesN * kColumns * Mma::kN;
  const int first_m = slice_m * Config::kTileM, wave_k = wave_index() / Config::kWavesN;
  int taps[kColumns];
  TC_UNROLL
  for (int j = 0; j < kColumns; ++j) {
    const TapChannel column(args, first_n + j * Mma::kN + Mma::b(lane_index(), 0).row);
    taps[j] = column.window_offset<T>(args);
  }
  admit_next_launch();
  await_earlier_launches();

  Strip<Config> strip = {};
  strip.fetch(args, Box(args, part), thread_index());
  Sums<Mma> sums[kRows][kColumns] = {};
  TC_NO_UNROLL
  for (int number = part; number < args.boxes; number += args.blocks) {
    const Box box(args, number);
    barrier();
    load_rows<Config, Config::kTileM>(
        args.matrix, Config::kTileK, args.partner, first_m, args.wide,
        [&](int row) { return box.pixel(row, args.partner.strides); });
    strip.load_window(args, number);
    TC_NO_UNROLL
    for (int pixel = thread_index(); pixel < Config::kTileK; pixel += Config::kThreads) {
      lds_at<int>(args.table + pixel * sizeof(int)) =
          box.has_pixel(pixel) ? pixel_offset(args, pixel) : kAbsent;
    }
    await_rows<Config>();

    TC_NO_UNROLL
    for (int first = wave_k * Mma::kK; first < args.length; first += Config::kWavesK * Mma::kK) {
      const PatchReader<Config> reader(args, args.table + first * sizeof(int));
      FragmentA<Mma, T> wide[kRows];
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        wide[i] = load_a<Mma, T, true>([&](u32 m, u32 k) {
          return args.matrix + (first + k) * Config::kRowPitch + (i * Mma::kM + m) * sizeof(T);
        });
      }
      TC_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        const auto patches = reader.read(taps[j]);
        TC_UNROLL
        for (int i = 0; i < kRows; ++i) multiply(Mma{}, sums[i][j], wide[i], patches);
      }
    }
  }

  // The waves that shared the pixels hand their sums down to the first, one after another.
  const auto for_each_sum = [&](auto visit) {
    TC_UNROLL
    for (int index = 0; index < kRows * kColumns * Mma::kD; ++index) {
      const int place =
          index * Config::kWavesN * kWaveSize + thread_index() % (Config::kWavesN * kWaveSize);
      visit(sums[index / Mma::kD / kColumns][index / Mma::kD % kColumns].values[index % Mma::kD],
            lds_at<f32>(place * sizeof(f32)));
    }
  };
  TC_NO_UNROLL
  for (int giver = 1; giver < Config::kWavesK; ++giver) {
    barrier();
    if (wave_k == giver) for_each_sum([](f32& own, f32& shared) { shared = own; });
    barrier();
    if (wave_k == 0) for_each_sum([](f32& own, f32& shared) { own += shared; });
  }
  if (wave_k != 0) return;

  f32* const to = partial_sums(args.output, part);
  TC_UNROLL
  for (int n = 0; n < kColumns * Mma::kSumRun; ++n) {
    const int j = n / Mma::kSumRun, first_e = n % Mma::kSumRun;
    const TapChannel column(args, first_n + j * Mma::kN + Mma::d(lane_index(), first_e).column);
    const int offset = column.weight_offset(args, args.output.strides);
    TC_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TC_UNROLL
      for (int e = first_e; e < Mma::kD; e += Mma::kSumRun) {
        const int channel = first_m + i * Mma::kM + Mma::d(lane_index(), e).row;
        if (!column.exists || channel >= args.wide) continue;
        to[offset + channel * int(args.output.strides[0])] = sums[i][j].values[e];
      }
    }
  }
}

}  // namespace tileconv::stem
