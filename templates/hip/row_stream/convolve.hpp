// Forward and backward-data for narrow groups: each input row is read once.
//
// A block walks down a strip of the mosaic. A wave keeps the weights of its channels in registers,
// and a ring of sums with one entry for each filter row. Every input row adds to all entries and
// completes the oldest, which goes through LDS into 16-byte stores.
//
// One barrier a row, in Ring. Staging alternates between two buffers, so a row of sums is
// written before that barrier and read after it.
#pragma once

#include "row_stream/drain.hpp"
#include "row_stream/scalar.hpp"
#include "row_stream/weights.hpp"

namespace tileconv::row_stream {

template <class Config>
struct Convolver {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  using Term = row_stream::Term<Config>;
  using Sum = SumRing<Config>;
  using Weights = row_stream::Weights<Config>;

  Weights weights;
  Sum ring;
  u32 carried[Sum::kRows][2] = {};

  TC_DEVICE void take_weights(const RowStreamArguments& args, const Wave<Config>& wave) {
    if constexpr (Config::kCopiesWeights) {
      weights.read(wave);
    } else {
      weights.gather(args, wave);
    }
    weights.pair_ages();
  }

  TC_DEVICE void add_row(const Wave<Config>& wave, int buffer) {
    ring.age();
    TC_UNROLL
    for (int pair = 0; pair < Term::kPairs; ++pair) {
      TC_UNROLL
      for (int i = 0; i < Sum::kRows; ++i) {
        auto inputs = load_a<Mma, T, false>([&](u32 m, u32 k) {
          return buffer + Term::address(pair, k, wave.input_offset(m), i * Mma::kM);
        });
        if (Term::is_carried(pair)) carry<2, 3>(inputs, carried[i]);
        TC_UNROLL
        for (int use = Sum::kRing * Sum::kPlanes - 1; use >= 0; --use) {
          const int age = use / Sum::kPlanes, plane = use % Sum::kPlanes;
          if (Term::rests(pair, age)) continue;
          TC_UNROLL
          for (int j = 0; j < Sum::kColumns; ++j) {
            Sums<Mma>& sums = ring.entries[age].sums[plane][i][j];
            if (Term(2 * pair + 1).exists(age, plane) || (Term::is_carried(pair) && age > 0)) {
              multiply(Mma{}, sums, inputs, weights.fragments[age][plane][pair][j]);
            } else if (Term(2 * pair).exists(age, plane)) {
              multiply_first_half(Mma{}, sums, inputs, weights.fragments[age][plane][pair][j]);
            }
          }
        }
      }
    }
  }
};

template <class Config>
TC_DEVICE void convolve(const RowStreamArguments& arguments) {
  const RowStreamArguments& args = Config::kDims == 3 ? reread(arguments) : arguments;
  const Mosaic& mosaic = args.mosaic;
  const Strip<Config> strip(mosaic);
  if (strip.rows <= 0) return;
  const int input_rows = strip.rows + Config::kRing - 1;
  Feed<Config, InputShare<Config>, 0> feed(mosaic, args.inputs, strip.first, input_rows);
  using Turn = Choose<Config::kScalar, ScalarConvolver<Config>, Convolver<Config>>;
  Turn turns[Config::kTurns];
  const auto each_turn = [&](auto act) {
    TC_UNROLL
    for (int turn = 0; turn < Config::kTurns; ++turn) act(turns[turn], Wave<Config>(turn));
  };

  Drain<Config> drain(args, strip);
  warm_cache<Config>(args.filter);
  feed.warm_cache();
  await_earlier_launches();
  if constexpr (Config::kCopiesWeights) Turn::Weights::copy(args);
  Ring<Config> ring(feed);
  hand_over(input_rows);
  if constexpr (Config::kCopiesWeights) ring.await_row();  // the weights travel with it
  each_turn([&](auto& turn, auto wave) { turn.take_weights(args, wave); });

  // The two stagings take turns. Each step stores the row that the one before it has staged.
  const auto stream = [&](auto stage, auto store) {
    int staging = Config::kStagingOffset, staged = staging + Config::kStagingBytes;
    TC_NO_UNROLL
    for (int step = 0; step < input_rows; ++step) {
      hand_over(input_rows - step);
      ring.await_row();
      ring.take_row(
          [&](int buffer) {
            each_turn([&](auto& turn, auto wave) { turn.add_row(wave, buffer); });
            store(staged, step - Config::kRing);
            each_turn([&](auto& turn, auto wave) { stage(turn.ring, wave, staging); });
          },
          feed);
      const int filled = staging;
      staging = staged, staged = filled;
    }
    barrier();
    store(staged, strip.rows - 1);
  };
  using Rounded = typename Drain<Config>::Rounded;
  using Exact = typename Drain<Config>::Exact;
  // Plain multiply-adds make the loop too long to have twice.
  if (!Config::kScalar && is_plain(args.output)) {
    stream([](auto& sums, auto wave, int to) { sums.stage_oldest(wave, Rounded{to}); },
           [&](int from, int row) { drain.store(Rounded{from}, row); });
  } else {
    const EarlyEpilogue early{args.output};
    each_turn([&](auto& turn, auto wave) { turn.ring.load_biases(reread(args), wave); });
    stream(
        [&](auto& sums, auto wave, int to) {
          if (!early.suffices()) return sums.stage_oldest(wave, Exact{to});
          if (!Config::kScalar || early.applies()) sums.finish_oldest(early);
          sums.stage_oldest(wave, Rounded{to});
        },
        [&](int from, int row) {
          early.suffices() ? drain.store(Rounded{from}, row) : drain.store(Exact{from}, row);
        });
  }
  ring.close();
  drain.repair();
}

}  // namespace tileconv::row_stream
