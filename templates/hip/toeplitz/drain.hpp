// Takes a tile's accumulators through LDS to memory, in the order that the layout favours.
//
// A channel's accumulators take the early epilogue, and then replace its box in its plane, as
// [row of the patch][patch][column].
#pragma once

#include "common/epilogue.hpp"
#include "toeplitz/tile.hpp"

namespace tileconv::toeplitz {

template <class Config>
struct Drain {
  using T = typename Config::T;
  using Mma = typename Config::Mma;
  static constexpr int kRows = Config::kPatchRows;

  const ToeplitzArguments& args;
  const Tile& tile;
  int first_channel;
  u32 thread = thread_index();

  // Patches trade places so that four which are 1, 4 or 8 apart start in different banks.
  static TC_DEVICE int address(u32 patch, int row, int column) {
    return ((row * Config::kPatches + (patch ^ patch / 4)) * Mma::kN + column) * sizeof(f32);
  }

  // The output at a position of the tile.
  TC_DEVICE Element element(int channel, int slice, int row, int column) const {
    const Tiling& tiling = args.tiling;
    return {tile.image,
            first_channel + channel,
            {slice < tiling.extent[0] ? tile.coordinate(tiling, 0, slice) : -1,
             tile.coordinate(tiling, 1, row), tile.coordinate(tiling, 2, column)}};
  }

  TC_DEVICE bool exists(const Element& output) const {
    const auto& extent = args.outputs.extent;
    return output.channel < args.tiling.channels && within(output.at[0], extent[0]) &&
           output.at[1] < extent[1] && output.at[2] < extent[2];
  }

  TC_DEVICE i64 offset(const Element& output) const {
    const Side& side = args.outputs;
    u32 offset = 0;
    TC_UNROLL
    for (int a = 0; a < 3; ++a) offset += output.at[a] * side.strides[a];
    const auto plane =
        Choose<Config::kChannelsFirst, u64, u32>(output.channel) * side.channel_stride;
    return output.outer * side.image_stride + (plane + offset);
  }

  // The last activation that is applied early, and whether the plain stores suit the alignment.
  static constexpr Activation kLast = kEarlyUpTo<Config, kCommonActivations>;
  TC_DEVICE bool has_plain_stores() const {
    return Config::kChannelsFirst || args.outputs.vector == kChunk<T>;
  }

  TC_DEVICE void finish_early(int channel, Accumulator<Mma> (&acc)[kRows]) const {
    const auto for_each = [&](auto visit) {
      TC_UNROLL
      for (int i = 0; i < kRows * Mma::kD; ++i) visit(acc[i / Mma::kD].values[i % Mma::kD]);
    };
    if (!is_plain(args.output)) {
      const int in_layer = first_channel + channel;
      const Affine affine =
          channel_affine<Config>(args.output, in_layer, in_layer < args.tiling.channels);
      for_each([&](f32& each) { each = affine(each); });
      // One way through for every epilogue; with a branch around it, nvcc copies the accumulators.
      const bool is_early = has_plain_stores() & ends_early<kLast>(args.output);
      const u32 activation = is_early ? args.output.activation : u32(Activation::kIdentity);
      activate<T, kLast>(Activation(pinned(activation)), args.output.negative_slope, for_each);
    }
  }

  // Replaces the channel's box by `acc`, if `wanted`. A branch around this would keep the addresses
  // from being worked out while the multiplies finish.
  TC_DEVICE void stage(int channel, const Accumulator<Mma> (&acc)[kRows], bool wanted) const {
    sync_wave();  // the accumulators overwrite the box, which other lanes have read
    TC_UNROLL
    for (int e = 0; e < Mma::kD; e += Mma::kAccRun) {
      const Place place = Mma::d(lane_index(), e);
      TC_UNROLL
      for (int row = 0; row < kRows; ++row) {
        Pack<f32, Mma::kAccRun> run;
        TC_UNROLL
        for (int i = 0; i < Mma::kAccRun; ++i) run.put(i, acc[row].values[e + i]);
        store_lds_if(wanted, plane<Config>(channel) + address(place.row, row, place.column), run);
      }
    }
  }

