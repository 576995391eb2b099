// Adds up partial sums in f64, in an order fixed by the plan, and stores a problem's sums.
//
// A segment is one image, or the whole batch. Its partial sums are rows with the moments of every
// channel. A block takes kThreads / lanes adjacent totals. The reduction lanes of a total each add
// every lanes-th row, and are then added in LDS, with a barrier for each halving.
//
// A convolution's own partial sums miss what beta adds, and what a redo corrects. A block that
// finds either sums its channels of the stored output instead, which is slow.
#pragma once

#include "common/chunk.hpp"
#include "common/index.hpp"
#include "common/moments.hpp"

namespace tileconv {

struct WideMoments {
  f64 sum, squares;
};

// The numbers of the pieces of one segment along an axis.
struct PieceRange {
  i64 first, count;

  TC_DEVICE PieceRange(const Pieces& pieces, i64 segment) {
    const i64 start = segment * pieces.pitch, cuts = quotient(start, pieces.cut);
    first = segment + cuts;
    count = pieces.extent > 0 ? quotient(start + pieces.extent - 1, pieces.cut) - cuts + 1 : 0;
  }
};

// Adds a lane's share of `rows` values of `load(row)` to its `own`.
template <class Load>
TC_DEVICE void add_rows(const TotalArguments& args, WideMoments& own, int lane, i64 rows,
                        Load load) {
  constexpr int kInFlight = 16;
  TC_NO_UNROLL
  for (i64 first = lane; first < rows; first += kInFlight * args.lanes) {
    const int left = least<i64>(rows - first, kInFlight * args.lanes);
    Moments loaded[kInFlight];
    TC_UNROLL
    for (int i = 0; i < kInFlight; ++i)
      loaded[i] = load(first + (i * args.lanes < left ? i * args.lanes : 0));
    TC_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (i * args.lanes < left) own.sum += loaded[i].sum, own.squares += loaded[i].squares;
    }
  }
}

// Leaves the sum of all lanes in the `own` of lane 0.
TC_DEVICE void add_lanes(const TotalArguments& args, WideMoments& own, int lane) {
  WideMoments* const shared = &lds_at<WideMoments>(thread_index() * sizeof(WideMoments));
  TC_NO_UNROLL
  for (int half = args.lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) *shared = own;
    barrier();
    if (lane >= half) continue;
    const WideMoments other = shared[half * args.width.value];
    own.sum += other.sum, own.squares += other.squares;
  }
}

template <class T>
TC_DEVICE void store_total(const TotalArguments& args, void* data, i64 index, f64 total) {
  T* const to = static_cast<T*>(data) + index;
  const f32 value = args.alpha * f32(total) + (args.beta != 0 ? args.beta * to_float(*to) : 0);
  *to = round_run<T, 1>(&value).get(0);
}

template <class Config>
TC_DEVICE void total(const TotalArguments& args) {
  using T = typename Config::T;
  int lane = thread_index();
  const int column = take_digit(lane, args.width);
  const i64 index = block_index<i64, Config>() * args.width.value + column;
  const bool exists = index < args.totals, stores = exists && lane == 0;
  i64 segment = index;
  const i64 channel = take_digit(segment, args.channels), channels = args.channels.value;
  i64 band = segment;
  const PieceRange across(args.pieces[1], take_digit(band, args.across));
  const PieceRange down(args.pieces[0], band);

  pdl_launch_dependents();
  pdl_wait();
  WideMoments found = {};
  TC_NO_UNROLL
  for (i64 piece = down.first; exists && piece < down.first + down.count; ++piece) {
    const Moments* const first = static_cast<const Moments*>(args.partials) +
                                 (piece * args.band_rows + across.first) * channels + channel;
    add_rows(args, found, lane, across.count, [&](i64 row) { return first[row * channels]; });
  }
  add_lanes(args, found, lane);
  const StoredOutput& stored = args.stored;
  const bool is_suspect = stored.has_redo && stores && found.sum != found.sum;
  if (stored.data != nullptr && any_in_block<Config::kThreads>(stored.beta != 0 || is_suspect)) {
    const T* const first =
        static_cast<const T*>(stored.data) + segment * stored.pixels * stored.pitch + channel;
    barrier();
    found = {};
    add_rows(args, found, lane, exists ? stored.pixels : 0, [&](i64 pixel) {
      const f32 value = to_float(first[pixel * stored.pitch]);
      return Moments{value, value * value};
    });
    add_lanes(args, found, lane);
  }
  if (!stores) return;
  if (args.squares != nullptr) store_total<f32>(args, args.squares, index, found.squares);
  if (args.sums == nullptr) return;
  args.is_fp32 ? store_total<f32>(args, args.sums, index, found.sum)
               : store_total<T>(args, args.sums, index, found.sum);
}

}  // namespace tileconv
