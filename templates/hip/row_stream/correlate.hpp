// Backward-weight for narrow groups: each row of x and of dy is read once.
//
// A block walks down a strip of the mosaic and reduces over its positions. A wave keeps the last
// kRing rows of dy in registers, so one row of x adds to the sums of every filter row. The matrices
// are (two terms of x) x (channels of dy), both loaded transposed. Each (strip, tile) writes one
// part, and fold_weights adds the parts up.
//
// One barrier a row, in Ring.
#pragma once

#include "common/fold_weights.hpp"
#include "row_stream/feed.hpp"
#include "row_stream/scalar.hpp"

namespace tileconv::row_stream {

template <class Config>
struct Correlator {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  using Term = row_stream::Term<Config>;
  static constexpr int kRing = Config::kRing, kColumns = Wave<Config>::kColumns;
  static constexpr int kDepth = Config::kPositions / Mma::kK;
  // Waves that share channels take the pairs of terms in turn.
  static constexpr int kPairs = (Term::kPairs + Config::kWavesK - 1) / Config::kWavesK;

  struct Gradients {
    FragmentB<Mma, T> fragments[kDepth][kColumns];
  };

  Gradients ring[kRing] = {};
  u32 carried[kDepth][2] = {};
  Sums<Mma> sums[kRing][kPairs][kColumns] = {};

  TC_DEVICE int pair(const Wave<Config>& wave, int own) const {
    return own * Config::kWavesK + wave.share;
  }

  // Whether any wave has a use for its own-th pair at this age.
  static TC_DEVICE constexpr bool is_needed(int own, int age) {
    return Term(2 * own * Config::kWavesK).exists(age, 0) && !Term::rests(own, age);
  }

  TC_DEVICE void take_gradients(const Wave<Config>& wave, int buffer) {
    TC_UNROLL
    for (int age = kRing - 1; age > 0; --age) ring[age] = ring[age - 1];
    TC_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      load_b<Mma, T, true, kColumns>(ring[0].fragments[d], [&](u32 n, u32 k) {
        const u32 offset = k * Config::kPixelPitch + (wave.channel + n) * Config::kElementBytes;
        return buffer + Config::kGradientOffset + swizzled<Config>(offset, d * Mma::kK);
      });
    }
  }

  TC_DEVICE void add_row(const Wave<Config>& wave, int buffer) {
    TC_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      TC_UNROLL
      for (int own = 0; own < kPairs; ++own) {
        auto inputs = load_a<Mma, T, true>([&](u32 m, u32 k) {
          return buffer + Term::address(pair(wave, own), m, wave.input_offset(k), 0) +
                 d * Mma::kK * Config::kPixelPitch;
        });
        if (Term::is_carried(own)) carry<1, 3>(inputs, carried[d]);
        TC_UNROLL
        for (int age = 0; age < kRing; ++age) {
          if (!is_needed(own, age)) continue;
          TC_UNROLL
          for (int j = 0; j < kColumns; ++j) {
            multiply(Mma{}, sums[age][own][j], inputs, ring[age].fragments[d][j]);
          }
        }
      }
    }
  }

  // Writes the sums that join two channels of one group under a tap of the real filter.
  TC_DEVICE void store(const RowStreamArguments& args, const Wave<Config>& wave, int strip) const {
    const int tile = Unit<Config>(args.mosaic, wave.slice()).tile;
    if (tile >= args.mosaic.tiles) return;
    f32* const part = part_of(args, strip, tile);
    TC_UNROLL
    for (int index = 0; index < kColumns * Mma::kD; ++index) {
      const int j = index / Mma::kD, e = index % Mma::kD;
      const Place place = Mma::d(lane_index(), e);
      const OutputChannel<Config> output(args, wave.channel + j * Mma::kN + place.column);
      TC_UNROLL
      for (int own = 0; own < kPairs; ++own) {
        const int second = u32(place.row) / Config::kTerm;
        const int behind = Term::is_carried(own) ? second : 0;
        const Term term(2 * pair(wave, own) + second - behind);
        const int input = term.channel + u32(place.row) % Config::kTerm;
        const int first = output.weight_offset(args.filter, input) +
                          tap_offset(args.filter, term.depth, 0, term.column);
        const bool real = output.has_input(input) &
                          has_tap(args.filter, term.depth, 0, term.column) & term.exists(0, 0);
        TC_UNROLL
        for (int age = 0; age < kRing; ++age) {
          if (!is_needed(own, age)) continue;
          const int r = term.filter_row(age - behind, 0);
          f32* const to = part + (first + r * args.filter.strides[1]);
          if (real & within(r, args.filter.extent[1])) *to = sums[age][own][j].values[e];
        }
      }
    }
  }
};

template <class Config>
TC_DEVICE void correlate(const RowStreamArguments& args) {
  const Mosaic& mosaic = args.mosaic;
  const Strip<Config> strip(mosaic);
  if (strip.rows <= 0) return;
  const int input_rows = strip.rows + Config::kRing - 1;
  Feed<Config, InputShare<Config>, 0> inputs(mosaic, args.inputs, strip.first, input_rows);
  Feed<Config, OutputShare<Config>, Config::kGradientOffset> gradients(mosaic, args.outputs,
                                                                       strip.first, strip.rows);
  Choose<Config::kScalar, ScalarCorrelator<Config>, Correlator<Config>> turns[Config::kTurns];
  if constexpr (Config::kScalar) turns[0].lane.locate(args, Wave<Config>(0));

  const auto consume = [&](int buffer) {
    TC_UNROLL
    for (int turn = 0; turn < Config::kTurns; ++turn) {
      turns[turn].take_gradients(Wave<Config>(turn), buffer);
      turns[turn].add_row(Wave<Config>(turn), buffer);
    }
  };
  inputs.warm_cache();
  gradients.warm_cache();
  await_earlier_launches();
  Ring<Config> ring(inputs, gradients);
  TC_NO_UNROLL
  for (int step = 0; step < input_rows; ++step) {
    hand_over(input_rows - step);
    ring.await_row();
    ring.take_row(consume, inputs, gradients);
  }
  ring.close();
  TC_UNROLL
  for (int turn = 0; turn < Config::kTurns; ++turn) {
    turns[turn].store(args, Wave<Config>(turn), strip.index);
  }
}

}  // namespace tileconv::row_stream