  // In channels-last a lane takes eight channels of one column of a patch. It walks down every
  // kShares-th row, in kSteps steps.
  static constexpr u32 kGroups = Config::kChannels / kChunk<T>,
                       kSpots = kGroups * Config::kPatches * Mma::kN;
  static constexpr u32 kShares = Config::kThreads > kSpots ? Config::kThreads / kSpots : 1;
  static constexpr int kSteps = (kRows + kShares - 1) / kShares;

  struct Column {
    // The first row's chunk in memory, and in LDS.
    Run top;
    int staged;
    // The elements from one step to the next, and the rows of the output from the first on.
    u32 pitch;
    int share, row_step, rows;

    TC_DEVICE bool has(int step) const {
      return share + step * kShares < kRows && step * row_step < rows;
    }

    TC_DEVICE void read(int step, f32* values) const {
      const int row =
          kRows % kShares == 0 ? step * kShares : least<int>(step * kShares, kRows - 1 - share);
      TC_UNROLL
      for (int c = 0; c < kChunk<T>; ++c) {
        values[c] = lds_at<f32>(staged + address(0, row, 0) + c * Config::kPlaneBytes);
      }
    }
  };

  template <class Visit>
  TC_DEVICE void for_each_column(Visit visit) const {
    const int row_step = kShares * args.tiling.dilation[1];
    TC_NO_UNROLL
    for (u32 spot = thread; spot < kShares * kSpots; spot += Config::kThreads) {
      const int channel = spot % kGroups * kChunk<T>, column = spot / kGroups % Mma::kN;
      const int index = spot / kGroups / Mma::kN % Config::kPatches,
                share = spot / kSpots % kShares;
      const Patch<Config> patch(args.tiling, index);
      Element output = element(channel, patch.slice, patch.row + share, patch.column + column);
      if (!exists(output) || share >= kRows) continue;
      visit(Column{{offset(output), output.channel, args.tiling.channels - output.channel},
                   plane<Config>(channel) + address(index, share, column),
                   u32(row_step * args.outputs.strides[1]),
                   share,
                   row_step,
                   args.outputs.extent[1] - output.at[1]});
    }
  }

  TC_DEVICE void store_columns() const {
    for_each_column([&](const Column& column) {
      T* const to = settled(static_cast<T*>(args.output.data) + column.top.offset);
      TC_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        f32 values[kChunk<T>];
        column.read(step, values);
        if (column.has(step)) store_run(to + step * column.pitch, values);
      }
    });
  }

  TC_DEVICE void store_columns_late() const {
    for_each_column([&](const Column& column) {
      const auto [top, channel, count] = column.top;
      TC_NO_UNROLL
      for (int step = 0; step < kSteps && column.has(step); ++step) {
        const ChannelRuns<T> chunk{{{top + step * column.pitch, channel, count}},
                                   args.outputs.vector};
        store_late<Config>(args.output, chunk, [&](f32* values) { column.read(step, values); });
      }
    });
  }

  TC_DEVICE int channels() const {
    return least(Config::kChannels, args.tiling.channels - first_channel);
  }

  // In channels-first, lanes take runs of columns in the order of memory, and each walks over the
  // channels. Calls `visit(offset, place in a plane of LDS)` for the first channel.
  template <int kRun, class Visit>
  TC_DEVICE void for_each_run(Visit visit) const {
    const Tiling& tiling = args.tiling;
    TC_NO_UNROLL
    for (int first = thread * kRun; first < Config::kPatches * kRows * Mma::kN;
         first += Config::kThreads * kRun) {
      int slice = first;
      const u32 column = take_digit(slice, tiling.columns), row = take_digit(slice, tiling.rows);
      const Element output = element(0, slice, row, column);
      if (!exists(output)) continue;
      const int patch = Patch<Config>::holding(tiling, slice, row, column);
      visit(offset(output), address(patch, row % kRows, column % Mma::kN));
    }
  }

