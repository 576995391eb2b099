// Forward and backward-data for narrow groups: each input row is read once.
//
// A block walks down a strip of the mosaic. A wave keeps the weights of its channels in registers,
// and a ring of sums with one entry for each filter row. Every input row adds to all entries and
// completes the oldest, which goes through LDS into 16-byte stores.
//
// One barrier a row, in stream_rows. Staging alternates between two buffers, so a row of sums is
// written before that barrier and read after it.
#pragma once

#include "row_stream/drain.hpp"
#include "row_stream/feed.hpp"
#include "row_stream/taps.hpp"

namespace tileconv::row_stream {

template <class Config>
struct Convolver {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  using Term = row_stream::Term<Config>;
  static constexpr int kRing = Config::kRing;
  static constexpr int kPlanes = Config::kOutputStepH * Config::kOutputStepW;
  static constexpr int kRows = Wave<Config>::kPositions / Mma::kM,
                       kColumns = Wave<Config>::kColumns;

  struct Entry {
    Sums<Mma> sums[kPlanes][kRows][kColumns];
  };

  Wave<Config> wave;
  FragmentB<Mma, T> weights[kRing][kPlanes][Term::kPairs][kColumns] = {};
  Entry ring[kRing] = {};

  // A weight that does not exist is read from offset 0 and masked, which takes no branch.
  TC_DEVICE void load_weights(const RowStreamArguments& args) {
    const Filter& filter = args.filter;
    TC_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      const OutputChannel<Config> output(args, wave, j * Mma::kN + Mma::b(lane_index(), 0).row);
      TC_UNROLL
      for (int index = 0; index < Term::kPairs * Mma::kB / 2; ++index) {
        const int pair = index / (Mma::kB / 2), word = index % (Mma::kB / 2);
        const u32 k = Mma::b(lane_index(), 2 * word).column;
        const Term term(2 * pair + k / kTermChannels);
        const u16* halves[2];
        u32 mask = 0;
        TC_UNROLL
        for (int half = 0; half < 2; ++half) {
          const int input = term.channel + k % kTermChannels + half;
          const bool real = output.has_input(input);
          halves[half] = static_cast<const u16*>(filter.data) +
                         (real ? output.weight_offset(filter, input) : 0);
          mask |= real ? 0xffffu << 16 * half : 0;
        }
        TC_UNROLL
        for (int use = 0; use < kRing * kPlanes; ++use) {
          const int age = use / kPlanes, plane = use % kPlanes;
          if (!term.exists(age, plane)) continue;
          const int r = term.filter_row(age, plane, filter.last_shift[0]);
          const int s = term.filter_column(plane, filter.last_shift[1]);
          const bool real = has_tap(filter, term.depth, r, s);
          const int tap = real ? tap_offset(filter, term.depth, r, s) : 0;
          weights[age][plane][pair][j].words[word] =
              (halves[0][tap] | u32(halves[1][tap]) << 16) & (real ? mask : 0);
        }
      }
    }
  }

  // Ages the ring by a row. Followed by a multiply this costs nothing: it names another
  // destination.
  TC_DEVICE void rotate() {
    TC_UNROLL
    for (int age = kRing - 1; age > 0; --age) ring[age] = ring[age - 1];
    ring[0] = {};
  }

  TC_DEVICE void add_row(int buffer) {
    TC_UNROLL
    for (int pair = 0; pair < Term::kPairs; ++pair) {
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const auto inputs = load_a<Mma, T, false>([&](u32 m, u32 k) {
          return buffer + wave.input_offset() + (i * Mma::kM + m) * Config::kPixelPitch +
                 Term::pair_offset(pair, k);
        });
        TC_UNROLL
        for (int use = kRing * kPlanes - 1; use >= 0; --use) {
          const int age = use / kPlanes, plane = use % kPlanes;
          TC_UNROLL
          for (int j = 0; j < kColumns; ++j) {
            Sums<Mma>& sums = ring[age].sums[plane][i][j];
            if (Term(2 * pair + 1).exists(age, plane)) {
              multiply(Mma{}, sums, inputs, weights[age][plane][pair][j]);
            } else if (Term(2 * pair).exists(age, plane)) {
              multiply_first_half(Mma{}, sums, inputs, weights[age][plane][pair][j]);
            }
          }
        }
      }
    }
  }

  TC_DEVICE void stage_oldest(const Staging<Config::kPixelPitch>& staging) const {
    TC_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        TC_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          staging.write(plane * Config::kPositions + wave.position + i * Mma::kM,
                        wave.channel + j * Mma::kN, ring[kRing - 1].sums[plane][i][j]);
        }
      }
    }
  }
};

template <class Config>
TC_DEVICE void convolve(const RowStreamArguments& args) {
  const Mosaic& mosaic = args.mosaic;
  const Strip<Config> strip(mosaic);
  if (strip.rows <= 0) return;
  const int input_rows = strip.rows + Config::kRing - 1;
  Feed<Config, InputShare<Config>, 0> feed(mosaic, args.inputs, strip.first, input_rows);
  Drain<Config> drain(args, strip);
  Convolver<Config> convolver;

  const auto staging = [](int step) {
    return Staging<Config::kPixelPitch>{Config::kStagingOffset +
                                        (step & 1) * Config::kStagingBytes};
  };
  const auto consume = [&](int step, int buffer) {
    if (step >= Config::kRing) drain.store_row(staging(step - 1), step - Config::kRing);
    if (step == input_rows) return;
    convolver.rotate();
    convolver.add_row(buffer);
    convolver.stage_oldest(staging(step));
  };
  stream_rows<Config>(input_rows + 1, [&] { convolver.load_weights(args); }, consume, feed);
  drain.repair();
}

}  // namespace tileconv::row_stream
