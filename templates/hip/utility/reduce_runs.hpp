// The split-K reduction of an output that is large enough to fill the GPU without reduction lanes.
// Each thread adds up a run of adjacent channels, split after split.
#pragma once

#include "utility/reduce.hpp"

namespace tileconv {

template <class Config>
TC_DEVICE void reduce_runs(const ReduceRunsArguments& args) {
  using T = typename Config::T;
  using Run = Pack<f32, Config::kReduceRun>;
  constexpr int kInFlight = 8;
  const Output& output = args.output;
  const int first = (block_x() * Config::kThreads + thread_index()) * Config::kReduceRun;
  int rest = first;
  const int channel = take_digit(rest, args.shape[0]);
  i64 offset = channel;
  TC_UNROLL
  for (int a = 2; a >= 0; --a)
    offset += take_digit(rest, args.shape[1 + a]) * output.strides[2 + a];
  pdl_launch_dependents();
  pdl_wait();
  const bool exists = first < output.elements;

  f32 acc[Config::kReduceRun] = {};
  const f32* next = partial_sums(output, 0) + first;
  TC_NO_UNROLL
  for (int left = args.splits; exists && left > 0; left -= kInFlight) {
    Run runs[kInFlight] = {};
    TC_UNROLL
    for (int split = 0; split < kInFlight; ++split, next += output.elements) {
      if (split < left) runs[split] = *reinterpret_cast<const Run*>(next);
    }
    TC_UNROLL
    for (int i = 0; i < kInFlight * Config::kReduceRun; ++i) {
      acc[i % Config::kReduceRun] += runs[i / Config::kReduceRun].get(i % Config::kReduceRun);
    }
  }
  discard_splits<Config::kReduceRun>(output, first, 0, 1, args.splits);
  if (!exists) return;
  offset += rest * output.strides[0];
  if (args.widens) {
    TC_UNROLL
    for (int i = 0; i < Config::kReduceRun; ++i) store_widened(output, offset + i, acc[i]);
    return;
  }
  const Runs<T, Along::kChannels, Config::kReduceRun> run{{{offset, channel, Config::kReduceRun}}};
  store_results<Config>(output, run, acc);
}

}  // namespace tileconv
