// Takes one wave's accumulators through the epilogue, and chooses their way to memory.
//
// The early step finds each column's `Affine` in a table, in the wave's staging space. The late
// step takes the accumulators through that space in fp32, a piece of 16 x 32 at a time.
#pragma once

#include "implicit_gemm/tma/store.hpp"

namespace tileconv::implicit_gemm::tma {

template <class Config>
struct Finisher : Storer<Config> {
  using Base = Storer<Config>;
  using Base::args, Base::output, Base::consumer, Base::staging, Base::lane, Base::row_offset;
  using Base::Base;
  using Base::kRows, Base::kColumns;
  using T = typename Base::T;
  using Mma = typename Base::Mma;
  using Piece = typename Base::Piece;

  // A lane's values in a piece, and in one late step. The largest tiles leave registers for half.
  static constexpr int kInPiece = Mma::kM;
  static constexpr int kAtOnce = kRows * kColumns * Mma::kD > 160 ? kInPiece / 2 : kInPiece;

  TC_DEVICE bool is_split() const { return output.partials != nullptr; }
  TC_DEVICE int pitch() const { return Config::kBackwardWeight ? 1 : output.strides[1]; }
  TC_DEVICE bool prefetches() const {
    return !Config::kBackwardWeight && reads_tensors(output) && !is_split();
  }

  // Comes before the tile's main loop. A lane asks for one sector of each piece: half of a row, or
  // the rows of one plane.
  TC_DEVICE void prefetch() const {
    if (!prefetches()) return;
    this->locate_rows();
    constexpr int kSectors = sizeof(T) / 2;
    const bool has_planes = pitch() > 1;
    Base::for_each_piece([&](const Piece& piece) {
      TC_UNROLL
      for (int sector = 0; sector < kSectors; ++sector) {
        const int part = sector * (Mma::kM / kSectors);
        const int column = has_planes ? lane : lane % 2 * Mma::kM + part;
        const i64 row = row_offset(piece.first_row + (has_planes ? part : lane / 2));
        if (row < 0 || column >= piece.count) continue;
        prefetch_inputs<Config>(output, row + i64(piece.offset + column) * pitch());
      }
    });
  }

  // Comes while the tile's last multiplies are in flight.
  TC_DEVICE void prepare() const {
    if (!prefetches()) this->locate_rows();
    if (Config::kBackwardWeight || !has_affine(output) || is_split()) return;
    constexpr int kOwn = (kShare<Config> + kWaveSize - 1) / kWaveSize;
    static_assert(kOwn * kWaveSize * sizeof(Affine) <= Config::kOffsetRows);
    const auto first = this->locate_box(0);
    Scattered<T, kOwn> columns;
    TC_UNROLL
    for (int i = 0; i < kOwn; ++i) {
      const int column = i * kWaveSize + lane;
      columns.runs[i] = {0, first.offset + column, column < first.count};
    }
    Affine affine[kOwn];
    load_affine<Config>(output, columns, affine);
    TC_UNROLL
    for (int i = 0; i < kOwn; ++i) table<Affine>(i * kWaveSize + lane) = affine[i];
    sync_wave();
  }

  template <class Entry>
  TC_DEVICE Entry& table(int column) const {
    return lds_at<Entry>(staging + column * sizeof(Affine));
  }

  TC_DEVICE void apply_affine() const {
    struct alignas(kChunkBytes) Pair {
      Affine columns[Mma::kAccRun];
    };
    TC_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      Pair pair;
      if constexpr (Config::kBackwardWeight) {
        load_affine<Config>(output, Scattered<T, Mma::kAccRun>{}, pair.columns);
      } else {
        pair = table<Pair>(j * Mma::kN + Mma::d(lane, 0).column);
      }
      TC_UNROLL
      for (int index = 0; index < kRows * Mma::kD; ++index) {
        f32& acc = consumer.acc[index / Mma::kD][j].values[index % Mma::kD];
        acc = pair.columns[index % Mma::kAccRun](acc);
      }
    }
    sync_wave();
  }

  // A lane takes a chunk of channels, in several rows.
  template <int kValues>
  TC_DEVICE void store_late_channels() const {
    constexpr int kRuns = kValues / kChunk<T>, kAcross = kWaveSize / kChunk<T>;
    constexpr int kDown = kWaveSize / kAcross;
    const typename Base::Staged staged{staging};
    const int column = lane % kAcross * kChunk<T>;
    Base::for_each_piece([&](const Piece& piece) {
      TC_NO_UNROLL
      for (int step = 0; step < kInPiece / kValues; ++step) {
        const int row = step * kRuns * kDown + lane / kAcross, channel = piece.offset + column;
        ChannelRuns<T, kRuns> runs{.vector = args.gemm.output_vector, .pitch = pitch()};
        TC_UNROLL
        for (int r = 0; r < kRuns; ++r) {
          const i64 offset = row_offset(piece.first_row + row + r * kDown);
          runs.runs[r] = {offset + i64(channel) * pitch(), channel,
                          offset < 0 ? 0 : piece.count - column};
        }
        store_late<Config>(output, runs, [&](f32(&values)[kValues]) {
          if (step == 0) this->stage(piece, staged);
          TC_UNROLL
          for (int r = 0; r < kRuns; ++r) {
            staged.template read<kChunk<T>>(row + r * kDown, column, values + r * kChunk<T>);
          }
        });
      }
    });
  }