  template <int kRun>
  static TC_DEVICE void read_run(int channel, int from, f32* values) {
    const auto run = lds_at<Pack<f32, kRun>>(plane<Config>(channel) + from);
    TC_UNROLL
    for (int i = 0; i < kRun; ++i) values[i] = run.get(i);
  }

  template <int kRun>
  TC_DEVICE void store_planes() const {
    for_each_run<kRun>([&](i64 top, int from) {
      T* const to = settled(static_cast<T*>(args.output.data) + top);
      const auto store = [&](int channel) {
        f32 values[kRun];
        read_run<kRun>(channel, from, values);
        store_run(to + u32(channel * args.outputs.channel_stride), values);
      };
      if (channels() == Config::kChannels) {
        TC_UNROLL
        for (int c = 0; c < Config::kChannels; ++c) store(c);
      } else {
        TC_NO_UNROLL
        for (int c = 0; c < channels(); ++c) store(c);
      }
    });
  }

  // A late step takes runs of four pixels, in as many planes as make a chunk.
  TC_DEVICE void store_runs_late() const {
    constexpr int kRun = 4, kAtOnce = kChunk<T> / kRun;
    for_each_run<kRun>([&](i64 top, int from) {
      TC_NO_UNROLL
      for (int first = 0; first < channels(); first += kAtOnce) {
        Runs<T, Along::kPixels, kRun, kAtOnce> runs;
        TC_UNROLL
        for (int r = 0, c = first; r < kAtOnce; ++r, ++c) {
          runs.runs[r] = {top + u32(c * args.outputs.channel_stride), first_channel + c,
                          c < channels() ? kRun : 0};
        }
        store_late<Config>(args.output, runs, [&](f32* values) {
          TC_UNROLL
          for (int r = 0; r < kAtOnce; ++r) read_run<kRun>(first + r, from, values + r * kRun);
        });
      }
    });
  }

  // Where planes are less aligned, a late step takes one pixel of a chunk of channels.
  TC_DEVICE void store_pixels_late() const {
    const int pitch = args.outputs.channel_stride;
    for_each_run<1>([&](i64 top, int from) {
      TC_NO_UNROLL
      for (int first = 0; first < channels(); first += kChunk<T>) {
        const Run run = {top + u32(first * pitch), first_channel + first, channels() - first};
        store_late<Config>(args.output, ChannelRuns<T>{{run}, 1, pitch}, [&](f32* values) {
          TC_UNROLL
          for (int c = 0; c < kChunk<T>; ++c) read_run<1>(first + c, from, values + c);
        });
      }
    });
  }

  // Asks L2 for what the epilogue will read in this tile.
  TC_DEVICE void prefetch() const {
    const auto walk = [&](i64 top, u32 pitch, auto has) {
      TC_NO_UNROLL
      for (int step = 0; has(step); ++step)
        prefetch_inputs<Config>(args.output, top + step * pitch);
    };
    if constexpr (Config::kChannelsFirst) {
      for_each_run<Mma::kN>([&](i64 top, int) {
        walk(top, args.outputs.channel_stride, [&](int c) { return c < channels(); });
      });
    } else {
      for_each_column([&](const Column& column) {
        walk(column.top.offset, column.pitch, [&](int step) { return column.has(step); });
      });
    }
  }

  // This drain, with nothing in common with what came before. What the late epilogue works out then
  // takes no registers from the multiplies.
  TC_DEVICE Drain anew() const { return {afresh(args), tile, first_channel, pinned(thread)}; }

  TC_DEVICE void store() const {
    const int vector = args.outputs.vector;
    const bool is_finished = has_plain_stores() && ends_early<kLast>(args.output);
    if constexpr (!Config::kChannelsFirst) {
      is_finished ? store_columns() : anew().store_columns_late();
    } else if (!is_finished) {
      vector == 4 ? anew().store_runs_late() : anew().store_pixels_late();
    } else {
      vector == 4 ? store_planes<4>() : vector == 2 ? store_planes<2>() : store_planes<1>();
    }
  }
};

}  // namespace tileconv::toeplitz
