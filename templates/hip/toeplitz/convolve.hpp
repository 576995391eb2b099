// Forward and backward-data for depthwise layers: a row of the filter is a banded matrix.
//
// A wave takes one channel at a time. It multiplies (16 patches) x (16 input columns) by (those
// columns) x (a patch's output columns), so one instruction applies a row of taps to one row of
// every patch. Each row of inputs is loaded once for a stack of filter rows.
//
// Three barriers a tile: the box has landed, the accumulators have replaced it, they have been
// stored. Between the first two a wave touches only the planes of its own channels. A channel that
// shows a NaN is multiplied again, as common/containment.hpp describes.
#pragma once

#include "toeplitz/band.hpp"
#include "toeplitz/drain.hpp"
#include "toeplitz/feed.hpp"

namespace tileconv::toeplitz {

template <class Config, class Factors>
TC_DEVICE void multiply_channel(const Filter& filter, const Box<Config, true>& box, int plane,
                                Factors factors,
                                Accumulator<typename Config::Mma> (&acc)[Config::kPatchRows]) {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  constexpr int kStep = Box<Config, true>::step(1), kStackRows = Config::kStackRows;
  // Counts that are 1 at compile time let the addresses be worked out once for all channels.
  const int steps = Config::kSteps > 1 ? filter.steps : 1;
  const int slices = Config::kFilterD > 1 ? filter.extent[0].value : 1;
  const int stacks = Config::kStacks > 1 ? filter.stacks : 1;
  // A block of over 256 lanes has no registers to keep the band's addresses from channel to
  // channel. This zero, which no compiler can see through, has them worked out for each.
  const int zero = Config::kThreads > 256 ? plane >> 30 : 0;
  // A loop that is known to run at least once needs no zeroed accumulators in case it does not.
  TC_NO_UNROLL
  for (u32 step = 0; step == 0 || step < steps; ++step) {
    const Band<Config> band(filter, step * Mma::kK + zero);
    TC_NO_UNROLL
    for (int slice = 0; slice < slices; ++slice) {
      TC_NO_UNROLL
      for (int stack = 0; stack < stacks; ++stack) {
        FragmentB<Mma, T> weights[kStackRows];
        band.read(weights, plane, slice, stack);
        TC_UNROLL
        for (auto& row : weights) row = factors.of_weights(row);
        TC_UNROLL
        for (int row = 0; row < (Config::kPatchRows - 1) * kStep + kStackRows; ++row) {
          const auto inputs = factors.of_inputs(load_a<Mma, T, false>([&](u32 patch, u32 k) {
            return box.address(plane, {box.tiling, patch}, slice, stack * kStackRows + row,
                               step * Mma::kK + k);
          }));
          TC_UNROLL
          for (int output = 0; output < Config::kPatchRows; ++output) {
            const int tap = row - output * kStep;
            if (within(tap, kStackRows)) multiply(Mma{}, acc[output], inputs, weights[tap]);
          }
        }
      }
    }
  }
}

// One bit for each channel of a wave.
template <class Config>
using Bits = Choose<Config::kWaveChannels <= 32, u32, u64>;

// Multiplies each channel with a bit in `suspects` again, containing its NaN, and stages it.
template <class Config>
TC_DEVICE void redo(const ToeplitzArguments& args, const Tile& tile, Bits<Config> suspects) {
  const Block<Config> block(args.tiling);
  const Box<Config, true> box(args, block, tile);
  const Drain<Config> drain{args, tile, block.channel};
  TC_NO_UNROLL
  for (int channel = wave_channel<Config>(); suspects != 0; suspects >>= 1, ++channel) {
    if (suspects % 2 == 0) continue;
    Accumulator<typename Config::Mma> acc[Config::kPatchRows];
    multiply_contained(acc, [&](auto factors) {
      multiply_channel(args.filter, box, plane<Config>(channel), factors, acc);
    });
    drain.finish_early(channel, acc);
    drain.stage(channel, acc, true);
  }
}

template <class Config>
TC_DEVICE void convolve(const ToeplitzArguments& args) {
  const Block<Config> block(args.tiling);
  if (block.split >= args.tiling.splits) return;
  const auto prepare = [&] { Band<Config>::load_filter(args, block.channel); };
  const auto consume = [&](const Tile& tile, bool, auto restart) {
    const Box<Config, true> box(args, block, tile);
    const Drain<Config> drain{args, tile, block.channel};
    Bits<Config> suspects = 0;
    TC_NO_UNROLL
    for (int own = 0; own < Config::kWaveChannels; ++own) {
      // Before the loop, this branch would cost the multiplies registers.
      if (own == 0 && reads_tensors(args.output)) drain.anew().prefetch();
      const int channel = wave_channel<Config>() + own;
      Accumulator<typename Config::Mma> acc[Config::kPatchRows] = {};
      multiply_channel(args.filter, box, plane<Config>(channel), PlainFactors{}, acc);
      drain.finish_early(channel, acc);
      const bool is_suspect = ballot(has_nan(acc)) != 0;
      drain.stage(channel, acc, !is_suspect);
      suspects |= Bits<Config>(is_suspect) << own;
    }
    if (suspects != 0) {
      redo<Config>(afresh(args), tile, suspects);
      restart();
    }
    barrier();
    drain.store();
  };
  walk_tiles(args.tiling, block, prepare, consume, Feed<Config, true>{args, block});
}

}  // namespace tileconv::toeplitz
