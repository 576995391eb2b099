// Takes one wave's accumulators to memory as they are. The wave has its own LDS and waits for no
// other. finish.hpp applies the epilogue.
//
// An element lies at the sum of its row's and column's offsets. A box holds adjacent channels.
#pragma once

#include "common/epilogue.hpp"
#include "common/staging.hpp"
#include "implicit_gemm/lines.hpp"
#include "implicit_gemm/tma/sums.hpp"

namespace tileconv::implicit_gemm::tma {

template <class Config>
struct Storer {
  using T = typename Config::T;
  using Mma = Mma16x8x16;
  static constexpr int kRows = Consumer<Config>::kRows, kColumns = Consumer<Config>::kColumns;
  // Backward-weight's columns come in x's boxes. A piece has kWaveSize columns.
  static constexpr int kBoxWidth = Config::kBackwardWeight ? kBox<Config> : 2 * kWaveSize,
                       kBoxes = (kShare<Config> + kBoxWidth - 1) / kBoxWidth;
  static constexpr int kBoxFragments = kBoxWidth / Mma::kN;
  static constexpr i64 kNoRow = -1;

  // The offset of a box's first column, and how many columns exist from there on.
  struct Box {
    int offset, count;
  };

  const TmaArguments& args;
  const Output& output;
  const Product<Config>& product;
  Consumer<Config>& consumer;
  const int staging;
  const WaveSums<Config> sums;
  const u32 lane = lane_index();

  TC_DEVICE Storer(const TmaArguments& arguments, const Product<Config>& tile,
                   Consumer<Config>& owner, int wave)
      : args(arguments),
        output(args.gemm.output),
        product(tile),
        consumer(owner),
        staging(Config::kOffsetStaging + wave * Config::kStagingBytes),
        sums{arguments, wave} {}

  TC_DEVICE i64& row_offset(int row) const {
    return lds_at<i64>(staging + Config::kOffsetRows + row * sizeof(i64));
  }

  TC_DEVICE void locate_rows() const {
    sync_wave();
    TC_UNROLL
    for (int row = lane; row < kRows * Mma::kM; row += kWaveSize) {
      const int m = product.first_m + consumer.tile_row(row);
      if constexpr (Config::kBackwardWeight) {
        const Line filter = locate_channel(product, m, output.strides[0]);
        row_offset(row) = filter.remaining > 0 ? filter.offset : kNoRow;
      } else {
        const auto pixel = product.own_pixel(m, output.strides);
        const bool real = within(pixel.at[2], int(args.gemm.axes[2].own_extent));
        row_offset(row) = real ? pixel.offset : kNoRow;
      }
    }
    sync_wave();
  }

  TC_DEVICE Box locate_box(int index) const {
    const int n = product.first_n + consumer.group_n * kShare<Config> + index * kBoxWidth;
    if constexpr (Config::kBackwardWeight) {
      const TapBox box = tap_box(product, u32(n) / kBoxWidth);
      int offset = box.channel;
      TC_UNROLL
      for (int a = product.kFirstAxis; a < 3; ++a)
        offset += box.digits[a] * int(output.strides[2 + a]);
      return {offset, box.digits[2] < args.filter[2] ? args.channels - box.channel : 0};
    } else {
      const Line line = locate_channel(product, n, 1, kShare<Config> - index * kBoxWidth);
      return {int(line.offset), line.remaining};
    }
  }

  // Calls `visit(column, half of the rows, value, next value)` for this lane's share of one box.
  template <class Visit>
  TC_DEVICE void for_each_pair(int i, int box, Visit visit) const {
    TC_UNROLL
    for (int j = 0; j < least(kBoxFragments, kColumns - box * kBoxFragments); ++j) {
      TC_UNROLL
      for (int e = 0; e < Mma::kD; e += 2) {
        const f32* const pair = &consumer.acc[i][box * kBoxFragments + j].values[e];
        visit(j * Mma::kN + lane % 4 * 2, e / 2, pair[0], pair[1]);
      }
    }
  }

  // Stores fp32 straight from registers: four lanes fill a sector of memory, with no regrouping.
  TC_DEVICE void store_pairs(f32* to, int i, int index, Box box) const {
    f32* const first_column = to + box.offset;
    const i64 rows[2] = {row_offset(i * Mma::kM + lane / 4),
                         row_offset(i * Mma::kM + lane / 4 + 8)};
    for_each_pair(i, index, [&](int column, int half, f32 first, f32 second) {
      if (rows[half] < 0 || column >= box.count) return;
      *reinterpret_cast<Pack<f32, 2>*>(first_column + rows[half] + column) = {
          bit_cast<u32>(first), bit_cast<u32>(second)};
    });
  }

