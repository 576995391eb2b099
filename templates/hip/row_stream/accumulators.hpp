// The accumulators of a wave: a ring with one entry for each filter row. Every input row adds to
// all entries and completes the oldest. An entry's age is the rows since it was begun.
#pragma once

#include "common/containment.hpp"
#include "common/epilogue.hpp"
#include "row_stream/taps.hpp"

namespace tileconv::row_stream {

template <class Config>
struct AccumulatorRing {
  using Mma = typename Config::Mma;
  static constexpr int kRing = Config::kRing;
  static constexpr int kPlanes = Config::kOutputStepH * Config::kOutputStepW;
  static constexpr int kRows = Wave<Config>::kPositions / Mma::kM,
                       kColumns = Wave<Config>::kColumns;

  struct Entry {
    Accumulator<Mma> acc[kPlanes][kRows][kColumns];
  };

  Entry entries[kRing] = {};
  // The early epilogue of each of the lane's channels.
  Affine affine[kColumns * Mma::kAccRun];

  // Ageing costs nothing: it only gives the first multiplies another destination.
  TC_DEVICE void age() { push_front(entries, {}); }

  TC_DEVICE void take_affine(const RowStreamArguments& args, const Wave<Config>& wave) {
    Scattered<typename Config::T, kColumns * Mma::kAccRun> channels;
    TC_UNROLL
    for (int index = 0; index < channels.kCount; ++index) {
      const int j = index / Mma::kAccRun, e = index % Mma::kAccRun;
      const OutputChannel<Config> own(args,
                                      wave.channel + j * Mma::kN + Mma::d(lane_index(), e).column);
      channels.runs[index] = {0, own.channel, own.inputs > 0};
    }
    load_affine<Config>(args.output, channels, affine);
  }

  TC_DEVICE void apply_affine() {
    for_each_oldest([&](int, int j, Accumulator<Mma>& acc) {
      TC_UNROLL
      for (int e = 0; e < Mma::kD; ++e) {
        acc.values[e] = affine[j * Mma::kAccRun + e % Mma::kAccRun](acc.values[e]);
      }
    });
  }

  // Calls `visit` with each value of the oldest entry.
  template <class Visit>
  TC_DEVICE void for_each_result(Visit visit) {
    for_each_oldest([&](int, int, Accumulator<Mma>& acc) {
      TC_UNROLL
      for (f32& value : acc.values) visit(value);
    });
  }

  template <class Stage>
  TC_DEVICE void stage_oldest(const Wave<Config>& wave, const Stage& staging) {
    for_each_oldest([&](int pixel, int j, const Accumulator<Mma>& acc) {
      staging.write(pixel + wave.position, wave.channel + j * Mma::kN, acc);
    });
  }

  // Calls `visit(first pixel, column, acc)`.
  template <class Visit>
  TC_DEVICE void for_each_oldest(Visit visit) {
    TC_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        TC_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          visit(plane * Config::kPositions + i * Mma::kM, j, entries[kRing - 1].acc[plane][i][j]);
        }
      }
    }
  }
};

}  // namespace tileconv::row_stream
