// Forward and backward-data for narrow groups: each input row is read once.
//
// A block walks down a strip of the mosaic. A wave keeps its block-diagonal weights in registers,
// and a ring of accumulators with one entry for each filter row. Every input row adds to all
// entries and completes the oldest, which goes through LDS into 16-byte stores. Rows that showed a
// NaN are streamed again at the end, with the slower multiplies of common/containment.hpp.
//
// One barrier a row, in Ring. Staging alternates between two buffers, so a row of accumulators is
// written before that barrier and read after it.
#pragma once

#include "row_stream/convolver.hpp"
#include "row_stream/drain.hpp"
#include "row_stream/scalar.hpp"
#include "row_stream/sums.hpp"

namespace tileconv::row_stream {

// A wave's weights and accumulators for one slice of channels.
template <class Config>
using WaveSlice = Choose<Config::kScalar, ScalarConvolver<Config>, Convolver<Config>>;

// One walk of a block over `rows` rows of outputs, from row `first` of the mosaic on.
template <class Config>
struct Stream {
  using Rounded = typename Drain<Config>::Rounded;
  using Exact = typename Drain<Config>::Exact;

  const RowStreamArguments& args;
  WaveSlice<Config> (&slices)[Config::kWaveSlices];
  const int first, rows, input_rows = rows + Config::kRing - 1;
  Feed<Config, InputShare<Config>, 0> feed{args.mosaic, args.inputs, first, input_rows};
  Drain<Config> drain{args, first};

  template <class Act>
  TC_DEVICE void each_slice(Act act) {
    TC_UNROLL
    for (int i = 0; i < Config::kWaveSlices; ++i) act(slices[i], Wave<Config>(i));
  }

  // Streams the rows through two alternating staging buffers. Each step stores the row that the one
  // before it has staged, so the last row is left in the buffer whose offset is returned.
  template <class Add, class Stage, class Store>
  TC_DEVICE int run_but_last(Ring<Config> ring, Add add, Stage stage, Store store) {
    int staging = Config::kStagingOffset, staged = staging + Config::kStagingBytes;
    TC_NO_UNROLL
    for (int step = 0; step < input_rows; ++step) {
      pdl_launch_near_end(input_rows - step);
      ring.wait_row();
      ring.take_row(
          [&](int buffer) {
            each_slice([&](auto& slice, auto wave) { add(slice, wave, buffer); });
            store(staged, step - Config::kRing);
            each_slice([&](auto& slice, auto wave) { stage(slice.ring, wave, staging); });
          },
          feed);
      swap(staging, staged);
    }
    ring.close();
    return staged;
  }

  // Streams the rows, and stores them as they are after `finish(a slice's accumulators)`.
  // `watch(staging buffer, row)` sees each row before it is stored.
  template <class Finish, class Watch>
  TC_DEVICE void run_early(Ring<Config> ring, Finish finish, Watch watch) {
    const auto add = [](auto& slice, auto wave, int buffer) { slice.add_row(wave, buffer); };
    const auto stage = [&](auto& acc, auto wave, int to) {
      finish(acc);
      acc.stage_oldest(wave, Rounded{to});
    };
    const auto store = [&](int from, int row) {
      watch(from, row);
      drain.store(Rounded{from}, row);
    };
    const int staged = run_but_last(ring, add, stage, store);
    barrier();
    store(staged, rows - 1);
  }

  template <class Finish>
  TC_DEVICE void run_early(Ring<Config> ring, Finish finish) {
    run_early(ring, finish, [](int, int) {});
  }

  template <Activation kLast>
  TC_DEVICE void finish_early(AccumulatorRing<Config>& acc) const {
    acc.apply_affine();
    activate<typename Config::T, kLast>(Activation(args.output.activation),
                                        args.output.negative_slope,
                                        [&](auto visit) { acc.for_each_result(visit); });
  }

  // Streams the rows through an epilogue that ends early, and sums the results.
  TC_DEVICE void run_with_sums(Ring<Config> ring) {
    StripSums<Config> sums(reread(args));
    each_slice([&](auto& slice, auto wave) { slice.ring.take_affine(reread(args), wave); });
    const auto finish = [&](auto& acc) {
      if (!is_plain(args.output)) finish_early<kAllActivations>(acc);
    };
    run_early(ring, finish, [&](int from, int row) {
      if (row < 0 || !drain.cursor.reaches(args.outputs, 0)) return;
      sums.add_row(from);
      const bool is_last = row == rows - 1 || !drain.cursor.reaches(args.outputs, 1);
      if (args.sums_images && is_last) sums.store_images(afresh(args), first + row);
    });
    if (!args.sums_images) sums.store_channels(afresh(args));
  }