  // Stores 16-bit results through LDS. They are rounded first, which halves their traffic there.
  static constexpr int kRoundedPitch = kBoxPitch + kChunkBytes;
  TC_DEVICE void store_rounded(int i, int index, Box box) const {
    constexpr int kPitch = kRoundedPitch;
    for_each_pair(i, index, [&](int column, int half, f32 first, f32 second) {
      lds_at<u32>(staging + (lane / 4 + 8 * half) * kPitch + 2 * column) =
          pack_pair<T>(first, second);
    });
    sync_wave();
    const int column = lane % 8 * kChunk<T>;
    T* const to = static_cast<T*>(output.data) + (box.offset + column);
    TC_UNROLL
    for (int pass = 0; pass < Mma::kM / 4; ++pass) {
      const int row = 4 * pass + lane / 8;
      const i64 offset = row_offset(i * Mma::kM + row);
      const Chunk<T> chunk = lds_at<Chunk<T>>(staging + row * kPitch + 2 * column);
      if (offset >= 0 && column < box.count) *reinterpret_cast<Chunk<T>*>(to + offset) = chunk;
    }
    sync_wave();
  }

  // Stores 16-bit results channels-first, in runs of kPixelRun. The wave's 16 pixels of a channel
  // take two chunks of LDS, exchanged in every other four channels so that the writes spread.
  static constexpr int kPixelRun = 4;
  TC_DEVICE void store_transposed(int i, int index, Box box) const {
    constexpr int kPitch = 2 * kChunkBytes, kAtOnce = kWaveSize * kPixelRun / Mma::kM;
    const int written = staging + lane / 4 * sizeof(T), exchanged = lane / 2 % 2;
    for_each_pair(i, index, [&](int column, int half, f32 first, f32 second) {
      const Pack<T, 2> pair = {pack_pair<T>(first, second)};
      const int at = written + column * kPitch + (half ^ exchanged) * kChunkBytes;
      lds_at<T>(at) = pair.get(0);
      lds_at<T>(at + kPitch) = pair.get(1);
    });
    sync_wave();
    using Run = Pack<T, kPixelRun>;
    const int pitch = output.strides[1], column = lane / 4;
    const int read = staging + (lane * sizeof(Run) ^ lane / 16 * kChunkBytes);
    const i64 offset = row_offset(i * Mma::kM + lane % 4 * kPixelRun);
    T* const to = static_cast<T*>(output.data) + offset + i64(box.offset + column) * pitch;
    TC_UNROLL
    for (int first = 0; first < least(kBoxWidth, kShare<Config> - index * kBoxWidth);
         first += kAtOnce) {
      const Run run = lds_at<Run>(read + first * kPitch);
      Run* const at = settled(reinterpret_cast<Run*>(to + i64(first) * pitch));
      if ((offset >= 0) & (first + column < box.count)) *at = run;
    }
    sync_wave();
  }

  // The accumulators that fit the staging space in fp32: Mma::kM rows of kWaveSize columns.
  struct Piece : Box {
    int index, first_row;
  };
  static constexpr int kPieceFragments = kWaveSize / Mma::kN;
  static constexpr int kPiecesAcross = (kColumns + kPieceFragments - 1) / kPieceFragments;
  using Staged = Staging<Config::kStagingPitch>;

  // Visits the pieces that have any column, in a loop that is not unrolled.
  template <class Visit>
  TC_DEVICE void for_each_piece(Visit visit) const {
    constexpr int kInBox = kBoxFragments / kPieceFragments;
    const Box first = locate_box(0);
    TC_NO_UNROLL
    for (u32 i = 0; i < kRows; ++i) {
      TC_NO_UNROLL
      for (u32 across = 0; across < kPiecesAcross; ++across) {
        const Box box = Config::kBackwardWeight ? locate_box(across / kInBox) : first;
        const int skipped = (Config::kBackwardWeight ? across % kInBox : across) * kWaveSize;
        if (skipped >= box.count) continue;
        visit(Piece{{box.offset + skipped, box.count - skipped},
                    int(i * kPiecesAcross + across),
                    int(i * Mma::kM)});
      }
    }
  }

  template <class Stage>
  TC_DEVICE void stage(const Piece& piece, const Stage& staged) const {
    // From the lane's first accumulator on, every address is a constant.
    const Place first_place = Mma::d(lane, 0);
    const Stage own{int(pinned(staged.address(first_place.row, first_place.column)))};
    sync_wave();
    with_constant<kRows * kPiecesAcross>(piece.index, [&](int index) {
      const int first = index % kPiecesAcross * kPieceFragments;
      TC_UNROLL
      for (int j = 0; j < kPieceFragments; ++j) {
        if (first + j >= kColumns) break;
        const f32* const acc = consumer.acc[index / kPiecesAcross][first + j].values;
        TC_UNROLL
        for (int e = 0; e < Mma::kD; e += 2)
          own.write(Mma::d(0, e).row, j * Mma::kN, acc[e], acc[e + 1]);
      }
    });
    sync_wave();
  }

