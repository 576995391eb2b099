// From many channels to few: D(pixel, n) = window(pixel, k) weights(n, k), with k = (tap, channel).
//
// In strided backward-data n is a (stride phase, channel) pair, so all phases share one pass over
// dy. A phase that lacks a tap has zero weights there, so a box that shows a NaN is multiplied
// again, as common/containment.hpp describes.
//
// A block takes boxes of kTileM pixels, which its waves divide. The weights stay in LDS, and the
// window holds kTileK channels at a time. A barrier comes before and after each write of the
// window's space, which the accumulators also pass through.
#pragma once

#include "common/containment.hpp"
#include "stem/box.hpp"

namespace tileconv::stem {

// A column of D: one stride phase of one thin channel.
using PhaseChannel = ThinIndex<&StemAxis::phases>;

// Brings the weights to LDS: for each step of kTileK channels and each tap, kTileN rows.
template <class Config>
TC_DEVICE void load_phase_weights(const StemArguments& args, int first_n) {
  using T = typename Config::T;
  constexpr u32 kAcross = Config::kTileK / kChunk<T>;
  const auto& strides = args.dense.strides;
  TC_NO_UNROLL
  for (u32 item = thread_index(); item < args.length * Config::kTileN * kAcross;
       item += Config::kThreads) {
    const u32 row = item / kAcross;
    const PhaseChannel column(args, first_n + row % Config::kTileN);
    int step = row / Config::kTileN;
    const Digits tap(step, args, &StemAxis::taps);
    const int channel = step * Config::kTileK + item % kAcross * kChunk<T>;
    bool exists = column.exists && channel < args.wide;
    i64 offset = column.channel * strides[0] + channel * strides[1];
    TC_UNROLL
    for (int a = 0; a < 3; ++a) {
      const int own = filter_tap(args.axes[a], tap.at[a]) + column.place.at[a];
      exists &= within(own, args.axes[a].filter);
      offset += own * strides[2 + a];
    }
    Chunk<T> chunk = {};
    TC_UNROLL
    for (int i = 0; i < kChunk<T>; ++i) {
      read_if<1>(exists, chunk, i,
                 static_cast<const T*>(args.dense.data) + offset + i * strides[1]);
    }
    if (Config::kBackwardData && exists) chunk = map_words(chunk, mark_zeros<T>);
    lds_at<Chunk<T>>(args.matrix + row * Config::kRowPitch + item % kAcross * kChunkBytes) = chunk;
    if (step == 0 && item % (Config::kTileN * kAcross) == 0) {
      lds_at<int>(args.table + row / Config::kTileN * sizeof(int)) =
          tap_position(args, tap) * Config::kRowPitch;
    }
  }
}

template <class Config>
TC_DEVICE f32& staged_accumulator(int pixel, int n) {
  return lds_at<f32>((n * Config::kStagingPitch + pixel) * sizeof(f32));
}

// Stores a box's staged accumulators. Each thread takes all phases and channels of a pixel.
template <class Config>
TC_DEVICE void store_phases(const StemArguments& args, const Box& box, int first_n) {
  const auto& strides = args.output.strides;
  TC_NO_UNROLL
  for (int pixel = thread_index(); pixel < Config::kTileM; pixel += Config::kThreads) {
    int beyond = pixel, room[3];
    const Digits own(beyond, args, &StemAxis::extent);
    i64 base = box.image * strides[0];
    TC_UNROLL
    for (int a = 0; a < 3; ++a) {
      const int first = (box.first[a] + own.at[a]) * int(args.axes[a].phases.value);
      room[a] = beyond == 0 ? args.axes[a].own_extent - first : 0;
      base += first * strides[2 + a];
    }
    TC_NO_UNROLL
    for (int n = 0; n < args.columns - first_n && n < Config::kTileN; ++n) {
      const auto column = lds_at<Pack<u32, 4>>(args.sites + 2 * n * kChunkBytes);
      const auto phase = [&](int a) { return int(column.words[a]); };
      if (phase(0) >= room[0] || phase(1) >= room[1] || phase(2) >= room[2]) continue;
      const i64 offset = base + lds_at<i64>(args.sites + (2 * n + 1) * kChunkBytes);
      const f32 acc[1] = {staged_accumulator<Config>(pixel, n)};
      if (is_plain(args.output)) {
        store_run(static_cast<typename Config::T*>(args.output.data) + offset, acc);
      } else {
        store_element<Config>(afresh(args).output, offset, column.words[3], acc[0]);
      }
    }
  }
}

// Notes in LDS each column's phases and channel, and its offset from the pixel's first output.
template <class Config>
TC_DEVICE void locate_columns(const StemArguments& args, int first_n) {
  const int n = thread_index();
  if (n >= Config::kTileN) return;
  const PhaseChannel column(args, first_n + n);
  const auto& phase = column.place.at;
  i64 offset = column.channel * args.output.strides[1];
  TC_UNROLL
  for (int a = 0; a < 3; ++a) offset += phase[a] * args.output.strides[2 + a];
  lds_at<Pack<u32, 4>>(args.sites + 2 * n * kChunkBytes) = {u32(phase[0]), u32(phase[1]),
                                                            u32(phase[2]), u32(column.channel)};
  lds_at<i64>(args.sites + (2 * n + 1) * kChunkBytes) = offset;
}

template <class Config>
struct Narrower {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  static constexpr int kRows = Config::kTileM / Config::kWavesM / Mma::kM;
  static constexpr int kColumns = Config::kTileN / Mma::kN;

