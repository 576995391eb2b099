// Transposes batches of matrices, to move tensors between channels-first and channels-last.
//
// Blocks stride over the tiles of all copies. A tile goes through LDS, a word for each element
// and an odd number of words for each row, so that both sides move along their rows. One barrier
// follows its writing, and one its reading.
#pragma once

#include "common/index.hpp"
#include "isa/guarded.hpp"

namespace tileconv {

constexpr int kTransposeShare = 1 << (Config::kTransposeTileBits - Config::kTransposeThreadBits);

// The elements of a tile that a thread reads or writes: `count` in one column, `step` rows apart.
template <class T>
struct TileShare {
  int row, column, step, count, pitch;
  T* first;

  // The tile is 2^width_bits wide and starts at (top, left) of a matrix of rows x columns.
  TC_DEVICE TileShare(const Matrices& side, int matrix, int top, int left, int rows, int columns,
                      int width_bits) {
    const int step_bits = Config::kTransposeThreadBits - width_bits;
    row = thread_index() >> width_bits;
    column = thread_index() - (row << width_bits);
    step = 1 << step_bits;
    count = left + column < columns ? (rows - top - row + step - 1) >> step_bits : 0;
    pitch = count > 1 ? step * side.row_pitch : 0;
    first = static_cast<T*>(side.data) + matrix * side.matrix_pitch +
            i64(top + row) * side.row_pitch + left + column;
  }
};

template <class T>
TC_DEVICE void transpose_tile(const Transposition& copy, int tile) {
  const int width_bits = copy.width_bits, height_bits = Config::kTransposeTileBits - width_bits;
  const int left = take_digit(tile, copy.tiles_across) << width_bits;
  const int top = take_digit(tile, copy.tiles_down) << height_bits;
  const auto shared = [&](int row, int column) -> T& {
    return lds_at<T>((row * ((1 << width_bits) + 1) + column) * 4);
  };

  const TileShare<T> from(copy.from, tile, top, left, copy.rows, copy.columns, width_bits);
  T values[kTransposeShare];
  TC_UNROLL
  for (int i = 0; i < kTransposeShare; ++i) {
    values[i] = load_if(i < from.count, from.first, i, from.pitch);
  }
  TC_UNROLL
  for (int i = 0; i < kTransposeShare; ++i)
    shared(from.row + i * from.step, from.column) = values[i];
  barrier();

  const TileShare<T> to(copy.to, tile, left, top, copy.columns, copy.rows, height_bits);
  TC_UNROLL
  for (int i = 0; i < kTransposeShare; ++i) values[i] = shared(to.column, to.row + i * to.step);
  barrier();
  TC_UNROLL
  for (int i = 0; i < kTransposeShare; ++i) {
    store_if(i < to.count, to.first, i, to.pitch, values[i]);
  }
}

template <class Config>
TC_DEVICE void transpose(const TransposeArguments& args) {
  pdl_launch_dependents();
  pdl_wait();
  int tile = block_x();
  TC_NO_UNROLL
  for (int index = 0; index < args.count; ++index) {
    const Transposition& copy = args.copies[index];
    if (copy.wanted == 0) continue;
    TC_NO_UNROLL
    for (; tile < copy.tiles; tile += args.blocks) {
      copy.is_fp32 ? transpose_tile<f32>(copy, tile) : transpose_tile<Half>(copy, tile);
    }
    tile -= copy.tiles;
  }
}

}  // namespace tileconv
