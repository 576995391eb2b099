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

template <class Config>
struct Drain {
  using T = typename Config::T;
  using Share = OutputShare<Config>;

  const RowStreamArguments& args;
  const Strip<Config>& strip;
  Share share;
  RowCursor cursor;
  // Counts the (row, pass) pairs that this thread has stored or had no need to.
  int done = 0;
  bool tainted = false;

  TC_DEVICE Drain(const RowStreamArguments& args, const Strip<Config>& strip)
      : args(args),
        strip(strip),
        share(args.mosaic, args.outputs),
        cursor(args.mosaic, strip.first) {}

  TC_DEVICE void store_row(const Staging<Config::kPixelPitch>& staging) {
    const i64 row = cursor.offset(args.outputs);
    TC_UNROLL
    for (int pass = 0; pass < Share::kPasses; ++pass) {
      if (share.is_real(args.outputs, cursor, pass)) {
        f32 values[kChunk<T>];
        staging.read(share.pixel_index(pass), share.chunk * kChunk<T>, values);
        f32 all = values[0];
        TC_UNROLL
        for (int i = 1; i < kChunk<T>; ++i) all += values[i];
        tainted |= !is_finite(all);
        if (!tainted) {
          store_channels<T>(args.output, row + share.offsets[pass], share.channel, values,
                            share.count, args.outputs.vector);
        }
      }
      done += !tainted;
    }
    cursor.advance(args.mosaic);
  }

  TC_DEVICE void repair() const {
    const Side& side = args.outputs;
    TC_NO_UNROLL
    for (int item = done; item < strip.rows * Share::kPasses; ++item) {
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
