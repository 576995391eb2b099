// From few channels to many: D(channel, pixel) = weights(channel, k) im2col(pixel, k).
//
// A block takes boxes of kTileM pixels, which its waves divide, for kTileN channels. The weights
// stay in LDS. Their rows are ordered so that the accumulators of one lane are adjacent channels,
// which go from registers to memory.
//
// Two barriers a box: before its window is written, and before it is read.
#pragma once

#include "stem/patches.hpp"
#include "stem/sums.hpp"

namespace tileconv::stem {

template <class Config>
struct Widener {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  static constexpr int kRows = Config::kTileN / Mma::kM;
  static constexpr int kColumns = Config::kTileM / Config::kWavesM / Mma::kN;
  // A lane holds kOwn rows of an instruction's result, and stores kRun channels at once.
  static constexpr int kOwn = Mma::kD / Mma::kAccRun, kRun = least(kRows * kOwn, kChunk<T>);
  static constexpr int kLaneGroups = Mma::kM / kOwn;

  const StemArguments& args;
  const int first_channel;
  const int first_pixel = wave_index() * kColumns * Mma::kN;
  Accumulator<Mma> acc[kRows][kColumns];

  // The channel that a row of the weights holds. A lane group is the lanes that share their rows.
  static TC_DEVICE u32 channel_of(u32 row) {
    constexpr bool kAdjacent = Mma::d(0, Mma::kAccRun).row == 1;
    const u32 inner = row % Mma::kM, lane_group = kAdjacent ? inner / kOwn : inner % kLaneGroups;
    const u32 own = row / Mma::kM * kOwn + (kAdjacent ? inner % kOwn : inner / kLaneGroups);
    return (own / kRun * kLaneGroups + lane_group) * kRun + own % kRun;
  }

  TC_DEVICE void load_weights() const {
    const auto& strides = args.dense.strides;
    TC_NO_UNROLL
    for (int k = thread_index(); k < args.length; k += Config::kThreads) {
      const TapChannel column(args, k);
      lds_at<int>(args.table + k * sizeof(int)) = column.window_offset<T>(args);
      const T* const from =
          static_cast<const T*>(args.dense.data) + column.weight_offset(args, strides);
      TC_NO_UNROLL
      for (int first = 0; first < Config::kTileN; first += Mma::kM) {
        T values[Mma::kM];
        TC_UNROLL
        for (int i = 0; i < Mma::kM; ++i) {
          const int channel = first_channel + channel_of(first + i);
          values[i] = value_if(column.exists && channel < args.wide, from + channel * strides[0]);
        }
        TC_UNROLL
        for (int i = 0; i < Mma::kM; ++i) {
          lds_at<T>(args.matrix + (first + i) * args.weight_pitch + k * sizeof(T)) = values[i];
        }
      }
    }
  }

