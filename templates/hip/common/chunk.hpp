// Moves a chunk, 16 bytes of adjacent channels, whose alignment is known only at run time.
//
// `vector` channels may be moved in one access, and the first `count` exist; `count` is a multiple
// of `vector` or covers the chunk. Channels that do not exist read as zeros.
#pragma once

#include "isa/guarded.hpp"

namespace tileconv {

// Rounds kCount values to T.
template <class T, int kCount>
TC_DEVICE auto round_run(const f32* values) {
  Pack<T, kCount + kCount % 2> rounded = {};
  TC_UNROLL
  for (int i = 0; i < kCount; i += kChunk<T> / 4) {
    if constexpr (kSame<T, f32>) {
      rounded.put(i, values[i]);
    } else {
      rounded.words[i / 2] = pack_pair<T>(values[i], i + 1 < kCount ? values[i + 1] : 0);
    }
  }
  return rounded;
}

// Rounds values that have been through the epilogue, and stores them in one aligned access.
template <int kCount, class T>
TC_DEVICE void store_run(T* to, const f32 (&values)[kCount]) {
  round_run<T, kCount>(values).template write<kCount>(0, to);
}

template <int kRun, class T>
TC_DEVICE Chunk<T> load_runs(const T* from, int count) {
  Chunk<T> chunk = {};
  TC_UNROLL
  for (int i = 0; i < kChunk<T>; i += kRun) read_if<kRun>(i < count, chunk, i, from + i);
  return chunk;
}

template <int kRun, class T>
TC_DEVICE void store_runs(T* to, const Chunk<T>& chunk, int count) {
  TC_UNROLL
  for (int i = 0; i < kChunk<T>; i += kRun) {
    if (i < count) chunk.template write<kRun>(i, to + i);
  }
}

template <class T>
TC_DEVICE Chunk<T> load_chunk(const T* from, int count, int vector) {
  return vector == kChunk<T> ? load_runs<kChunk<T>>(from, count) : load_runs<1>(from, count);
}

template <class T>
TC_DEVICE void store_chunk(T* to, const Chunk<T>& chunk, int count, int vector) {
  if (vector == kChunk<T>) {
    store_runs<kChunk<T>>(to, chunk, count);
  } else if (vector == kChunk<T> / 2) {
    store_runs<kChunk<T> / 2>(to, chunk, count);
  } else if (vector == kChunk<T> / 4) {
    store_runs<kChunk<T> / 4>(to, chunk, count);
  } else {
    store_runs<1>(to, chunk, count);
  }
}

// A chunk whose channels lie `pitch` elements apart in memory. Each keeps a register of its own, so
// that nothing waits for the loads until the chunk is needed.
template <class T>
struct Spread {
  T values[kChunk<T>];

  static TC_DEVICE Spread load(const T* from, int count, int pitch) {
    Spread spread;
    TC_UNROLL
    for (int i = 0; i < kChunk<T>; ++i) spread.values[i] = load_if(i < count, from, i, pitch);
    return spread;
  }

  TC_DEVICE Chunk<T> chunk() const {
    Chunk<T> chunk = {};
    TC_UNROLL
    for (int i = 0; i < kChunk<T>; ++i) chunk.put(i, values[i]);
    return chunk;
  }
};

template <class T>
TC_DEVICE void store_spread(T* to, const Chunk<T>& chunk, int count, int pitch) {
  TC_UNROLL
  for (int i = 0; i < kChunk<T>; ++i) store_if(i < count, to, i, pitch, chunk.get(i));
}

template <int kRun, class T>
TC_DEVICE void copy_runs(int to, const T* from, int count) {
  TC_UNROLL
  for (int i = 0; i < kChunk<T>; i += kRun) {
    copy_async<kRun * sizeof(T)>(to + i * sizeof(T), from + i, i < count);
  }
}

}  // namespace tileconv
