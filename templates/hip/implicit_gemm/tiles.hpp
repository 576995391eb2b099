// How a tile of an operand lies in LDS, so that neither writing nor reading it has bank conflicts.
//
// The layouts for matrix instructions swizzle 16-byte chunks by XOR, and take no more room than the
// tile. kBanks chunks cover all banks.
#pragma once

namespace tileconv::implicit_gemm {

// A row-major tile, swizzled so that one column of kBanks consecutive rows covers all banks.
template <class T, int kColumns, int kBanks = 8>
struct SwizzledTile {
  static constexpr int kChunks = kColumns / kChunk<T>;

  static TC_DEVICE u32 swizzle(u32 row) {
    // With 64 banks, rows 4 to 11 are read together with the next chunk of the other eight.
    if constexpr (kBanks == 16) row ^= row << 1 & 8;
    return row % kBanks / (kBanks / least(kChunks, kBanks));
  }

  static TC_DEVICE int address(u32 row, u32 column) {
    return (row * kChunks + (column / kChunk<T> ^ swizzle(row))) * kChunkBytes +
           column % kChunk<T> * sizeof(T);
  }

  // The bytes that so many rows take, in whole periods of the swizzle.
  static TC_DEVICE int distance(int rows) { return rows * kChunks * kChunkBytes; }
};

// A row-major tile with a spare chunk after each kBundle rows. Plain multiply-adds read many
// addresses, and in this layout all are a constant apart.
template <class T, int kColumns, int kBundle>
struct PaddedTile {
  static constexpr int kChunks = kColumns / kChunk<T>;

  static TC_DEVICE u32 swizzle(u32) { return 0; }
  static TC_DEVICE int address(u32 row, u32 column) { return distance(row) + column * sizeof(T); }
  static TC_DEVICE int distance(u32 rows) {
    return (rows * kChunks + rows / kBundle) * kChunkBytes;
  }
};

// A tile whose rows are k, on a GPU that cannot transpose as it reads: each kWeave rows are woven
// into one, element by element, so that one read takes kWeave elements of a fragment.
//
// The lanes of `Mma` read it in groups of Mma::kM adjacent columns, the groups Mma::kA rows apart.
// It is cut into panels of columns, so that the nearest reads are those of one fragment. The
// compiler pairs the nearest reads, and a pair fills adjacent registers.
template <class T, int kRows, int kColumns, int kWeave, int kWritten, int kBanks, class Mma>
struct WovenTile {
  static constexpr int kChunks = kColumns / kChunk<T>;
  static constexpr int kPanel = least(kColumns, (kWeave == 1 ? kBanks : 8) * kChunk<T>);

  // The number of an element, before the swizzle.
  static TC_DEVICE u32 element(u32 row, u32 column) {
    const u32 in_panel = (row / kWeave * kPanel + column % kPanel) * kWeave + row % kWeave;
    return column / kPanel * kPanel * kRows + in_panel;
  }

  static TC_DEVICE int address(u32 row, u32 column) {
    constexpr u32 kLaneGroups = Mma::kK / Mma::kA, kGroupChunks = Mma::kM * kWeave / kChunk<T>;
    const u32 element = WovenTile::element(row, column);
    const u32 chunk = element / kChunk<T>;
    // A lane writes kWritten adjacent chunks, and all lane groups read at the same time.
    const u32 writers = chunk / 8 % kWritten;
    const u32 readers =
        row / Mma::kA % kLaneGroups * kGroupChunks % least(kBanks, kChunks * Mma::kA);
    return (chunk ^ writers ^ readers) * kChunkBytes + element % kChunk<T> * sizeof(T);
  }

  // Weaves the same columns of each of kWeave rows, and returns chunk `index` of the result.
  template <int kWidth>
  static TC_DEVICE Chunk<T> weave(const Pack<T, kWidth>* rows, int index) {
    Chunk<T> woven;
    TC_UNROLL
    for (int word = 0; word < woven.kWords; ++word) {
      const int element = index * kChunk<T> + word * kChunk<T> / woven.kWords;
      const int row = element % kWeave, column = element / kWeave;
      if constexpr (sizeof(T) == 4 || kWeave == 1) {
        woven.words[word] = rows[row].words[column * sizeof(T) / 4];
      } else {
        woven.words[word] =
            join_halves(rows[row].words[column / 2], rows[row + 1].words[column / 2], column % 2);
      }
    }
    return woven;
  }
};

}  // namespace tileconv::implicit_gemm