  TC_DEVICE void store_chunks(const Staged& staged, const Piece& piece) const {
    constexpr u32 kAcross = kWaveSize / kChunk<T>;
    const int column = lane % kAcross * kChunk<T>;
    TC_NO_UNROLL
    for (int row = lane / kAcross; row < Mma::kM; row += kWaveSize / kAcross) {
      const i64 offset = row_offset(piece.first_row + row);
      if (offset < 0 || column >= piece.count) continue;
      f32 values[kChunk<T>];
      staged.template read<kChunk<T>>(row, column, values);
      store_chunk(static_cast<T*>(output.data) + offset + piece.offset + column,
                  round_run<T, kChunk<T>>(values), piece.count - column, args.gemm.output_vector);
    }
  }

  // A lane takes a column, so that narrow accesses still fill whole sectors.
  TC_DEVICE void store_elements(const Staged& staged, const Piece& piece) const {
    constexpr int kAtOnce = kChunk<T>;
    if (int(lane) >= piece.count) return;
    TC_NO_UNROLL
    for (int first = 0; first < Mma::kM; first += kAtOnce) {
      f32 values[kAtOnce];
      Scattered<T, kAtOnce> rows;
      TC_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        values[i] = lds_at<f32>(staged.address(first + i, lane));
        const i64 offset = row_offset(piece.first_row + first + i);
        rows.runs[i] = {offset, 0, offset >= 0};
      }
      rows.store(static_cast<T*>(output.data) + (piece.offset + lane), values);
    }
  }

  // A lane takes a row, since the pixels of a channels-first output are adjacent in memory.
  TC_DEVICE void store_channels_first(const Staged& staged, const Piece& piece) const {
    const int row = lane % Mma::kM, pitch = output.strides[1];
    const i64 offset = row_offset(piece.first_row + row);
    TC_NO_UNROLL
    for (int column = lane / Mma::kM * kChunk<T>; column < kWaveSize; column += 2 * kChunk<T>) {
      if (offset < 0 || column >= piece.count) break;
      f32 values[kChunk<T>];
      staged.template read<kChunk<T>>(row, column, values);
      store_spread(static_cast<T*>(output.data) + offset + i64(piece.offset + column) * pitch,
                   round_run<T, kChunk<T>>(values), piece.count - column, pitch);
    }
  }

  // Stores through fp32 staging in LDS, at any alignment.
  TC_DEVICE void store_unaligned() const {
    const Staged staged{staging};
    for_each_piece([&](const Piece& piece) {
      stage(piece, staged);
      if (!Config::kBackwardWeight && output.strides[1] > 1) {
        store_channels_first(staged, piece);
      } else if (args.gemm.output_vector >= kChunk<T> / 2) {
        store_chunks(staged, piece);
      } else {
        store_elements(staged, piece);
      }
    });
  }

  template <class Store>
  TC_DEVICE void for_each_box(Store store) const {
    TC_UNROLL
    for (int index = 0; index < kBoxes; ++index) {
      const Box box = locate_box(index);
      TC_UNROLL
      for (int i = 0; i < kRows; ++i) store(i, index, box);
    }
  }

  TC_DEVICE void store_partial_sums() const {
    for_each_box([&](int i, int index, Box box) {
      store_pairs(partial_sums(output, product.split), i, index, box);
    });
  }

  static constexpr bool kStoresPixelRuns = !Config::kBackwardWeight && !kSame<T, f32>;

  TC_DEVICE void store_plain() const {
    if constexpr (kStoresPixelRuns) {
      if (args.gemm.pixel_vector >= kPixelRun) {
        return for_each_box([&](int i, int index, Box box) { store_transposed(i, index, box); });
      }
    }
    constexpr bool kStoresPlanes = Config::kPointwise && !Config::kBackwardWeight;
    if (!kStoresPlanes && args.gemm.output_vector == kChunk<T>) {
      for_each_box([&](int i, int index, Box box) {
        if constexpr (kSame<T, f32>) {
          store_pairs(static_cast<f32*>(output.data), i, index, box);
        } else {
          store_rounded(i, index, box);
        }
      });
    } else {
      store_unaligned();
    }
  }
};

}  // namespace tileconv::implicit_gemm::tma
