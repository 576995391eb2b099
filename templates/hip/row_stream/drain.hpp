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
template <class Value, int kCount>
TC_DEVICE Value pick(const Value (&array)[kCount], int index) {
  Value value = array[0];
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
  const bool plain = is_plain(args.output);
  // The first (row of the strip, pass) that this thread has left to `repair`.
  static constexpr int kClean = 0x7fffffff;
  int first_tainted = kClean;

  TC_DEVICE Drain(const RowStreamArguments& args, const Strip<Config>& strip)
      : args(args),
        strip(strip),
        share(args.mosaic, args.outputs),
        cursor(args.mosaic, args.outputs, strip.first) {}

  // Stores row `row` of the strip; rows come in order.
  TC_DEVICE void store_row(const Staging<Config::kPixelPitch>& staging, int row) {
    // Hands the sums of one pixel to `store`, if the pixel exists and they can be trusted.
    const auto take = [&](int pass, int height, auto store) {
      if (!cursor.reaches(args.outputs, height)) return;
      f32 v[kChunk<T>];
      staging.read(share.pixel_index(pass), share.chunk * kChunk<T>, v);
      const f32 all = ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
      if (!is_finite(all)) first_tainted = least(first_tainted, row * Share::kPasses + pass);
      if (first_tainted == kClean) store(v);
    };
    const int count = Config::kAligned ? kChunk<T> : share.count;
    const int vector = Config::kAligned ? kChunk<T> : args.outputs.vector;
    if (plain) {
      TC_UNROLL
      for (int pass = 0; pass < Share::kPasses; ++pass) {
        take(pass, share.heights[pass], [&](f32(&values)[kChunk<T>]) {
          T* const to = reinterpret_cast<T*>(cursor.pointer + share.offsets[pass]);
          store_chunk(to, round_chunk<T>(values), count, vector);
        });
      }
    } else {
      TC_NO_UNROLL
      for (int pass = 0; pass < Share::kPasses; ++pass) {
        take(pass, pick(share.heights, pass), [&](f32(&values)[kChunk<T>]) {
          const T* to = reinterpret_cast<T*>(cursor.pointer + pick(share.offsets, pass));
          const i64 offset = to - static_cast<T*>(args.output.data);
          store_channels<T>(args.output, offset, share.channel, values, count, vector);
        });
      }
    }
    cursor.advance(args.outputs);
  }

  TC_DEVICE void repair() const {
    const Side& side = args.outputs;
    TC_NO_UNROLL
    for (int item = first_tainted; item < strip.rows * Share::kPasses; ++item) {
      int band = strip.first + item / Share::kPasses;
      Element pixel = share.locate(args.mosaic, side, item % Share::kPasses);
      pixel.at[1] += take_digit(band, args.mosaic.pitch[0]) * side.row_step;
      bool real = share.takes_part(item % Share::kPasses) && pixel.outer < args.mosaic.across;
      pixel.outer += band * args.mosaic.across;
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
