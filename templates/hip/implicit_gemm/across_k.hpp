// Buffer loads of an operand whose chunks run across k: the weights of backward-data, and both
// operands of backward-weight.
#pragma once

#include "implicit_gemm/buffer_operand.hpp"
#include "implicit_gemm/tiles.hpp"

namespace tileconv::implicit_gemm {

// What all such loaders share. A lane owns the same columns of kRun adjacent rows, and transposes
// them in registers into a WovenTile.
template <class Config, int kExtent, bool kMayHalve = true>
struct LanesAcrossK {
  using T = typename Config::T;
  using Mma = typename Config::Reading;
  // A lane with few chunks takes half a chunk from twice as many rows, which halves the reads of
  // LDS. That pays with one chunk, and with two in a wave of 32, which has far more reads.
  static constexpr int kElements = Config::kTileK * kExtent, kAtOne = Config::kThreads * kChunk<T>;
  static constexpr bool kHalves =
      kMayHalve && sizeof(T) == 2 && Mma::kRun >= 4 &&
      (kElements == kAtOne || (kElements == 2 * kAtOne && kWaveSize == 32));
  static constexpr int kWidth = kChunk<T> / (kHalves ? 2 : 1), kAcross = kExtent / kWidth;
  static constexpr int kAtOnce = Config::kThreads / kAcross;
  static constexpr int kLoads = (Config::kTileK + kAtOnce - 1) / kAtOnce;
  // kRun is the largest power of two that divides kLoads, kTileK and Mma::kRun.
  static constexpr int kFactors = kLoads | Config::kTileK | Mma::kRun, kRun = kFactors & -kFactors;
  static constexpr int kPasses = kLoads / kRun;
  // The chunks that a lane writes in one pass, and in all.
  static constexpr int kWoven = kRun * kWidth / kChunk<T>, kWrites = kPasses * kWoven;
  using Piece = Pack<T, kWidth>;
  using Tile = WovenTile<T, Config::kTileK, kExtent, kRun, kWoven, Config::kBanks, Mma>;

  static constexpr Place kPeriod = {
      Tile::kPanel,
      Tile::kChunks >= 8 && Tile::kChunks* kRun >= Config::kBanks ? 1 : Config::kTileK};
  static TC_DEVICE int address(u32 own, u32 k) { return Tile::address(k, own); }
  static TC_DEVICE int distance(int own, int k) { return Tile::element(k, own) * sizeof(T); }

  struct Staged {
    Piece pieces[kLoads];
  };

  static TC_DEVICE u32 row(int pass) {
    const u32 own = (thread_index() / kAcross + pass * kAtOnce) * kRun;
    return (pass + 1) * kAtOnce * kRun <= Config::kTileK ? own : own % Config::kTileK;
  }
  static TC_DEVICE u32 column() { return thread_index() % kAcross * kWidth; }
  static TC_DEVICE int destination(int i) {
    return Tile::address(row(i / kWoven), column() + i % kWoven * (kChunk<T> / kRun));
  }

  TC_DEVICE void commit(const Staged& staged, int tile) const {
    TC_UNROLL
    for (int i = 0; i < kWrites; ++i) {
      lds_at<Chunk<T>>(tile + destination(i)) =
          Tile::weave(staged.pieces + i / kWoven * kRun, i % kWoven);
    }
  }
};

// Loads the weights of backward-data. It keeps no position along k of its own: each wave of the
// other operand's loader has a lane at every chunk of k, and a chunk's rows are channels of one
// tap.
template <class Config, int kExtent>
struct WeightLoader : LanesAcrossK<Config, kExtent> {
  using Lanes = LanesAcrossK<Config, kExtent>;
  using T = typename Config::T;
  static_assert(Config::kTileK <= kWaveSize * kChunk<T> &&
                (Lanes::kPasses == 1 || Lanes::kAtOnce % kChunk<T> == 0));

  BufferOperand<Config, false> operand;
  BufferDescriptor descriptor;
  u32 fixed, moving[Lanes::kPasses];

  TC_DEVICE WeightLoader(const Product<Config>& product, int first)
      : operand(product),
        descriptor(operand.descriptor(0)),
        fixed(opaque(operand.locate(first + Lanes::column()).offset +
                     Lanes::row(0) % kChunk<T> * operand.stride(1))) {}

  // Finds the next step's offsets, given where this lane is in the other operand.
  TC_DEVICE void locate(const Odometer<Config>& position) {
    const u32 offset = operand.offset({}, position, 0);
    TC_UNROLL
    for (int p = 0; p < Lanes::kPasses; ++p) moving[p] = shuffle(offset, Lanes::row(p) / kChunk<T>);
  }

  TC_DEVICE typename Lanes::Staged fetch(int) const {
    typename Lanes::Staged staged;
    TC_UNROLL
    for (int i = 0; i < Lanes::kLoads; ++i) {
      staged.pieces[i] = descriptor.load<typename Lanes::Piece>(
          fixed + moving[i / Lanes::kRun], i % Lanes::kRun * operand.stride(1));
    }
    return staged;
  }
};

// Loads an operand of backward-weight where LDS has no room for a pixel table. Each lane keeps the
// position of each of its rows.
template <class Config, bool kGathered, int kExtent>
struct WalkingLoader : LanesAcrossK<Config, kExtent, false> {
  using Lanes = LanesAcrossK<Config, kExtent, false>;

  BufferOperand<Config, kGathered> operand;
  typename BufferOperand<Config, kGathered>::Fixed fixed;
  Odometer<Config> positions[Lanes::kLoads], step;

  TC_DEVICE WalkingLoader(const Product<Config>& product, int first)
      : operand(product),
        fixed(operand.locate(first + Lanes::column())),
        step(Odometer<Config>::step(product)) {
    TC_UNROLL
    for (int i = 0; i < Lanes::kLoads; ++i) {
      const int row = Lanes::row(i / Lanes::kRun) + i % Lanes::kRun;
      positions[i] = Odometer<Config>::at(product, product.first_k + row);
    }
  }

  TC_DEVICE typename Lanes::Staged fetch(int k) {
    const BufferDescriptor descriptor = operand.descriptor(k);
    typename Lanes::Staged staged;
    TC_UNROLL
    for (int i = 0; i < Lanes::kLoads; ++i) {
      staged.pieces[i] =
          descriptor.load<typename Lanes::Piece>(operand.offset(fixed, positions[i], k));
    }
    TC_UNROLL
    for (auto& position : positions) position.advance(operand.product, step);
    return staged;
  }
};

}  // namespace tileconv::implicit_gemm
