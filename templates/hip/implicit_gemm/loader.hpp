// Brings tiles of the two operands from global memory to LDS.
#pragma once

#include "implicit_gemm/along_k.hpp"
#include "implicit_gemm/pixel_table.hpp"

namespace tileconv::implicit_gemm {

// Loads one operand. Each thread owns one chunk of columns in every kRowsAtOnce-th row. The rows
// advance from step to step if kRowsAreK, and else the columns; the other axis is located once.
template <class Config, class Operand, int kExtent, bool kRowsAreK>
struct Loader {
  using T = typename Config::T;
  using Index = typename Config::Index;
  static constexpr int kRows = kRowsAreK ? Config::kTileK : kExtent;
  static constexpr int kColumns = kRowsAreK ? kExtent : Config::kTileK;
  static constexpr int kRowsAtOnce = Config::kThreads / (kColumns / kChunk<T>);
  using Tile = Choose<kHoldsRegisterTiles<typename Config::Mma>,
                      PaddedTile<T, kColumns, kRowsAreK ? 1 : kChunk<T>>,
                      SwizzledTile<T, kColumns, kRowsAtOnce % Config::kBanks ? 8 : Config::kBanks>>;
  static constexpr int kRun = kRowsAreK ? 1 : kChunk<T>;
  static constexpr int kPasses = (kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  static constexpr int kVector = Config::kVector, kVectors = kChunk<T> / kVector;

  struct Staged {
    Chunk<T> chunks[kPasses];
  };

  Operand operand;
  const Stored<Config>* base;
  int first_row, first_column;
  decltype(operand.row(0)) rows[kPasses];
  decltype(operand.column(0)) columns[kVectors];

  TC_DEVICE Loader(const Product<Config>& product, Index first)
      : operand{product}, base(settled(operand.base())) {
    const u32 thread = thread_index();
    if constexpr (Config::kLanesAlongPixels) {
      first_row = thread % kRowsAtOnce;
      first_column = thread / kRowsAtOnce * kChunk<T>;
    } else {
      // Swizzling the global address leaves consecutive lanes with consecutive chunks of LDS.
      first_row = thread / Tile::kChunks;
      first_column = (thread % Tile::kChunks ^ Tile::swizzle(first_row)) * kChunk<T>;
    }
    kRowsAreK ? locate_columns(first) : locate_rows(first);
  }

  TC_DEVICE void locate_rows(Index first) {
    TC_UNROLL
    for (int p = 0; p < kPasses; ++p) rows[p] = operand.row(first + first_row + p * kRowsAtOnce);
  }

  TC_DEVICE void locate_columns(Index first) {
    TC_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      columns[v] = operand.column(first + first_column + v * kVector);
    }
  }

  TC_DEVICE bool in_tile(int pass) const {
    return (pass + 1) * kRowsAtOnce <= kRows || first_row + pass * kRowsAtOnce < kRows;
  }

  TC_DEVICE int address(int pass) const {
    return Tile::address(first_row, first_column) + Tile::distance(pass * kRowsAtOnce);
  }

  // Calls `access(pass, element in chunk, pointer, valid)` for each vector of the tile at k.
  template <class Access>
  TC_DEVICE void visit(Index k, Access access) {
    kRowsAreK ? locate_rows(k) : locate_columns(k);
    TC_UNROLL
    for (int p = 0; p < kPasses; ++p) {
      if (!in_tile(p)) continue;
      TC_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        access(p, v * kVector, base + rows[p].offset + columns[v].offset,
               operand.contains(rows[p], columns[v]));
      }
    }
  }

  TC_DEVICE Staged fetch(Index k) {
    Staged staged = {};
    visit(k, [&](int pass, int element, const T* from, bool valid) {
      read_if<kVector>(valid, staged.chunks[pass], element, from);
    });
    return staged;
  }

  TC_DEVICE void commit(const Staged& staged, int tile) const {
    TC_UNROLL
    for (int p = 0; p < kPasses; ++p) {
      if (in_tile(p)) lds_at<Chunk<T>>(tile + address(p)) = staged.chunks[p];
    }
  }

  TC_DEVICE void copy(Index k, int tile) {
    visit(k, [&](int pass, int element, const T* from, bool valid) {
      copy_async<kVector * sizeof(T)>(tile + address(pass) + element * sizeof(T), from, valid);
    });
  }
};

