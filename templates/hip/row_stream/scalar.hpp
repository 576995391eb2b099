// row_stream in fp32, on plain multiply-adds. A lane owns one output channel at all of its wave's
// positions, and keeps that channel's weights, or their gradient, in registers. Each input that it
// reads from LDS serves every tap.
#pragma once

#include "row_stream/share.hpp"
#include "row_stream/accumulators.hpp"

namespace tileconv::row_stream {

template <class Config>
TC_DEVICE u32 lane_channel(const Wave<Config>& wave) {
  return wave.channel + lane_index();
}

// The first input that a lane reads: its own in depthwise layers, and else its slice's first.
template <class Config>
TC_DEVICE int first_read(const OutputChannel<Config>& output) {
  return Config::kTerm == 1 && output.inputs > 0 ? output.first_input : 0;
}

// What a lane reads of each row.
template <class Config>
struct LaneInputs {
  using Term = row_stream::Term<Config>;
  using Inputs = Pack<f32, Config::kTerm>;
  static constexpr int kStep = Config::kInputStepW;

  int offset;

  TC_DEVICE void locate(const RowStreamArguments& args, const Wave<Config>& wave) {
    const u32 channel = lane_channel(wave);
    const int input = channel - channel % Config::kWidth + first_read<Config>({args, channel});
    offset = wave.position * Config::kPixelPitch + input * sizeof(f32);
  }

  // Calls `visit(the line's first term, column of pixels, run of channels, inputs)` once for each
  // read that the first kPositions need, in the order of the pixels.
  template <int kPositions, class Visit>
  TC_DEVICE void for_each_read(int buffer, Visit visit) const {
    constexpr int kPerLine = Term::kColumns * Term::kPerTap;
    constexpr int kReads = ((kPositions - 1) * kStep + Term::kColumns) * Term::kPerTap;
    TC_UNROLL
    for (int first = 0; first < Term::kCount; first += kPerLine) {
      TC_UNROLL
      for (int read = 0; read < kReads; ++read) {
        const int x = read / Term::kPerTap, run = read % Term::kPerTap;
        const int pixel = Term(first).pixel() + x % kStep * Config::kSlots + x / kStep;
        const Inputs inputs =
            lds_at<Inputs>(buffer + offset + pixel * Config::kPixelPitch + run * sizeof(Inputs));
        visit(first, x, run, inputs);
      }
    }
  }

  // Calls `visit(position, index of a term, its inputs)` for each use of `for_each_read`'s reads.
  template <int kPositions, class Visit>
  TC_DEVICE void for_each(int buffer, Visit visit) const {
    for_each_read<kPositions>(buffer, [&](int first, int x, int run, const Inputs& inputs) {
      TC_UNROLL
      for (int column = 0; column < Term::kColumns; ++column) {
        if ((x - column) % kStep != 0 || !within((x - column) / kStep, kPositions)) continue;
        visit((x - column) / kStep, first + column * Term::kPerTap + run, inputs);
      }
    });
  }
};

// The weights of a lane. They pass through a table in LDS with a row for each channel, so that the
// lanes which move them can follow the order in memory.
template <class Config>
struct LaneWeights {
  using Term = row_stream::Term<Config>;
  static constexpr int kPlanes = AccumulatorRing<Config>::kPlanes;
  static constexpr int kCells = Config::kRing * kPlanes * Term::kCount * Config::kTerm;
  static constexpr int kChannels = Config::kSlices * Config::kWidth;

  f32 values[kCells] = {};

  static TC_DEVICE constexpr int cell(int age, int plane, int term, int input) {
    return ((age * kPlanes + plane) * Term::kCount + term) * Config::kTerm + input;
  }

  static TC_DEVICE f32& entry(u32 row, u32 cell) {
    return lds_at<f32>(Config::kTableOffset + row * Config::kWeightPitch + cell * sizeof(f32));
  }