  const StemArguments& args;
  const Box& box;
  const int first_pixel = wave_index() * kRows * Mma::kM;
  Accumulator<Mma> acc[kRows * kColumns] = {};

  template <class Factors>
  TC_DEVICE void multiply_box(Factors factors) {
    int weights = args.matrix;
    TC_NO_UNROLL
    for (int channel = 0; channel < args.wide; channel += Config::kTileK) {
      barrier();
      load_rows<Config, Config::kTileK>(0, args.positions, args.gathered, channel, args.wide,
                                        [&](int row) { return box.position(row); });
      wait_rows<Config>();
      TC_NO_UNROLL
      for (int tap = 0; tap < args.taps; ++tap, weights += Config::kTileN * Config::kRowPitch) {
        multiply_tap(factors, weights, lds_at<int>(args.table + tap * sizeof(int)));
      }
    }
  }

  template <class Factors>
  TC_DEVICE void multiply_tap(Factors factors, int weights, int shift) {
    TC_UNROLL
    for (int first = 0; first < Config::kTileK; first += Mma::kK) {
      FragmentB<Mma, T> right[kColumns];
      load_b<Mma, T, false, kColumns>(right, [&](u32 n, u32 k) {
        return weights + n * Config::kRowPitch + (first + k) * sizeof(T);
      });
      TC_UNROLL
      for (auto& fragment : right) fragment = factors.of_weights(fragment);
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const auto left = factors.of_inputs(load_a<Mma, T, false>([&](u32 m, u32 k) {
          const int position = pixel_position(args, first_pixel + i * Mma::kM + m);
          return position * Config::kRowPitch + shift + (first + k) * sizeof(T);
        }));
        TC_UNROLL
        for (int j = 0; j < kColumns; ++j) multiply(Mma{}, acc[i * kColumns + j], left, right[j]);
      }
    }
  }

  TC_DEVICE void stage() const {
    TC_UNROLL
    for (int index = 0; index < kRows * kColumns * Mma::kD; ++index) {
      const int i = index / Mma::kD / kColumns, j = index / Mma::kD % kColumns, e = index % Mma::kD;
      const Place place = Mma::d(lane_index(), e);
      staged_accumulator<Config>(first_pixel + i * Mma::kM + place.row,
                                 j * Mma::kN + place.column) = acc[i * kColumns + j].values[e];
    }
  }
};

template <class Config>
TC_DEVICE void narrow(const StemArguments& args) {
  int first_box = block_x();
  const int first_n = take_digit(first_box, args.slices) * Config::kTileN;
  locate_columns<Config>(args, first_n);
  pdl_launch_dependents();
  pdl_wait();
  load_phase_weights<Config>(args, first_n);

  TC_NO_UNROLL
  for (int number = first_box; number < args.boxes; number += args.blocks) {
    const Box box(args, number);
    Narrower<Config> wave{args, box};
    wave.multiply_box(PlainFactors{});
    if (!Config::kBackwardData || !args.has_structural_zeros) {
      barrier();
    } else if (barrier_any<Config::kThreads>(has_nan(wave.acc), args.votes)) {
      multiply_contained(wave.acc, [&](auto factors) { wave.multiply_box(factors); });
      barrier();
    }
    wave.stage();
    barrier();
    store_phases<Config>(args, box, first_n);
  }
}

}  // namespace tileconv::stem