template <class Config, bool kGathered, int kExtent>
using LoaderAcrossK =
    Choose<Config::kBackwardData, WeightLoader<Config, kExtent>,
           Choose<Config::kTableBytes != 0, TableLoader<Config, kGathered, kExtent>,
                  WalkingLoader<Config, kGathered, kExtent>>>;

// byte_loader.hpp defines this.
template <class Config, bool kGathered, int kExtent, bool kRowsAreK>
struct ByteLoader;

template <class Config>
struct LoaderTypes {
  static constexpr bool kWeight = Config::kBackwardWeight;
  // Whether an operand's chunks run along its pixels, and whether its rows in LDS are k.
  static constexpr bool kAlongPixelsA = Config::kPointwise,
                        kAlongPixelsB = Config::kPointwise && kWeight;
  static constexpr bool kTransposeA = kWeight != kAlongPixelsA;
  static constexpr bool kTransposeB = (kWeight || Config::kBackwardData) != kAlongPixelsB;

  template <bool kGathered, bool kAlongPixels, int kExtent, bool kRowsAreK,
            class Inner = Operand<Config, kGathered>>
  using Of = Choose<Config::kBufferLoads,
                    Choose<kRowsAreK, LoaderAcrossK<Config, kGathered, kExtent>,
                           LoaderAlongK<Config, kGathered, kExtent>>,
                    Choose<LoadsBytes<Config>, ByteLoader<Config, kGathered, kExtent, kRowsAreK>,
                           Loader<Config, Choose<kAlongPixels, TransposedOperand<Inner>, Inner>,
                                  kExtent, kRowsAreK>>>;
  using A = Of<!kWeight, kAlongPixelsA, Config::kTileM, kTransposeA>;
  using B = Of<kWeight, kAlongPixelsB, Config::kTileN, kTransposeB>;
};

// The loaders of both operands, for a pipeline: each call takes the next step of k. A call past the
// last step does no harm, so a pipeline may run ahead without a test.
template <class Config>
struct Loaders {
  typename LoaderTypes<Config>::A a;
  typename LoaderTypes<Config>::B b;
  typename Config::Index k;

  struct Staged {
    typename LoaderTypes<Config>::A::Staged a;
    typename LoaderTypes<Config>::B::Staged b;
  };

  TC_DEVICE explicit Loaders(const Product<Config>& product)
      : a(product, product.first_m), b(product, product.first_n), k(product.first_k) {}

  // Loads the next step from global memory into registers.
  TC_DEVICE Staged fetch() {
    locate();
    return fetch_located();
  }

  // The first half of `fetch`: gets the offsets that other lanes work out. It may hold barriers.
  TC_DEVICE void locate() {
    if constexpr (Config::kTableBytes != 0) {
      if (__builtin_expect(k == b.end_k, false)) {
        barrier();
        a.refill(k);
        b.refill(k);
        barrier();
      }
      a.locate();
      b.locate();
    } else if constexpr (Config::kBufferLoads && Config::kBackwardData) {
      b.locate(a.position);
    }
  }

  TC_DEVICE Staged fetch_located() {
    // In forward both loaders are at the same position along k, which the compiler cannot see.
    if constexpr (Config::kBufferLoads && !Config::kBackwardData && !Config::kBackwardWeight) {
      b.position = a.position;
    }
    const Staged staged = {a.fetch(k), b.fetch(k)};
    k += Config::kTileK;
    return staged;
  }

  // Writes a fetched step from registers to an LDS buffer.
  TC_DEVICE void commit(const Staged& staged, int buffer) const {
    a.commit(staged.a, buffer * Config::kBufferBytes);
    b.commit(staged.b, buffer * Config::kBufferBytes + Config::kOffsetB);
  }

  // Copies the next step from global memory straight to an LDS buffer, as one group of copies.
  TC_DEVICE void copy(int buffer) {
    a.copy(k, buffer * Config::kBufferBytes);
    b.copy(k, buffer * Config::kBufferBytes + Config::kOffsetB);
    commit_copies();
    k += Config::kTileK;
  }
};

}  // namespace tileconv::implicit_gemm