  // Calls `visit(channel, cell, offset in w, whether w has it)` on the thread's share of the table.
  template <class Visit>
  static TC_DEVICE void for_each_entry(const RowStreamArguments& args, Visit visit) {
    constexpr int kWaves = Config::kThreads / kWaveSize;
    const Filter& filter = args.filter;
    TC_UNROLL_BY(4)
    for (u32 channel = wave_index(); channel < kChannels; channel += kWaves) {
      const OutputChannel<Config> output(args, channel);
      TC_UNROLL
      for (u32 first = 0; first < kCells; first += kWaveSize) {
        const u32 cell = least<u32>(first + lane_index(), kCells - 1), index = cell / Config::kTerm;
        const u32 age = index / Term::kCount / kPlanes, plane = index / Term::kCount % kPlanes;
        const Term term(index % Term::kCount);
        const int input = first_read(output) + term.channel + cell % Config::kTerm;
        const int r = term.filter_row(age, plane, filter.last_shift[0]);
        const int s = term.filter_column(plane, filter.last_shift[1]);
        visit(channel, cell,
              output.weight_offset(filter, input) + tap_offset(filter, term.depth, r, s),
              output.has_input(input) & has_tap(filter, term.depth, r, s));
      }
    }
  }

  static TC_DEVICE void copy(const RowStreamArguments& args) {
    for_each_entry(args, [&](u32 channel, u32 cell, int offset, bool real) {
      const f32 weight = value_if(real, static_cast<const f32*>(args.filter.data) + offset);
      entry(channel, cell) = real ? mark_zero(weight) : 0;
    });
  }
};

template <class Config>
struct ScalarConvolver {
  using Weights = LaneWeights<Config>;
  static constexpr int kPlanes = Weights::kPlanes, kUses = Config::kRing * kPlanes;
  static constexpr int kPositions = Wave<Config>::kPositions;

  Weights weights;
  LaneInputs<Config> lane;
  AccumulatorRing<Config> ring;

  // The accumulators of all positions, for one age and plane.
  TC_DEVICE auto& sums(int use) {
    return ring.entries[use / kPlanes].acc[use % kPlanes][0][0].values;
  }

  // `Weights::copy` has marked the real zeros already.
  TC_DEVICE void mark_weights(const RowStreamArguments&, const Wave<Config>&) {}

  // Reads the lane's weights from the table that `Weights::copy` has filled.
  TC_DEVICE void take_weights(const RowStreamArguments& args, const Wave<Config>& wave) {
    lane.locate(args, wave);
    TC_UNROLL
    for (int cell = 0; cell < Weights::kCells; ++cell) {
      weights.values[cell] = Weights::entry(lane_channel(wave), cell);
    }
  }

  // Calls `visit(acc, input, weight)` for each product of the first kCount positions.
  template <int kCount, class Visit>
  TC_DEVICE void for_each_product(int buffer, Visit visit) {
    lane.template for_each<kCount>(buffer, [&](int position, int term, const auto& inputs) {
      TC_UNROLL
      for (int use = kUses - 1; use >= 0; --use) {
        const int age = use / kPlanes, plane = use % kPlanes;
        if (!Term<Config>(term).exists(age, plane)) continue;
        TC_UNROLL
        for (int i = 0; i < Config::kTerm; ++i) {
          visit(sums(use)[position], inputs.get(i),
                weights.values[Weights::cell(age, plane, term, i)]);
        }
      }
      // CDNA's compiler would pair the multiplies, and keep copies of the weights for that.
      TC_UNROLL
      for (int use = 0; use < kUses; ++use) sums(use)[position] = opaque(sums(use)[position]);
    });
  }

  TC_DEVICE void add_row(const Wave<Config>&, int buffer) {
    ring.age();
    for_each_product<kPositions>(buffer,
                                 [](f32& acc, f32 input, f32 weight) { acc += input * weight; });
    TC_UNROLL
    for (int i = 0; i < kUses * kPositions; ++i) complete(sums(i / kPositions)[i % kPositions]);
  }

  // Adds a row that may not be finite, a position at a time, and skips structural zeros.
  TC_DEVICE void add_suspect_row(const Wave<Config>& wave, int buffer) {
    ring.age();
    TC_NO_UNROLL
    for (int position = 0; position < wave.kPositions; ++position) {
      for_each_product<1>(buffer + position * Config::kPixelPitch,
                          [](f32& acc, f32 input, f32 weight) {
                            acc += (pinned(bit_cast<u32>(weight)) != 0 ? input : 0) * weight;
                            complete(acc);
                          });
      TC_UNROLL
      for (int use = 0; use < kUses; ++use) rotate(sums(use));
    }
  }
};

template <class Config>
struct ScalarWgrad {
  using Weights = LaneWeights<Config>;
  static constexpr int kPositions = Wave<Config>::kPositions;

