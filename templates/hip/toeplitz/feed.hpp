// Brings boxes from memory into the planes of LDS, and walks a block over its tiles.
//
// The unit is a brick of four columns by eight channels, which one lane reads in either layout and
// writes as eight runs of columns. Channels-last is thus transposed in registers. The box's rows
// are cut into kRounds rounds, and a lane takes the brick at the same spot in each.
#pragma once

#include "toeplitz/box.hpp"

namespace tileconv::toeplitz {

template <class Config, bool kInputs>
struct Feed {
  using T = typename Config::T;
  using Box = toeplitz::Box<Config, kInputs>;
  static constexpr int kColumns = Config::kBrickColumns, kChannels = kChunk<T>,
                       kGroups = Config::kChannels / kChannels;
  static constexpr bool kPlanar = Config::kChannelsFirst;
  // In a row that is spread out by two, an element and its zero count as an access of two.
  static constexpr bool kSpreadPairs = kPlanar && Box::spread(2) == 2;
  static constexpr int kWidest = kSpreadPairs ? 2 : kPlanar ? kColumns : kChannels;
  static constexpr int kRounds = kInputs ? Config::kInputRounds : Config::kGradientRounds;
  // The narrowest access that is prefetched into registers.
  static constexpr int kNarrowestHeld = kPlanar ? 2 : kWidest;
  // Backward-weight must know of a NaN or an infinity in x before it multiplies.
  static constexpr bool kWatched = Config::kBackwardWeight && kInputs;
  using Brick = Pack<T, kColumns * kChannels>;

  static TC_DEVICE constexpr int element(int column, int channel) {
    return kPlanar ? channel * kColumns + column : column * kChannels + channel;
  }

  // A brick's place in a round. Lanes follow a row where it is contiguous, and else LDS's banks.
  struct Spot {
    int channel, slice, row, column;

    TC_DEVICE Spot(const Side& side, u32 index) {
      if constexpr (kPlanar) {
        channel = index;
        column = take_digit(channel, side.bricks_across) * kColumns;
        row = take_digit(channel, side.round_rows);
        slice = take_digit(channel, side.slices);
        channel *= kChannels;
      } else {
        channel = index % kGroups * kChannels;
        slice = index / kGroups / 2;
        row = take_digit(slice, side.round_rows);
        column = take_digit(slice, side.chunks_across) * 8 + index / kGroups % 2 * kColumns;
      }
    }
  };

  const ToeplitzArguments& args;
  const Block<Config>& block;
  Brick held[kRounds];

  TC_DEVICE const Side& side() const { return kInputs ? args.inputs : args.outputs; }

  TC_DEVICE int row_in(int round, const Spot& spot) const {
    return spot.row + round * int(side().round_rows.value);
  }

  // Loads one brick from memory, or returns zeros unless `wanted`.
  template <int kVector>
  TC_DEVICE Brick read(const Tile& tile, const Spot& spot, int round, bool wanted) const {
    const Side& side = this->side();
    const Box box(args, block, tile);
    const int channel = block.channel + spot.channel;
    const int slice = box.index(0, spot.slice), row = box.index(1, row_in(round, spot));
    const bool real_row = wanted & (row_in(round, spot) < side.size[1]) &
                          within(slice, side.extent[0]) & within(row, side.extent[1]);
    const u32 channel_stride = kPlanar ? side.channel_stride : 1;
    const u32 column_stride = kPlanar ? 1 : side.strides[2];
    const T* const image = static_cast<const T*>(side.data) + tile.image * side.image_stride;
    const auto plane = Choose<kPlanar, u64, u32>(channel) * channel_stride;
    const T* const line =
        settled(image + (plane + (slice * side.strides[0] + row * side.strides[1])));
    Brick brick = {};
    TC_UNROLL
    for (int c = 0; c < kChannels; c += kPlanar ? 1 : kVector) {
      const int columns = (real_row & (channel + c < args.tiling.channels)) ? side.extent[2] : 0;
      TC_UNROLL
      for (int i = 0; i < kColumns; i += kPlanar ? kVector : 1) {
        const int column = box.index(2, spot.column + i);
        const bool exists = within(column, columns);
        const T* const from = line + c * channel_stride + column * column_stride;
        if constexpr (kVector == 1 || kSpreadPairs) {
          brick.put(element(i, c), value_if(exists, from));
        } else {
          read_if<kVector>(exists, brick, element(i, c), from);
        }
      }
    }
    return brick;
  }

  TC_DEVICE void write(const Brick& brick, const Tile& tile, const Spot& spot, int round) const {
    const Box box(args, block, tile);
    const int row = row_in(round, spot);
    if (row >= side().size[1]) return;
    const int to = plane<Config>(spot.channel) + spot.column % 8u * sizeof(T) +
                   box.offset(spot.slice, row - box.shift[1], spot.column);
    TC_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      Pack<T, kColumns> run;
      TC_UNROLL
      for (int i = 0; i < run.kWords; ++i) {
        const auto word = [&](int column) { return brick.words[element(column, c) / 2]; };
        run.words[i] = kPlanar ? word(2 * i) : join_halves(word(2 * i), word(2 * i + 1), c % 2);
      }
      lds_at<Pack<T, kColumns>>(to + c * Config::kPlaneBytes) = run;
    }
  }

