// The partial sums of the results that one block stores, for utility/total.hpp.
//
// A thread reads the rounded results of two channels from the staging buffer, at a run of kRun
// positions. For sums of each channel, the runs of a tile are added in LDS at the end, between two
// barriers, and each tile of each strip has a row of moments in the workspace. For sums of each
// image, a thread leaves what its run holds of each image whenever a band or the strip ends.
#pragma once

#include "common/moments.hpp"
#include "row_stream/share.hpp"

namespace tileconv::row_stream {

template <class Config>
struct StripSums {
  using Pair = Pack<typename Config::T, 2>;
  static constexpr u32 kPairs = Config::kSlices * Config::kWidth / 2;
  static constexpr u32 kRun = Config::kSummedRun, kRuns = Config::kPositions / kRun;

  // The sums at each position, and those of the squares at all.
  f32 sums[kRun][2] = {}, squares[2] = {};
  // A bit for each of the thread's positions that holds a column of an image.
  u32 columns = 0;

  static TC_DEVICE u32 pair() { return thread_index() % kPairs; }
  static TC_DEVICE u32 run() { return thread_index() / kPairs; }
  static TC_DEVICE u32 slice() { return 2 * pair() / Config::kWidth; }

  // Where the thread's pair lies in the output.
  struct Owner {
    int tile, channel;
    bool exists;

    TC_DEVICE explicit Owner(const RowStreamArguments& args) {
      const Unit<Config> unit(args.mosaic, slice());
      const Side& side = args.outputs;
      const int in_bundle = unit.skipped + 2 * pair() % Config::kWidth;
      tile = unit.tile, channel = unit.bundle * side.bundle_channels + in_bundle;
      exists = tile < args.mosaic.tiles && run() < kRuns && in_bundle < side.bundle_channels &&
               channel < side.channels;
    }

    TC_DEVICE PairMoments& in_row(const RowStreamArguments& args, i64 row) const {
      Moments* const all = static_cast<Moments*>(args.moments);
      return *reinterpret_cast<PairMoments*>(all + row * args.outputs.channels + channel);
    }
  };

  TC_DEVICE explicit StripSums(const RowStreamArguments& args) {
    using Share = OutputShare<Config>;
    if (!Owner(args).exists) return;
    TC_NO_UNROLL
    for (u32 i = 0; i < kRun; ++i) {
      const Element pixel = Share::locate(args.mosaic, args.outputs, run() * kRun + i, slice());
      columns |= u32(Share::has_column(args.mosaic, args.outputs, pixel)) << i;
    }
  }

  // Adds the row at `staging`.
  TC_DEVICE void add_row(int staging) {
    const int first = staging + run() * kRun * Config::kRoundedPitch + pair() * sizeof(Pair);
    TC_UNROLL
    for (int i = 0; i < kRun; ++i) {
      Pair results = {};
      if (columns >> i & 1) results = lds_at<Pair>(first + i * Config::kRoundedPitch);
      TC_UNROLL
      for (int c = 0; c < 2; ++c) {
        const f32 value = to_float(results.get(c));
        sums[i][c] += value, squares[c] += value * value;
      }
    }
  }

  // Stores and clears the sums of the images in the band that holds `row` of the mosaic.
  TC_DEVICE void store_images(const RowStreamArguments& args, int row) {
    const Owner owner(args);
    const int piece = Strip<Config>(args.mosaic).index + quotient(row, args.mosaic.pitch[0]);
    const int own_run = owner.tile * kRuns + run(), pitch = args.mosaic.pitch[1].value;
    const i64 first_row = i64(piece) * (args.mosaic.tiles * kRuns + args.mosaic.across) + own_run;
    int image = own_run * kRun, column = take_digit(image, args.mosaic.pitch[1]);
    PairMoments moments = {};
    bool has_any = false;
    TC_UNROLL
    for (int i = 0; i < kRun; ++i) {
      has_any |= columns >> i & 1;
      TC_UNROLL
      for (int c = 0; c < 2; ++c) moments.channels[c].sum += sums[i][c], sums[i][c] = 0;
      if (++column < pitch && i + 1 < kRun) continue;
      if (has_any) owner.in_row(args, first_row + image) = moments;
      moments = {}, has_any = false, column = 0, ++image;
    }
  }

  // Stores the sums of each channel. It overwrites the start of LDS.
  TC_DEVICE void store_channels(const RowStreamArguments& args) const {
    PairMoments moments = {{{0, squares[0]}, {0, squares[1]}}};
    TC_UNROLL
    for (int i = 0; i < 2 * kRun; ++i) moments.channels[i % 2].sum += sums[i / 2][i % 2];
    PairMoments* const shared = &lds_at<PairMoments>(thread_index() * sizeof(PairMoments));
    barrier();
    *shared = moments;
    barrier();
    const Owner owner(args);
    if (run() > 0 || !owner.exists) return;
    TC_NO_UNROLL
    for (u32 other = 1; other < kRuns; ++other) {
      TC_UNROLL
      for (int c = 0; c < 2; ++c) moments.channels[c] += shared[other * kPairs].channels[c];
    }
    const i64 strip = Strip<Config>(args.mosaic).index;
    owner.in_row(args, strip * args.mosaic.tiles + owner.tile) = moments;
  }
};

}  // namespace tileconv::row_stream
