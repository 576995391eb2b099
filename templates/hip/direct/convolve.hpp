// Forward and backward-data by plain multiply-adds.
//
// A lane computes a patch, its register tile of one channel's outputs, in passes over the taps.
// Neighbouring lanes take what is adjacent in memory, and share their halos through the cache:
// there is no LDS and no barrier.
#pragma once

#include "direct/patch.hpp"

namespace tileconv::direct {

// The first tap that reaches an output of backward-data; past the filter if none does.
template <class Config>
TC_DEVICE int first_tap(const DirectAxis& axis, int output) {
  TC_NO_UNROLL
  for (int tap = 0; tap < axis.phases.value; ++tap) {
    if (tap_input<Config>(axis, output, tap).remainder == 0) return tap;
  }
  return axis.filter;
}

template <class Config>
using Patch = f32[Config::kRows][Config::kColumns];

// Adds one pass. Taps past the filter are skipped, since a zero weight times a NaN would be NaN.
template <class Config>
TC_DEVICE void add_pass(const DirectArguments& args, const Grid& taps, const Window<Config>& window,
                        Patch<Config>& acc) {
  f32 weights[Config::kTapRows][Config::kTapColumns];
  taps.load<typename Config::T>(args.dense.data, weights);
  TC_UNROLL
  for (int t = 0; t < Config::kTapRows * Config::kTapColumns; ++t) {
    const int y = t / Config::kTapColumns, x = t % Config::kTapColumns;
    if (!taps.has(y, x)) continue;
    TC_UNROLL
    for (int i = 0; i < Config::kRows * Config::kColumns; ++i) {
      const int r = i / Config::kColumns, c = i % Config::kColumns;
      acc[r][c] += weights[y][x] * window[r + y][c + x];
    }
  }
}

// Takes a patch through the late epilogue to memory, four accumulators at a time.
template <class Config>
TC_DEVICE void store_patch_late(const Output& output, const Grid& patch, int channel,
                                const Patch<Config>& acc) {
  constexpr int kAtOnce = 4, kSteps = Config::kRows * Config::kColumns / kAtOnce;
  TC_NO_UNROLL
  for (u32 step = 0; step < kSteps; ++step) {
    Scattered<typename Config::T, kAtOnce> runs;
    TC_UNROLL
    for (u32 i = 0; i < kAtOnce; ++i) {
      const int r = (step * kAtOnce + i) / Config::kColumns,
                c = (step * kAtOnce + i) % Config::kColumns;
      runs.runs[i] = {patch.corner + r * patch.row_pitch + i64(c) * patch.column_pitch, channel,
                      patch.has(r, c)};
    }
    store_late<Config>(output, runs, [&](f32(&values)[kAtOnce]) {
      with_constant<kSteps>(step, [&](int own) {
        TC_UNROLL
        for (int i = 0, index = own * kAtOnce; i < kAtOnce; ++i, ++index) {
          values[i] = acc[index / Config::kColumns][index % Config::kColumns];
        }
      });
    });
  }
}

template <class Config>
TC_DEVICE void convolve(const DirectArguments& arguments) {
  const DirectArguments& args = reread(arguments);
  using T = typename Config::T;
  const auto& axes = args.axes;
  int image = block_index<int, Config>() * Config::kThreads + thread_index(), channel = 0;
  Point output = {};
  if (Config::kChannelsLast) channel = take_digit(image, args.run);
  output.at[2] = take_patch<Config::kColumns>(image, axes[2]);
  if (Config::kChannelsLast) channel += take_digit(image, args.runs) * int(args.run.value);
  output.at[1] = take_patch<Config::kRows>(image, axes[1]);
  if (Config::kDims == 3) output.at[0] = take_patch<1>(image, axes[0]);
  if (!Config::kChannelsLast) channel = take_digit(image, args.runs);
  pdl_launch_dependents();
  if (image >= args.images) return;

  int group = channel;
  const int member = take_digit(group, args.own_width);
  Point phase = {};
  TC_UNROLL
  for (int a = 3 - Config::kDims; Config::kBackwardData && a < 3; ++a) {
    phase.at[a] = first_tap<Config>(axes[a], output.at[a]);
  }

  pdl_wait();
  Patch<Config> acc = {};
  TC_NO_UNROLL
  for (int pass = 0; pass < args.passes; ++pass) {
    int gathered_member = pass;
    Point tap = take_pass<Config>(gathered_member, axes);
    TC_UNROLL
    for (int a = 0; a < 3; ++a) tap.at[a] += phase.at[a];
    if (Config::kDims == 3 && tap.at[0] >= axes[0].filter) continue;

    const int gathered_channel = group * int(args.gathered_width.value) + gathered_member;
    Window<Config> window;
    load_window<Config>(args, image, gathered_channel, output, tap, window);
    Grid taps = Config::kBackwardData
                    ? tap_grid(axes, args.dense.strides, gathered_channel, member, tap)
                    : tap_grid(axes, args.dense.strides, channel, gathered_member, tap);
    if (Config::kBackwardData) taps.corner += args.last_tap;
    add_pass<Config>(args, taps, window, acc);
  }

  const Grid patch = patch_grid(axes, args.output.strides, image, channel, output);
  if (!is_plain(args.output)) {
    const auto for_each = [&](auto visit) {
      TC_UNROLL
      for (int i = 0; i < Config::kRows * Config::kColumns; ++i) {
        visit(acc[i / Config::kColumns][i % Config::kColumns]);
      }
    };
    const Affine affine = channel_affine<Config>(args.output, channel, true);
    for_each([&](f32& each) { each = affine(each); });
    if (!activate_early<Config, kClamps>(args.output, for_each)) {
      return store_patch_late<Config>(args.output, patch, channel, acc);
    }
  }
  T* const start = static_cast<T*>(args.output.data) + patch.corner;
  TC_UNROLL
  for (int i = 0; i < Config::kRows * Config::kColumns; ++i) {
    const int r = i / Config::kColumns, c = i % Config::kColumns;
    patch.write(start, r, c, round_run<T, 1>(&acc[r][c]).get(0));
  }
}

}  // namespace tileconv::direct