  Weights acc;
  LaneInputs<Config> lane;
  // The last rows of dy.
  Accumulator<typename Config::Mma> ring[Config::kRing] = {};

  TC_DEVICE void take_gradients(const Wave<Config>& wave, int buffer) {
    push_front(ring, {});
    const int first = buffer + Config::kGradientOffset + lane_channel(wave) * sizeof(f32);
    TC_UNROLL
    for (int position = 0; position < wave.kPositions; ++position) {
      ring[0].values[position] =
          lds_at<f32>(first + (wave.position + position) * Config::kPixelPitch);
    }
  }

  // Adds the first kCount positions of a row of x, at each age for which `has_gradient(age)`.
  template <int kCount, class HasGradient>
  TC_DEVICE void add_positions(int buffer, HasGradient has_gradient) {
    lane.template for_each<kCount>(buffer, [&](int position, int term, const auto& inputs) {
      TC_UNROLL
      for (int age = 0; age < Config::kRing; ++age) {
        if (!Term<Config>(term).exists(age, 0) || !has_gradient(age)) continue;
        TC_UNROLL
        for (int i = 0; i < Config::kTerm; ++i) {
          f32& sum = acc.values[Weights::cell(age, 0, term, i)];
          sum += inputs.get(i) * ring[age].values[position];
          if constexpr (kCount < kPositions) complete(sum);
        }
      }
    });
  }

  TC_DEVICE void add_row(const Wave<Config>&, int buffer) {
    add_positions<kPositions>(buffer, [](int) { return true; });
  }

  // Adds a row of x. If it is not finite, it is added only where `has_pixel(height in dy, age)`.
  template <class HasPixel>
  TC_DEVICE void add_suspect_row(const RowStreamArguments& args, const Wave<Config>& wave,
                                 int buffer, HasPixel has_pixel) {
    if constexpr (Config::kScreensRows) {
      NonFiniteDetector<f32> detector;
      lane.template for_each_read<kPositions>(
          buffer, [&](int, int, int, const auto& inputs) { detector.see(inputs); });
      // Reading the inputs again spares AMD the registers that would hold them all.
      if (ballot(detector.saw_non_finite()) == 0) return add_row(wave, opaque(buffer));
    }

    TC_NO_UNROLL
    for (int position = 0; position < kPositions; ++position) {
      const int height = gradient_height<Config>(args, wave.position + position,
                                                 pinned(lane_channel(wave) / Config::kWidth));
      add_positions<1>(buffer + position * Config::kPixelPitch,
                       [&](int age) { return has_pixel(height, age); });
      TC_UNROLL
      for (auto& gradients : ring) rotate(gradients.values);
    }
  }

  TC_DEVICE bool is_suspect() const {
    bool found = false;
    TC_UNROLL
    for (f32 acc : acc.values) found |= is_nan(acc);
    return found;
  }

  // Sums the waves along the row through LDS, where tables take the ring's place. Waves that share
  // a table add to it in turn.
  TC_DEVICE void store(const RowStreamArguments& args, const Wave<Config>& wave, int strip) const {
    constexpr int kTurns = Config::kWavesM / Config::kTables;
    const auto own = wave.position / wave.kPositions;
    const u32 row = own / kTurns * Weights::kChannels + lane_channel(wave);
    barrier();
    TC_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      if (own % kTurns == turn) {
        TC_UNROLL
        for (int cell = 0; cell < Weights::kCells; ++cell) {
          f32& entry = Weights::entry(row, cell);
          entry = turn == 0 ? acc.values[cell] : entry + acc.values[cell];
        }
      }
      barrier();
    }
    Weights::for_each_entry(args, [&](u32 channel, u32 cell, int offset, bool real) {
      f32 total = 0;
      TC_UNROLL
      for (int m = 0; m < Config::kTables; ++m) {
        total += Weights::entry(m * Weights::kChannels + channel, cell);
      }
      const int tile = Unit<Config>(args.mosaic, channel / Config::kWidth).tile;
      if (real && tile < args.mosaic.tiles) partial_sums_of(args, strip, tile)[offset] = total;
    });
  }
};

}  // namespace tileconv::row_stream
