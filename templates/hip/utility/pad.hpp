// Copies tensors to and from workspace copies whose channels are rounded up with zeros.
//
// Both tensors are stacks of matrices with contiguous rows. Adjacent lanes write adjacent elements,
// so that accesses of any alignment fill whole sectors. The stack is cut into kPadBands bands, and
// a thread moves the element at one spot of each, in a grid-stride loop. There is no barrier.
#pragma once

#include "common/index.hpp"
#include "isa/guarded.hpp"

namespace tileconv {

template <class T>
TC_DEVICE void pad_spot(const Padding& copy, int matrix) {
  const int column = take_digit(matrix, copy.columns), row = take_digit(matrix, copy.rows);
  const auto first = [&](const Stack& side) {
    return static_cast<T*>(side.data) +
           (matrix * side.matrix_pitch + row * side.row_pitch + column);
  };
  const T* const from = first(copy.from);
  T* const to = first(copy.to);
  const int written = copy.matrices - matrix;
  const int read = row < copy.from.rows && column < copy.from.columns ? written : 0;
  T values[Config::kPadBands];
  TC_UNROLL
  for (int i = 0; i < Config::kPadBands; ++i) {
    values[i] = load_if(i * copy.band < read, from, i, copy.band * copy.from.matrix_pitch);
  }
  TC_UNROLL
  for (int i = 0; i < Config::kPadBands; ++i) {
    store_if(i * copy.band < written, to, i, copy.band * copy.to.matrix_pitch, values[i]);
  }
}

template <class Config>
TC_DEVICE void pad(const PadArguments& args) {
  pdl_launch_dependents();
  pdl_wait();
  int spot = block_x() * Config::kThreads + thread_index();
  TC_NO_UNROLL
  for (int index = 0; index < args.count; ++index) {
    const Padding& copy = args.copies[index];
    if (copy.wanted == 0) continue;
    TC_NO_UNROLL
    for (; spot < copy.spots; spot += args.blocks * Config::kThreads) {
      copy.is_fp32 ? pad_spot<f32>(copy, spot) : pad_spot<Half>(copy, spot);
    }
    spot -= copy.spots;
  }
}

}  // namespace tileconv
