// The partial sums from which utility/total.hpp makes a problem's sums.
#pragma once

namespace tileconv {

// The sum of some values of one channel, and the sum of their squares.
struct alignas(8) Moments {
  f32 sum, squares;

  TC_DEVICE void add(f32 value) {
    sum += value;
    squares += value * value;
  }

  TC_DEVICE void operator+=(const Moments& other) {
    sum += other.sum;
    squares += other.squares;
  }
};

// The moments of two adjacent channels, which one word of 16-bit results adds to.
struct alignas(kChunkBytes) PairMoments {
  Moments channels[2];
};

// Adds each element of a chunk to moments of its own.
template <class T, int kCount>
TC_DEVICE void add_chunk(Moments (&moments)[kCount], const Pack<T, kCount>& chunk) {
  TC_UNROLL
  for (int i = 0; i < kCount; ++i) moments[i].add(to_float(chunk.get(i)));
}

}  // namespace tileconv