  TC_DEVICE void multiply_box(const int (&pixels)[kColumns]) {
    __builtin_memset(acc, 0, sizeof(acc));
    TC_NO_UNROLL
    for (int first = 0; first < args.length; first += Mma::kK) {
      const PatchReader<Config> reader(args, args.table + first * sizeof(int));
      FragmentA<Mma, T> weights[kRows];
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) {
        weights[i] = load_a<Mma, T, false>([&](u32 m, u32 k) {
          return args.matrix + (i * Mma::kM + m) * args.weight_pitch + (first + k) * sizeof(T);
        });
      }
      TC_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        const auto patches = reader.read(pixels[j]);
        TC_UNROLL
        for (int i = 0; i < kRows; ++i) multiply(Mma{}, acc[i][j], weights[i], patches);
      }
    }
  }

  // A lane stores kItems items, each one run of channels of one pixel.
  static constexpr int kRuns = kRows * kOwn / kRun, kItems = kColumns * Mma::kAccRun * kRuns;

  template <int kCount>
  using Items = Runs<T, Along::kChannels, kRun, kCount>;

  // The i-th accumulator of an item.
  TC_DEVICE f32& value(int item, int i) {
    const int pixel = item / kRuns, own = item % kRuns * kRun + i;
    return acc[own / kOwn][pixel / Mma::kAccRun]
        .values[own % kOwn * Mma::kAccRun + pixel % Mma::kAccRun];
  }

  TC_DEVICE int item_channel(u32 item) const {
    u32 of_lane = channel_of(Mma::d(lane_index(), 0).row);
    complete(of_lane);
    return first_channel + of_lane + item % kRuns * kLaneGroups * kRun;
  }

  // The offset of an item's pixel, or -1.
  TC_DEVICE i64 item_pixel(u32 item) const {
    const u32 own = item / kRuns;
    const int pixel = first_pixel + own / Mma::kAccRun * Mma::kN + Mma::d(lane_index(), 0).column +
                      own % Mma::kAccRun;
    return lds_at<i64>(args.sites + pixel * sizeof(i64));
  }

  TC_DEVICE int vector() const { return least(args.output_vector, kRun); }

  TC_DEVICE void apply_affine() {
    TC_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      const int channel = item_channel(run);
      Affine affine[kRun];
      load_affine<Config>(args.output, Items<1>{{{0, channel, args.wide - channel}}, vector()},
                          affine);
      TC_UNROLL
      for (int item = run; item < kItems; item += kRuns) {
        TC_UNROLL
        for (int i = 0; i < kRun; ++i) value(item, i) = affine[i](value(item, i));
      }
    }
  }

  // Stores whole runs as they are.
  TC_DEVICE void store_plain() {
    TC_UNROLL
    for (int item = 0; item < kItems; ++item) {
      f32 values[kRun];
      TC_UNROLL
      for (int i = 0; i < kRun; ++i) values[i] = value(item, i);
      const auto rounded = round_run<T, kRun>(values);
      const i64 offset = item_pixel(item);
      const int channel = item_channel(item);
      // With its address ready, the store is predicated and needs no branch.
      T* const to = settled(static_cast<T*>(args.output.data) + channel + offset);
      if ((offset >= 0) & (channel < args.wide)) rounded.template write<kRun>(0, to);
    }
  }

  // Adds the results, as they are stored, to the block's sums.
  TC_DEVICE void add_to_sums() {
    TC_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      BlockSums<Config>{args}.template update<kRun>(
          item_channel(run) - first_channel, [&](auto& moments) {
            TC_UNROLL
            for (int item = run; item < kItems; item += kRuns) {
              f32 values[kRun];
              TC_UNROLL
              for (int i = 0; i < kRun; ++i) values[i] = value(item, i);
              if (item_pixel(item) >= 0) add_chunk(moments, round_run<T, kRun>(values));
            }
          });
    }
  }

  // Stores through the late epilogue, at any alignment.
  TC_DEVICE void store_items_late() {
    constexpr int kAtOnce = kItems % 2 == 0 ? 2 : 1;
    TC_NO_UNROLL
    for (int step = 0; step < kItems / kAtOnce; ++step) {
      Items<kAtOnce> items{.vector = vector()};
      TC_UNROLL
      for (int r = 0; r < kAtOnce; ++r) {
        const i64 offset = item_pixel(step * kAtOnce + r);
        const int channel = item_channel(step * kAtOnce + r);
        items.runs[r] = {offset + channel, channel, offset < 0 ? 0 : args.wide - channel};
      }
      store_late<Config>(args.output, items, [&](f32(&values)[kAtOnce * kRun]) {
        with_constant<kItems / kAtOnce>(step, [&](int own) {
          TC_UNROLL
          for (int i = 0; i < kAtOnce * kRun; ++i) {
            values[i] = value(own * kAtOnce + i / kRun, i % kRun);
            // Otherwise the branches merge into one indexed read, which puts `acc` in scratch.
            complete(values[i]);
          }
        });
      });
    }
  }

  TC_DEVICE void store_box() {
    if (has_affine(args.output)) apply_affine();
    const auto for_each = [&](auto visit) {
      TC_UNROLL
      for (int i = 0; i < kItems * kRun; ++i) visit(value(i / kRun, i % kRun));
    };
    constexpr Activation kLast = kEarlyUpTo<Config, kAllActivations>;
    const bool is_aligned = args.output_vector >= kRun;
    if (!is_aligned || !activate_early<Config, kLast>(args.output, for_each))
      return store_items_late();
    store_plain();
    if (BlockSums<Config>{args}.are_wanted()) add_to_sums();
  }

  // Asks L2 for what the epilogue will read at the pixel at `offset`.
  TC_DEVICE void prefetch_pixel(i64 offset) const {
    const int end = least(first_channel + Config::kTileN, args.wide);
    TC_NO_UNROLL
    for (int channel = first_channel; channel < end; channel += 2 * kChunk<T>) {
      prefetch_inputs<Config>(args.output, offset + channel);
    }
  }
};

template <class Config>
TC_DEVICE void widen(const StemArguments& args) {
  using Mma = typename Config::Mma;
  int first_box = block_x();
  Widener<Config> wave{args, take_digit(first_box, args.slices) * Config::kTileN};
  int pixels[wave.kColumns];
  TC_UNROLL
  for (int j = 0; j < wave.kColumns; ++j) {
    const int pixel = wave.first_pixel + j * Mma::kN + Mma::b(lane_index(), 0).row;
    pixels[j] = pixel_offset(args, pixel);
  }
  pdl_launch_dependents();
  pdl_wait();
  Strip<Config> strip = {};
  strip.fetch(args, Box(args, first_box), thread_index());
  wave.load_weights();
  const BlockSums<Config> sums{args};
  if (sums.are_wanted()) sums.clear();

  TC_NO_UNROLL
  for (int number = first_box; number < args.boxes; number += args.blocks) {
    const Box box(args, number);
    barrier();
    strip.load_window(args, number);
    TC_NO_UNROLL
    for (int pixel = thread_index(); pixel < Config::kTileM; pixel += Config::kThreads) {
      const Site site = box.pixel(pixel, args.output.strides);
      lds_at<i64>(args.sites + pixel * sizeof(i64)) = site.exists ? site.offset : -1;
      if (reads_tensors(args.output) && site.exists) wave.prefetch_pixel(site.offset);
    }
    barrier();
    wave.multiply_box(pixels);
    wave.store_box();
  }
  if (sums.are_wanted()) sums.store(quotient(i32(block_x()), args.slices), wave.first_channel);
}

}  // namespace tileconv::stem
