// Takes completed rows from LDS to memory.
//
// A thread that meets a sum that is not finite computes its share of the rows from there on again,
// after the main loop. That keeps the slow path's registers out of the loop.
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

template <class Config>
struct Drain {
  using T = typename Config::T;
  using Share = OutputShare<Config>;
  using Rounded = RoundedStaging<T, Config::kRoundedPitch>;
  using Exact = Staging<Config::kStagingPitch>;

  const RowStreamArguments& args;
  const Strip<Config>& strip;
  Share share;
  // Starts kRing rows early, since that many steps pass before the first row is complete.
  RowCursor cursor;
  // The first (row of the strip, pass) that this thread has left to `repair`.
  static constexpr int kClean = 0x7fffffff;
  int first_tainted = kClean;

  TC_DEVICE Drain(const RowStreamArguments& args, const Strip<Config>& strip)
      : args(args),
        strip(strip),
        share(args.mosaic, args.outputs),
        cursor(args.mosaic, args.outputs, sizeof(T), strip.first, Config::kRing) {}

  // Stores row `row` of the strip, whose sums are finished. It takes no branch, so the compiler
  // can spread it among the multiplies.
  TC_DEVICE void store(const Rounded& staging, int row) {
    TC_UNROLL
    for (int pass = 0; pass < Share::kPasses; ++pass) {
      const bool real = (row >= 0) & cursor.reaches(args.outputs, share.heights[pass]);
      const Chunk<T> chunk = staging.read(staged_pixel(pass), staged_chunk(pass));
      inspect(real, [&](int i) { return to_float(chunk.get(i)); }, row, pass);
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

  // Stores it through the epilogue, which may read what `repair` will need.
  TC_DEVICE void store(const Exact& staging, int row) {
    TC_NO_UNROLL
    for (int pass = 0; pass < Share::kPasses && row >= 0; ++pass) {
      const bool real = cursor.reaches(args.outputs, pick(share.heights, pass));
      f32 values[kChunk<T>];
      staging.read(staged_pixel(pass), staged_chunk(pass) * kChunk<T>, values);
      inspect(real, [&](int i) { return values[i]; }, row, pass);
      if (!real || first_tainted != kClean) continue;
      const T* to = reinterpret_cast<T*>(cursor.pointer + pick(share.offsets, pass));
      const i64 offset = to - static_cast<T*>(args.output.data);
      const int count = pick(share.counts, pass);
      const int channel = Share::channels_from(args.mosaic, args.outputs, pass).first;
      if constexpr (Share::kPlanar) {
        store_planes<T>(args.output, offset, channel, values, count, args.outputs.channel_stride);
      } else {
        store_channels<T>(args.output, offset, channel, values, count, Share::vector(args.outputs));
      }
    }
    cursor.advance(args.outputs);
  }

  TC_DEVICE u32 staged_pixel(int pass) const {
    return share.takes_part(pass) ? share.pixel_index(pass) : 0;
  }

  TC_DEVICE u32 staged_chunk(int pass) const {
    return least(share.chunk(pass), Share::kChunks - 1);
  }

  // Where all channels of a chunk multiply the same inputs, its first sum speaks for the others.
  template <class Sum>
  TC_DEVICE void inspect(bool real, Sum sum, int row, int pass) {
    f32 witness = sum(0);
    TC_UNROLL
    for (int i = 1; Config::kTerm == 1 && i < kChunk<T>; ++i) witness += sum(i);
    const int item = (real & !is_finite(witness)) ? row * Share::kPasses + pass : kClean;
    first_tainted = least(first_tainted, item);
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
      const int count = Share::channels_from(args.mosaic, side, item % Share::kPasses).count;
      TC_NO_UNROLL
      for (int i = 0; real && i < least(count, kChunk<T>); ++i, ++pixel.channel) {
        const f32 sum = recompute_activation<T, Config::kBackwardData>(args.definition, pixel);
        store_element<T>(args.output, offset + pixel.channel * Share::channel_stride(side),
                         pixel.channel, sum);
      }
    }
  }
};

}  // namespace tileconv::row_stream