  // Streams the rows through the late epilogue. A step stores before it multiplies, while the ring
  // has an entry less in registers. One more step stores the last row, to save a copy of that code.
  TC_DEVICE void run_late(Ring<Config> ring) {
    int staging = Config::kStagingOffset, staged = staging + Config::kStagingBytes;
    TC_NO_UNROLL
    for (int step = 0;; ++step, swap(staging, staged)) {
      pdl_launch_near_end(input_rows - step);
      ring.wait_row();
      ring.take_row(
          [&](int buffer) {
            if (reads_tensors(args.output)) drain.prefetch(step - Config::kRing, rows);
            drain.store(Exact{staged}, step - Config::kRing);
            if (step >= input_rows) return;
            each_slice([&](auto& slice, auto wave) {
              slice.add_row(wave, buffer);
              slice.ring.apply_affine();
              slice.ring.stage_oldest(wave, Exact{staging});
            });
          },
          feed);
      if (step >= input_rows) break;
    }
    ring.close();
  }

  // Chooses the loop for the epilogue. Each has its own, so that its addresses stay in registers.
  TC_DEVICE void run(Ring<Config> ring) {
    constexpr int kResults =
        Config::kWaveSlices * sizeof(typename AccumulatorRing<Config>::Entry) / sizeof(f32);
    constexpr Activation kLast = kEarlyUpTo < Config, kResults <= 8    ? kAllActivations
                                                      : kResults <= 32 ? kCommonActivations
                                                                       : kClamps > ;
    // Plain multiply-adds make a loop too long to have three times.
    constexpr bool kHasPlainLoop = !Config::kScalar;
    const Output& output = args.output;
    if constexpr (Config::kSummedRun > 0) {
      if (args.moments != nullptr && output.beta == 0) return run_with_sums(ring);
    }
    if (kHasPlainLoop && is_plain(output)) return run_early(ring, [](auto&) {});
    each_slice([&](auto& slice, auto wave) { slice.ring.take_affine(reread(args), wave); });
    // In backward-data, only a transposed convolution or an alpha would have a use for that loop.
    constexpr bool kHasEarlyLoop = Config::kScalar || !Config::kBackwardData;
    if (!kHasEarlyLoop || !ends_early<kLast>(output)) return run_late(ring);
    run_early(ring, [&](auto& acc) {
      if (kHasPlainLoop || !is_plain(output)) finish_early<kLast>(acc);
    });
  }
};

// Streams the rows in which any thread saw a NaN again, containing it, and stores those anew.
template <class Config>
TC_DEVICE void redo(const RowStreamArguments& args,
                    WaveSlice<Config> (&slices)[Config::kWaveSlices], Suspects suspects) {
  using Exact = typename Drain<Config>::Exact;
  constexpr int kPasses = OutputShare<Config>::kPasses;
  const Strip<Config> strip(args.mosaic);
  barrier();
  const auto maximum = [&](int row) {
    return block_maximum<Config::kThreads>(row, strip.rows - 1);
  };
  const int first = strip.rows - 1 - maximum(strip.rows - 1 - suspects.first / kPasses);
  const int last = maximum(suspects.last / kPasses);
  // One more step, which multiplies nothing, saves a second copy of the epilogue's code.
  Stream<Config> stream{args, slices, strip.first + first, last + 2 - first};
  const Ring<Config> ring(stream.feed);
  stream.each_slice([&](auto& slice, auto wave) {
    slice.ring = {};
    slice.mark_weights(args, wave);
  });
  bool is_last_step = false;
  stream.run_but_last(
      ring,
      [&](auto& slice, auto wave, int buffer) {
        if (!is_last_step) slice.add_suspect_row(wave, buffer);
      },
      [](auto& acc, auto wave, int to) { acc.stage_oldest(wave, Exact{to}); },
      [&](int from, int row) {
        is_last_step = row + 1 == last - first;
        if (row < 0) return;
        // Locating the chunks anew for each row leaves their registers to the multiplies.
        Drain<Config>(afresh(args), stream.first + row + Config::kRing)
            .store_wanted(Exact{from}, row, [&](const auto&, int item) {
              item += first * kPasses;
              return suspects.first <= item && item <= suspects.last;
            });
      });
}

template <class Config>
TC_DEVICE void convolve(const RowStreamArguments& arguments) {
  const RowStreamArguments& args = Config::kDims == 3 ? reread(arguments) : arguments;
  const Strip<Config> strip(args.mosaic);
  if (strip.rows <= 0) return;
  WaveSlice<Config> slices[Config::kWaveSlices];
  Stream<Config> stream{args, slices, strip.first, strip.rows};
  Drain<Config>& drain = stream.drain;
  warm_cache<Config>(args.filter);
  stream.feed.warm_cache();
  pdl_wait();
  if constexpr (Config::kCopiesWeights) WaveSlice<Config>::Weights::copy(args);
  const Ring<Config> ring(stream.feed);
  pdl_launch_near_end(stream.input_rows);
  if constexpr (Config::kCopiesWeights) ring.wait_row();  // the weights travel with it
  stream.each_slice([&](auto& slice, auto wave) { slice.take_weights(args, wave); });

  stream.run(ring);
  if (args.has_structural_zeros && any_in_block<Config::kThreads>(drain.suspects.last >= 0)) {
    redo<Config>(afresh(args), slices, drain.suspects);
  }
}

}  // namespace tileconv::row_stream
