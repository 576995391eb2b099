// Backward-weight's offsets, from a table in LDS. All lanes that load one pixel need the same
// offset and the same test for padding, so the block works those out once, for several steps.
//
// Row 0 of the table is for dy, and then comes a row for each tap of the tile. A row is a header
// that locates its tap, and the offset of each pixel, which is out of range if there is no such
// pixel. The header's chunk also puts adjacent rows in different banks.
#pragma once

#include "implicit_gemm/across_k.hpp"

namespace tileconv::implicit_gemm {

// The shape of a block's table: a pixel for each thread, or fewer if the tile has many taps.
template <class Config>
struct PixelTable {
  static constexpr u32 kThreads = Config::kThreads;
  u32 first_tap, taps, pixels = Config::kTileK;

  TC_DEVICE explicit PixelTable(const Product<Config>& product) {
    const int end = least(product.first_n + Config::kTileN, product.tap_channels);
    first_tap = quotient(product.first_n, product.args.channels);
    taps = quotient(end - 1, product.args.channels) + 1 - first_tap;
    if (!descriptors_reach(product.args)) return;
    TC_UNROLL
    for (u32 more = 2 * Config::kTileK; more <= kThreads; more *= 2) {
      const u32 room = Config::kTableBytes / pitch(more) - 1, at_once = kThreads / more;
      if (taps <= room / at_once * at_once) pixels = more;
    }
  }

  // Whether a descriptor spans the images of kThreads pixels. The host has checked those of a step.
  static TC_DEVICE bool descriptors_reach(const GemmArguments& args) {
    const i64 further = args.image_pixels.value >= kThreads ? 1 : kThreads;
    const i64 spare_images = args.images - 1 - least(further, args.images - 1);
    constexpr i64 kMost = kDescriptorBytes / sizeof(typename Config::T);
    return args.gathered_span - spare_images * args.gathered.strides[0] <= kMost &&
           args.dense_span - spare_images * args.dense.strides[0] <= kMost;
  }

  static TC_DEVICE constexpr u32 pitch(u32 pixels) { return kChunkBytes + pixels * sizeof(u32); }
  TC_DEVICE int header(u32 row) const { return Config::kTableOffset + row * pitch(pixels); }
  TC_DEVICE int entry(u32 row, u32 pixel) const { return header(row) + pitch(pixel); }
};

// Loads x if kGathered, and otherwise dy, and fills that operand's rows of the table.
template <class Config, bool kGathered, int kExtent>
struct TableLoader : LanesAcrossK<Config, kExtent> {
  using Lanes = LanesAcrossK<Config, kExtent>;
  using T = typename Config::T;
  using Offsets = Pack<u32, Lanes::kRun>;
  // The LDS instructions that read one step's offsets.
  static constexpr int kReads = Lanes::kPasses * ((sizeof(Offsets) - 1) / kChunkBytes + 1);
  using Tap = typename Product<Config>::Column;

  BufferOperand<Config, kGathered> operand;
  PixelTable<Config> table;
  BufferDescriptor descriptor;
  // The first pixel that the table lacks.
  int end_k;
  LdsPointer next_entry;
  u32 channel_offset;
  Offsets offsets[Lanes::kPasses];

  // A column past the last reads real channels, and is never stored.
  TC_DEVICE TableLoader(const Product<Config>& product, int first)
      : operand(product), table(product), end_k(product.first_k) {
    const int columns = kGathered ? product.tap_channels : product.args.own_channels;
    int channel = least<int>(first + Lanes::column(), columns - Lanes::kWidth), row = 0;
    if constexpr (kGathered) {
      const int tap = quotient(channel, product.args.channels);
      const int first_channel = tap * product.args.channels.value;
      channel -= first_channel;
      row = 1 + tap - table.first_tap;
      lds_at<Chunk<u32>>(table.header(row)) =
          bit_cast<Chunk<u32>>(operand.operand().column(first_channel));
    }
    channel_offset = channel * sizeof(T);
    next_entry = opaque(lds_pointer(table.entry(row, table.pixels + Lanes::row(0))));
  }

  // Fills in the pixels from k on. With few pixels, the threads share out the taps too.
  TC_DEVICE void refill(int k) {
    const u32 pixel = thread_index() & (table.pixels - 1);
    const auto place = operand.operand().row(k + pixel);
    const u32 image = operand.first_image(k);
    const u32 offset = u32(place.offset) * sizeof(T) - image * operand.stride(0);
    if constexpr (kGathered) {
      const int shift = __builtin_ctz(table.pixels);
      const u32 own = 1 + (thread_index() >> shift);
      u32 done = 0;
      TC_NO_UNROLL
      do {
        const auto tap = bit_cast<Tap>(lds_at<Chunk<u32>>(table.header(own + done)));
        lds_at<u32>(table.entry(own + done, pixel)) =
            operand.operand().contains(place, tap) ? offset + tap.offset * sizeof(T) : kOutOfRange;
        done += Config::kThreads >> shift;
      } while (done < table.taps);
    } else {
      lds_at<u32>(table.entry(0, pixel)) =
          k + int(pixel) < operand.product.pixels ? offset : kOutOfRange;
    }
    descriptor = BufferDescriptor(operand.image(image));
    end_k = k + table.pixels;
    next_entry -= int(table.pixels * sizeof(u32));
  }

  // Reads the next step's offsets.
  TC_DEVICE void locate() {
    TC_UNROLL
    for (int p = 0; p < Lanes::kPasses; ++p) {
      offsets[p] = lds_at<Offsets>(next_entry + int((Lanes::row(p) - Lanes::row(0)) * sizeof(u32)));
    }
    next_entry = opaque(next_entry + Config::kTileK * sizeof(u32));
  }

  TC_DEVICE typename Lanes::Staged fetch(int) const {
    typename Lanes::Staged staged;
    TC_UNROLL
    for (int i = 0; i < Lanes::kLoads; ++i) {
      const u32 pixel_offset = offsets[i / Lanes::kRun].get(i % Lanes::kRun);
      staged.pieces[i] = descriptor.load<typename Lanes::Piece>(pixel_offset + channel_offset);
    }
    return staged;
  }
};

}  // namespace tileconv::implicit_gemm
