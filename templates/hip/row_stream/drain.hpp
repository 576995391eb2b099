// Takes completed rows from LDS to memory. Chunks with a NaN are noted as suspects, since a
// structural zero may have caused it.
#pragma once

#include "common/epilogue.hpp"
#include "common/staging.hpp"
#include "row_stream/share.hpp"

namespace tileconv::row_stream {

// array[index], without moving the array out of registers.
template <class Value, int kCount>
TC_DEVICE Value pick(const Value (&array)[kCount], int index) {
  Value value = array[0];
  TC_UNROLL
  for (int i = 1; i < kCount; ++i) value = i == index ? opaque(array[i]) : value;
  return value;
}

// The first and last of a thread's chunks that showed a NaN, numbered by row in the strip and pass.
struct Suspects {
  static constexpr int kNone = 0x7fffffff;
  int first = kNone, last = -1;

  TC_DEVICE void note(bool is_suspect, int item) {
    if (is_suspect) first = least(first, item), last = item;
  }
};

template <class Config>
struct Drain {
  using T = typename Config::T;
  using Share = OutputShare<Config>;
  using Rounded = RoundedStaging<T, Config::kRoundedPitch>;
  using Exact = Staging<Config::kStagingPitch>;

  const RowStreamArguments& args;
  Share share;
  // Starts kRing rows early, since that many steps pass before the first row is complete.
  RowCursor cursor;
  Suspects suspects;

  TC_DEVICE Drain(const RowStreamArguments& args, int first_row)
      : args(args),
        share(args.mosaic, args.outputs),
        cursor(args.mosaic, args.outputs, sizeof(T), first_row, Config::kRing) {}

  // Stores row `row` of the strip, which has been through the epilogue. It takes no branch, so the
  // compiler can spread it among the multiplies.
  TC_DEVICE void store(const Rounded& staging, int row) {
    TC_UNROLL
    for (int pass = 0; pass < Share::kPasses; ++pass) {
      const bool real = (row >= 0) & cursor.reaches(args.outputs, share.heights[pass]);
      const Chunk<T> chunk = staging.read(staged_pixel(pass), staged_chunk(pass));
      inspect(real, [&](int i) { return to_float(chunk.get(i)); }, row * Share::kPasses + pass);
      T* const to = reinterpret_cast<T*>(cursor.pointer + share.offsets[pass]);
      const int count = real ? share.counts[pass] : 0;
      if constexpr (Share::kPlanar) {
        store_spread(to, chunk, count, args.outputs.channel_stride);
      } else {
        store_chunk(to, chunk, count, Share::vector(args.outputs));
      }
    }
    cursor.advance(args.outputs);
  }

  // Asks L2 for what the epilogue will read a few rows after `row`, in a strip of `rows`.
  TC_DEVICE void prefetch(int row, int rows) const {
    constexpr int kAhead = 2;
    if (!within(row + kAhead, rows)) return;
    RowCursor ahead = cursor;
    TC_UNROLL
    for (int i = 0; i < kAhead; ++i) ahead.advance(args.outputs);
    // Neighbours in a plane share their sectors, so each asks for another of the chunk's channels.
    const int own = Share::kPlanar ? thread_index() % kChunk<T> : 0;
    TC_UNROLL
    for (int pass = 0; pass < Share::kPasses; ++pass) {
      if (!ahead.reaches(args.outputs, share.heights[pass]) || own >= share.counts[pass]) continue;
      prefetch_inputs<Config>(args.output, offset(ahead, share.offsets[pass]) + i64(own) * pitch());
    }
  }

  // Stores a row in fp32 through the late epilogue. If that reads the output, the chunks from the
  // first suspect on are left as they are, for the redo.
  TC_DEVICE void store(const Exact& staging, int row) {
    const bool in_place = args.has_structural_zeros && reads_output(args.output);
    for_each_chunk(row, [&](ChannelRuns<T>& chunk, int pass, int item) {
      LateEpilogue<Config, ChannelRuns<T>> late(args.output, chunk);
      f32 values[kChunk<T>];
      read(staging, pass, values);
      inspect(true, [&](int i) { return values[i]; }, item);
      const bool waits = in_place && suspects.first != Suspects::kNone;
      suspects.note(waits, item);
      if (waits) return;
      late.apply(values);
      chunk.store(args.output.data, values);
    });
  }

  // Stores the chunks of a row of bare accumulators for which `is_wanted(values, number of the
  // chunk)`. An epilogue takes them an element at a time, which keeps its code small.
  template <class IsWanted>
  TC_DEVICE void store_wanted(const Exact& staging, int row, IsWanted is_wanted) {
    for_each_chunk(row, [&](ChannelRuns<T>& chunk, int pass, int item) {
      f32 values[kChunk<T>];
      read(staging, pass, values);
      if (!is_wanted(values, item)) return;
      if (is_plain(args.output)) return chunk.store(args.output.data, values);
      const auto [first, channel, count] = chunk.runs[0];
      TC_NO_UNROLL
      for (int i = 0; i < least(count, kChunk<T>); ++i, rotate(values)) {
        store_element<Config>(args.output, first + i64(i) * pitch(), channel + i, values[0]);
      }
    });
  }

  // Calls `visit(chunk, pass, number of the chunk)` for the thread's chunks of the next row.
  template <class Visit>
  TC_DEVICE void for_each_chunk(int row, Visit visit) {
    TC_NO_UNROLL
    for (int pass = 0; pass < Share::kPasses && row >= 0; ++pass) {
      if (!cursor.reaches(args.outputs, pick(share.heights, pass))) continue;
      const Run run = {offset(cursor, pick(share.offsets, pass)),
                       Share::channels_from(args.mosaic, args.outputs, pass).first,
                       pick(share.counts, pass)};
      ChannelRuns<T> chunk{{run}, Share::kPlanar ? 1 : Share::vector(args.outputs), pitch()};
      visit(chunk, pass, row * Share::kPasses + pass);
    }
    cursor.advance(args.outputs);
  }

  TC_DEVICE int pitch() const { return Share::channel_stride(args.outputs); }

  // The offset in the output of what lies `bytes` from a cursor.
  TC_DEVICE i64 offset(const RowCursor& from, u32 bytes) const {
    return reinterpret_cast<T*>(from.pointer + bytes) - static_cast<T*>(args.output.data);
  }

  TC_DEVICE void read(const Exact& staging, int pass, f32 (&values)[kChunk<T>]) const {
    staging.template read<kChunk<T>>(staged_pixel(pass), staged_chunk(pass) * kChunk<T>, values);
  }

  TC_DEVICE u32 staged_pixel(int pass) const {
    return share.takes_part(pass) ? share.pixel_index(pass) : 0;
  }

  TC_DEVICE u32 staged_chunk(int pass) const {
    return least(share.chunk(pass), Share::kChunks - 1);
  }

  // Notes a chunk that shows a NaN. Where all its channels multiply the same inputs, the two ends
  // speak for the rest: an input outside any channel's group is outside the group of one end.
  template <class Value>
  TC_DEVICE void inspect(bool real, Value value, int item) {
    bool found = false;
    TC_UNROLL
    for (int i = 0; i < kChunk<T>; i += Config::kTerm == 1 ? 1 : kChunk<T> - 1) {
      found |= is_nan(value(i));
    }
    suspects.note(real & found, item);
  }
};

}  // namespace tileconv::row_stream
