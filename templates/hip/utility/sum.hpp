// Sums a tensor and its squares over pixels, for each channel, into partial sums for total.hpp.
//
// A segment is one image, or the whole batch. A block takes one part of a segment, in `width`
// columns. A column is a chunk of channels, or one channel that is read in chunks of pixels. Each
// of its reduction lanes adds up every lanes-th item, and the lanes are added after the only
// barrier.
#pragma once

#include "common/chunk.hpp"
#include "common/index.hpp"
#include "common/moments.hpp"

namespace tileconv {

// Where an item lies in its segment.
TC_DEVICE i64 item_offset(const SumArguments& args, i64 item) {
  i64 offset = 0;
  TC_NO_UNROLL
  for (int a = 0; a < args.last_axis; ++a) {
    offset += take_digit(item, args.extents[a]) * args.strides[a];
  }
  return offset + item * args.strides[args.last_axis];
}

template <class T>
TC_DEVICE Chunk<T> as_chunk(const Chunk<T>& chunk) {
  return chunk;
}
template <class T>
TC_DEVICE Chunk<T> as_chunk(const Spread<T>& spread) {
  return spread.chunk();
}

// Adds up every lanes-th item from `item` to `end`. `load(exists, offset)` fetches one, or zeros.
template <class T, class Load>
TC_DEVICE void add_items(const SumArguments& args, i64 item, i64 end, Moments (&moments)[kChunk<T>],
                         Load load) {
  constexpr int kInFlight = 4;
  TC_NO_UNROLL
  while (item < end) {
    decltype(load(true, 0)) loaded[kInFlight];
    TC_UNROLL
    for (int i = 0; i < kInFlight; ++i, item += args.lanes) {
      loaded[i] = load(item < end, item_offset(args, item));
    }
    TC_UNROLL
    for (int i = 0; i < kInFlight; ++i) add_chunk(moments, as_chunk(loaded[i]));
  }
}

template <class Config, class T>
TC_DEVICE void sum_part(const SumArguments& args) {
  i64 row = block_index<i64, Config>();
  const i64 first_column = take_digit(row, args.blocks_across) * args.width;
  if (row >= args.rows) return;
  i64 segment = row;
  const i64 first = take_digit(segment, args.parts) * args.part_items;
  int slow = thread_index();
  const int fast = take_digit(slow, args.adjacent_threads);
  const int lane = args.lanes_are_adjacent ? fast : slow;
  const int column = args.lanes_are_adjacent ? slow : fast;
  const i64 channel = (first_column + column) * args.column_channels;
  const int count = least<i64>(args.column_channels, args.channels - channel);
  const bool takes_part = count > 0 && lane < args.lanes && column < args.width;
  const i64 end = takes_part ? least(first + args.part_items, args.items) : 0;
  const T* const from = static_cast<const T*>(args.data) + segment * args.segment_stride +
                        channel * args.channel_stride;

  Moments moments[kChunk<T>] = {};
  if (args.loads_chunks) {
    add_items<T>(args, first + lane, end, moments, [&](bool exists, i64 offset) {
      return load_runs<kChunk<T>>(from + offset, exists);
    });
  } else {
    add_items<T>(args, first + lane, end, moments, [&](bool exists, i64 offset) {
      return Spread<T>::load(from + offset, exists ? count : 0, int(args.channel_stride));
    });
  }

  // LDS has a row of the block's channels for each lane. An odd pitch spreads lanes over the banks.
  const int block_channels = args.width * args.column_channels, pitch = block_channels | 1;
  const auto shared = [&](int of_lane, int at) -> Moments& {
    return lds_at<Moments>((of_lane * pitch + at) * sizeof(Moments));
  };
  TC_UNROLL
  for (int i = kChunk<T> - 1; i >= 0; --i) {
    if (i > 0 && args.column_channels == 1) moments[0] += moments[i];
    if (takes_part && i < count) shared(lane, column * args.column_channels + i) = moments[i];
  }
  barrier();
  const i64 first_channel = first_column * args.column_channels;
  Moments* const to = static_cast<Moments*>(args.partials) + row * args.channels + first_channel;
  const int written = least<i64>(block_channels, args.channels - first_channel);
  TC_NO_UNROLL
  for (int at = thread_index(); at < written; at += Config::kThreads) {
    Moments total = {};
    TC_UNROLL_BY(4)
    for (int each = 0; each < args.lanes; ++each) total += shared(each, at);
    to[at] = total;
  }
}

template <class Config>
TC_DEVICE void sum(const SumArguments& args) {
  pdl_launch_dependents();
  pdl_wait();
  using T = typename Config::T;
  kSame<T, f32> || args.is_fp32 ? sum_part<Config, f32>(args) : sum_part<Config, T>(args);
}

}  // namespace tileconv
