// Backward-weight by plain multiply-adds.
//
// A job is the gradient of one pass's taps, for one pair of channels. Its kReductionLanes lanes
// divide the patches of dy in one split, and add their accumulators in LDS after the only barrier.
// Neighbouring lanes take what is adjacent in memory: jobs when channels are last, else patches.
#pragma once

#include "common/epilogue.hpp"
#include "common/index.hpp"
#include "direct/patch.hpp"

namespace tileconv::direct {

// Adds one patch. Pixels past dy are skipped, since a zero there times a NaN of x would be NaN.
template <class Config>
TC_DEVICE void add_patch(const DirectArguments& args, const Grid& patch,
                         const Window<Config>& window,
                         f32 (&acc)[Config::kTapRows * Config::kTapColumns]) {
  f32 gradients[Config::kRows][Config::kColumns];
  patch.load<typename Config::T>(args.dense.data, gradients);
  TC_UNROLL
  for (int i = 0; i < Config::kRows * Config::kColumns; ++i) {
    const int r = i / Config::kColumns, c = i % Config::kColumns;
    if (!patch.has(r, c)) continue;
    TC_UNROLL
    for (int t = 0; t < Config::kTapRows * Config::kTapColumns; ++t) {
      acc[t] += gradients[r][c] * window[r + t / Config::kTapColumns][c + t % Config::kTapColumns];
    }
  }
}

template <class Config>
TC_DEVICE void wgrad(const DirectArguments& arguments) {
  const DirectArguments& args = reread(arguments);
  constexpr int kTaps = Config::kTapRows * Config::kTapColumns;
  constexpr int kLanes = Config::kReductionLanes, kJobs = Config::kThreads / kLanes;
  const auto& axes = args.axes;
  const int slot = Config::kChannelsLast ? thread_index() % kJobs : thread_index() / kLanes;
  const int lane = Config::kChannelsLast ? thread_index() / kJobs : thread_index() % kLanes;
  int split = block_index<int, Config>();
  int job = take_digit(split, args.job_blocks) * kJobs + slot;
  const bool exists = job < args.jobs && split < args.splits;

  int channel = Config::kChannelsLast ? take_digit(job, args.run) : 0;
  const Point tap = take_pass<Config>(job, axes);
  const int gathered_member = take_digit(job, args.gathered_width);
  channel += job * int(args.run.value);
  const int gathered_channel =
      quotient(channel, args.own_width) * int(args.gathered_width.value) + gathered_member;

  pdl_launch_dependents();
  pdl_wait();
  f32 acc[kTaps] = {};
  TC_NO_UNROLL
  for (int number = split * kLanes + lane; exists && number < args.patches;
       number += args.splits * kLanes) {
    int image = number;
    Point output = {};
    output.at[2] = take_patch<Config::kColumns>(image, axes[2]);
    output.at[1] = take_patch<Config::kRows>(image, axes[1]);
    if (Config::kDims == 3) output.at[0] = take_patch<1>(image, axes[0]);
    Window<Config> window;
    load_window<Config>(args, image, gathered_channel, output, tap, window);
    const Grid patch = patch_grid(axes, args.dense.strides, image, channel, output);
    add_patch<Config>(args, patch, window, acc);
  }

  const auto shared = [&](int other, int t) -> f32& {
    const int thread = Config::kChannelsLast ? other * kJobs + slot : slot * kLanes + other;
    return lds_at<f32>((thread * Config::kAccPitch + t) * sizeof(f32));
  };
  TC_UNROLL
  for (int t = 0; t < kTaps; ++t) shared(lane, t) = acc[t];
  barrier();

  if (!exists || tap.at[0] >= axes[0].filter) return;
  const Grid taps = tap_grid(axes, args.output.strides, channel, gathered_member, tap);
  TC_NO_UNROLL
  for (int t = lane; t < kTaps; t += kLanes) {
    const int y = t / Config::kTapColumns, x = t % Config::kTapColumns;
    if (!taps.has(y, x)) continue;
    f32 total = 0;
    TC_UNROLL
    for (int other = 0; other < kLanes; ++other) total += shared(other, t);
    const i64 offset = taps.corner + y * taps.row_pitch + x * taps.column_pitch;
    if (args.output.partials != nullptr) {
      partial_sums(args.output, split)[offset] = total;
    } else {
      store_element<Config>(args.output, offset, channel, total);
    }
  }
}

}  // namespace tileconv::direct
