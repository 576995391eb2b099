// Buffer loads of an operand whose chunks run along k, without a branch or a division.
#pragma once

#include "implicit_gemm/buffer_operand.hpp"
#include "implicit_gemm/tiles.hpp"

namespace tileconv::implicit_gemm {

// Loads an operand whose chunks run along k. A lane owns one chunk in every kRowsAtOnce-th row.
template <class Config, bool kGathered, int kExtent>
struct LoaderAlongK {
  using T = typename Config::T;
  using Tile = SwizzledTile<T, Config::kTileK, Config::kBanks>;
  static constexpr int kRun = kChunk<T>, kRowsAtOnce = Config::kThreads / Tile::kChunks;
  static constexpr int kPasses = (kExtent + kRowsAtOnce - 1) / kRowsAtOnce, kLoads = kPasses,
                       kWrites = kPasses;
  // A few passes over the weights share one offset, each with a descriptor that starts further on.
  static constexpr bool kShifts = !kGathered && kExtent % kRowsAtOnce == 0 && kPasses <= 4;

  // The place in LDS of element (m or n, k). Moving by whole periods adds their distance.
  static constexpr Place kPeriod = {16, Config::kTileK};
  static TC_DEVICE int address(u32 own, u32 k) { return Tile::address(own, k); }
  static TC_DEVICE int distance(int own, int) { return own * Config::kTileK * sizeof(T); }

  struct Staged {
    Chunk<T> chunks[kPasses];
  };

  BufferOperand<Config, kGathered> operand;
  typename BufferOperand<Config, kGathered>::Fixed rows[kPasses];
  BufferDescriptor descriptors[kPasses];
  Odometer<Config> position, step;

  TC_DEVICE LoaderAlongK(const Product<Config>& product, int first)
      : operand(product),
        position(Odometer<Config>::at(product, product.first_k + column())),
        step(Odometer<Config>::step(product)) {
    TC_UNROLL
    for (int p = 0; p < kPasses; ++p) {
      rows[p] = operand.locate(first + row(kShifts ? 0 : p));
      descriptors[p] = kShifts || p == 0 ? operand.descriptor(0, p * kRowsAtOnce) : descriptors[0];
    }
  }

  // Lanes past the end of the tile repeat the work of others, which costs less than a branch.
  static TC_DEVICE u32 row(int pass) {
    const u32 own = thread_index() / Tile::kChunks + pass * kRowsAtOnce;
    return (pass + 1) * kRowsAtOnce <= kExtent ? own : own % kExtent;
  }
  static TC_DEVICE u32 column() { return thread_index() % Tile::kChunks * kChunk<T>; }
  static TC_DEVICE int destination(int pass) { return Tile::address(row(pass), column()); }

  TC_DEVICE Staged fetch(int k) {
    Staged staged;
    TC_UNROLL
    for (int p = 0; p < kPasses; ++p) {
      staged.chunks[p] =
          descriptors[p].template load<Chunk<T>>(operand.offset(rows[p], position, k));
    }
    position.advance(operand.product, step);
    return staged;
  }

  TC_DEVICE void commit(const Staged& staged, int tile) const {
    TC_UNROLL
    for (int i = 0; i < kPasses; ++i) {
      // The later of two loads goes first, so that one wait serves both.
      const int p = (i | 1) < kPasses ? i ^ 1 : i;
      lds_at<Chunk<T>>(tile + destination(p)) = staged.chunks[p];
    }
  }
};

}  // namespace tileconv::implicit_gemm