  // Starts the bricks of the lane's first spot on their way into registers.
  TC_DEVICE void start(const Tile& tile, bool exists) {
    const Spot spot(side(), thread_index());
    const int vector = side().vector;
    const bool wanted = exists & (thread_index() < side().spots) & (vector >= kNarrowestHeld);
    if (vector == kWidest || kNarrowestHeld == kWidest) {
      TC_UNROLL
      for (int i = 0; i < kRounds; ++i) held[i] = read<kWidest>(tile, spot, i, wanted);
    } else {
      TC_UNROLL
      for (int i = 0; i < kRounds; ++i) held[i] = read<kNarrowestHeld>(tile, spot, i, wanted);
    }
  }

  // Issues the loads of `start` again, for the tile with this number.
  TC_DEVICE void restart(int index) {
    const ToeplitzArguments& same = afresh(args);
    const Block<Config> same_block(same.tiling);
    Feed fresh{same, same_block};
    fresh.start({same.tiling, index}, index < same.tiling.count);
    __builtin_memcpy(held, fresh.held, sizeof(held));
  }

  // Whether the tile's x may meet a structural zero: in a patch that passes the edge of dy, or in
  // one that is not in use but lies within a deep box.
  TC_DEVICE bool overhangs(const Tile& tile) const {
    bool found = Config::kDims == 3;
    TC_UNROLL
    for (int a = 1; a < 3; ++a) {
      found |= tile.coordinate(args.tiling, a, args.tiling.extent[a] - 1) >= args.outputs.extent[a];
    }
    return found;
  }

  // Writes the bricks that `start` has read to LDS, and then loads and writes the rest of the box.
  TC_DEVICE void finish(const Tile& tile, NonFiniteDetector<T>& detector) const {
    const int vector = side().vector, spots = side().spots;
    const int started = vector >= kNarrowestHeld ? least(spots, Config::kThreads) : 0;
    if (thread_index() < started) {
      const Spot spot(side(), thread_index());
      TC_UNROLL
      for (int i = 0; i < kRounds; ++i) write(held[i], tile, spot, i);
      if (kWatched && overhangs(tile)) {
        TC_UNROLL
        for (const Brick& brick : held) detector.see(brick);
      }
    }
    TC_NO_UNROLL
    for (u32 index = started * kRounds + thread_index(); index < spots * kRounds;
         index += Config::kThreads) {
      const Spot spot(side(), index / kRounds);
      const int round = index % kRounds;
      const Brick brick = vector == kWidest        ? read<kWidest>(tile, spot, round, true)
                          : vector == 1 || kPlanar ? read<1>(tile, spot, round, true)
                                                   : read<2>(tile, spot, round, true);
      write(brick, tile, spot, round);
      if (kWatched && overhangs(tile)) detector.see(brick);
    }
  }
};

// Calls `prepare()` once, and `consume(tile, tainted, restart)` for each of the block's tiles, with
// a barrier before and after. In backward-weight, `tainted` says that a NaN or an infinity of x may
// meet a structural zero. The `mem` pipeline has the next tile's loads in flight meanwhile. A rare
// path that needs their registers ends with `restart()`, which issues them again.
template <class Config, class Prepare, class Consume, class... Feeds>
TC_DEVICE void walk_tiles(const Tiling& tiling, const Block<Config>& block, Prepare prepare,
                          Consume consume, Feeds&&... feeds) {
  constexpr bool kAhead = kSame<typename Config::Pipeline, pipeline::Mem>;
  write_zeros<Config>();
  pdl_wait();
  // The first iteration has no tile and only starts the next, which saves a copy of that code.
  Tile tile(tiling, 0);
  bool is_first = true;
  TC_NO_UNROLL
  for (int index = block.split;; index += tiling.splits) {
    const Tile next(tiling, index);
    NonFiniteDetector<typename Config::T> detector;
    if (!is_first) {
      if constexpr (kAhead) {
        (feeds.finish(tile, detector), ...);
      } else {
        ((feeds.start(tile, true), feeds.finish(tile, detector)), ...);
      }
    }
    if constexpr (kAhead) (feeds.start(next, index < tiling.count), ...);
    const auto restart = [&] {
      if constexpr (kAhead) (feeds.restart(index), ...);
    };
    if (index >= tiling.count) pdl_launch_dependents();
    if (is_first) {
      prepare();
    } else {
      bool tainted = false;
      if constexpr (Config::kBackwardWeight) {
        tainted = barrier_any<Config::kThreads>(detector.saw_non_finite(), Config::kVotesOffset);
      } else {
        barrier();
      }
      consume(tile, tainted, restart);
      barrier();
    }
    if (index >= tiling.count) break;
    tile = next;
    is_first = false;
  }
}

}  // namespace tileconv::toeplitz
