// Takes completed rows from LDS to memory.
//
// A thread that meets a sum that is not finite stores nothing from that row on, and computes its
// share of those rows again after the main loop. That keeps the slow path's registers out of the
// loop.
#pragma once

#include "common/epilogue.hpp"
#include "common/staging.hpp"
#include "row_stream/mosaic.hpp"

namespace tileconv::row_stream {

// array[index], without moving the array out of registers.
template <int kCount>
TC_DEVICE int pick(const int (&array)[kCount], int index) {
  int value = array[0];
  TC_UNROLL
  for (int i = 1; i < kCount; ++i) value = i == index ? array[i] : value;
  return value;
}

template <class Config>
struct Drain {
  using T = typename Config::T;
  using Share = OutputShare<Config>;

  const RowStreamArguments& args;
  const Strip<Config>& strip;
  Share share;
  RowCursor cursor;
  // The first (row of the strip, pass) that this thread has left to `repair`.
  static constexpr int kClean = 0x7fffffff;
  int first_tainted = kClean;

  TC_DEVICE Drain(const RowStreamArguments& args, const Strip<Config>& strip)
      : args(args),
        strip(strip),
        share(args.mosaic, args.outputs),
        cursor(args.mosaic, strip.first) {}

  TC_DEVICE void store_row(const Staging<Config::kPixelPitch>& staging) {
    const i64 row = cursor.offset(args.outputs);
    const int count = Config::kAligned ? kChunk<T> : share.count;
    const int vector = Config::kAligned ? kChunk<T> : args.outputs.vector;
    if (is_plain(args.output)) {
      T* const first = static_cast<T*>(args.output.data) + row;
      TC_UNROLL
      for (int pass = 0; pass < Share::kPasses; ++pass) {
        take(staging, pass, share.heights[pass], [&](f32(&values)[kChunk<T>]) {
          store_chunk(first + share.offsets[pass], round_chunk<T>(values), count, vector);
        });
      }
    } else {
      TC_NO_UNROLL
      for (int pass = 0; pass < Share::kPasses; ++pass) {
        take(staging, pass, pick(share.heights, pass), [&](f32(&values)[kChunk<T>]) {
          store_channels<T>(args.output, row + pick(share.offsets, pass), share.channel, values,
                            count, vector);
        });
      }
    }
    cursor.advance(args.mosaic);
  }

  // Hands the sums of one pixel to `store`, if the pixel exists and they can be trusted.
  template <class Store>
  TC_DEVICE void take(const Staging<Config::kPixelPitch>& staging, int pass, int height,
                      Store store) {
    if (!cursor.reaches(args.outputs, height)) return;
    f32 values[kChunk<T>];
    staging.read(share.pixel_index(pass), share.chunk * kChunk<T>, values);
    const f32 all = ((values[0] + values[1]) + (values[2] + values[3])) +
                    ((values[4] + values[5]) + (values[6] + values[7]));
    const int item = (cursor.index(args.mosaic) - strip.first) * Share::kPasses + pass;
    if (is_finite(all) && first_tainted == kClean) {
      store(values);
    } else {
      first_tainted = least(first_tainted, item);
    }
  }

  TC_DEVICE void repair() const {
    const Side& side = args.outputs;
    TC_NO_UNROLL
    for (int item = first_tainted; item < strip.rows * Share::kPasses; ++item) {
      const RowCursor row(args.mosaic, strip.first + item / Share::kPasses);
      Element pixel = share.locate(args.mosaic, side, item % Share::kPasses);
      pixel.at[1] += row.height(side);
      bool real = share.takes_part(item % Share::kPasses) && pixel.outer < args.mosaic.across;
      pixel.outer += row.band * args.mosaic.across;
      i64 offset = pixel.outer * args.output.strides[0];
      TC_UNROLL
      for (int a = 0; a < 3; ++a) {
        real &= within(pixel.at[a], side.extent[a]);
        offset += i64(pixel.at[a]) * side.strides[a];
      }
      TC_NO_UNROLL
      for (int i = 0; real && i < least(share.count, kChunk<T>); ++i, ++pixel.channel) {
        const f32 sum = recompute_activation<T, Config::kBackwardData>(args.definition, pixel);
        store_element<T>(args.output, offset + pixel.channel, pixel.channel, sum);
      }
    }
  }
};

}  // namespace tileconv::row_stream