  // A piece in LDS with the 16 pixels of each channel adjacent.
  struct Transposed {
    int base;

    TC_DEVICE int address(int pixel, int channel) const {
      return base + channel * Config::kStagingPitch + pixel * sizeof(f32);
    }

    TC_DEVICE void write(int pixel, int channel, f32 first, f32 second) const {
      lds_at<f32>(address(pixel, channel)) = first;
      lds_at<f32>(address(pixel, channel + 1)) = second;
    }
  };

  // A lane takes a run of pixels, in several planes.
  TC_DEVICE void store_late_pixels() const {
    constexpr int kRun = Base::kPixelRun, kRuns = kAtOnce / kRun;
    constexpr int kAcross = Mma::kM / kRun, kDown = kWaveSize / kAcross;
    const Transposed staged{staging};
    const int pixel = lane % kAcross * kRun;
    Base::for_each_piece([&](const Piece& piece) {
      const i64 offset = row_offset(piece.first_row + pixel);
      TC_NO_UNROLL
      for (int step = 0; step < kInPiece / kAtOnce; ++step) {
        const int first = step * kRuns * kDown + lane / kAcross;
        Runs<T, Along::kPixels, kRun, kRuns> runs;
        TC_UNROLL
        for (int r = 0; r < kRuns; ++r) {
          const int column = first + r * kDown, channel = piece.offset + column;
          const bool exists = offset >= 0 && column < piece.count;
          runs.runs[r] = {offset + i64(channel) * pitch(), channel, exists ? kRun : 0};
        }
        store_late<Config>(output, runs, [&](f32(&values)[kAtOnce]) {
          if (step == 0) this->stage(piece, staged);
          TC_UNROLL
          for (int r = 0; r < kRuns; ++r) {
            const auto run = lds_at<Pack<f32, kRun>>(staged.address(pixel, first + r * kDown));
            TC_UNROLL
            for (int i = 0; i < kRun; ++i) values[r * kRun + i] = run.get(i);
          }
        });
      }
    });
  }

  // Comes before the block's first tile, which is this finisher's.
  TC_DEVICE void clear_sums() const {
    TC_NO_UNROLL
    for (int index = 0; index < Base::kBoxes; ++index) {
      const auto box = this->locate_box(index);
      this->sums.clear(box.offset, box.count);
    }
  }

  // Stores 16-bit results channels-last, and adds them to the wave's this->sums.
  TC_DEVICE void store_and_sum() const {
    PairMoments moments;
    Base::for_each_box([&](int i, int index, auto box) {
      if (i == 0) moments = {};
      this->store_rounded(i, index, box);
      this->sums.template add_rows<Base::kRoundedPitch>(moments, staging,
                                                        row_offset(i * Mma::kM + lane / 2) >= 0);
      if (i == kRows - 1) this->sums.flush(box.offset, box.count, moments);
    });
  }

  TC_DEVICE void store() const {
    if (is_split()) return this->store_partial_sums();
    if (has_affine(output)) apply_affine();
    // Two waves a scheduler cannot hide both the late step's branches and a slow activation.
    constexpr Activation kLast = kEarlyUpTo < Config,
                         sizeof(T) == 2 ? kCommonActivations : kClamps > ;
    const auto for_each = [&](auto visit) {
      consumer.for_each_fragment([&](WgmmaAccumulator& fragment) {
        TC_UNROLL
        for (f32& acc : fragment.values) visit(acc);
      });
    };
    const bool is_finished = Config::kBackwardWeight
                                 ? ends_early(output)
                                 : activate_early<Config, kLast>(output, for_each);
    if constexpr (Config::kAddsSums) {
      if (is_finished && this->sums.are_wanted()) return store_and_sum();
    }
    if (is_finished) return this->store_plain();
    if constexpr (Base::kStoresPixelRuns) {
      if (args.gemm.pixel_vector >= Base::kPixelRun) return store_late_pixels();
    }
    constexpr bool kIsRare = Config::kPointwise || Config::kBackwardWeight;
    store_late_channels<kIsRare ? kChunk<T> : kAtOnce>();
  }
};

}  // namespace tileconv::implicit_gemm::tma
