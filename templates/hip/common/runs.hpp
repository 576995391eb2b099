// Where the results that one lane holds lie in the output. That is all that an epilogue needs to
// know of a family: it moves its own operands to and from the same places.
#pragma once

#include "common/chunk.hpp"

namespace tileconv {

// Results that are evenly spaced in memory: the first one's place, and how many exist from it on.
struct Run {
  i64 offset, channel;
  int count;
};

// What the results of a run differ in.
enum class Along { kChannels, kPixels };

// kRuns runs of kRun results each, in an output of type T. `vector` elements of a run may be moved
// in one access. Where that is 1, they lie `pitch` apart.
template <class T, Along kAlong, int kRun, int kRuns = 1>
struct Runs {
  static constexpr int kCount = kRuns * kRun;

  Run runs[kRuns];
  int vector = kRun, pitch = 1;

  // One element of type U for each result, as it was loaded.
  template <class U>
  struct Loaded {
    Pack<U, kRun + kRun % 2> packs[kRuns] = {};

    TC_DEVICE f32 operator[](int i) const { return to_float(packs[i / kRun].get(i % kRun)); }
  };

  TC_DEVICE bool has(int i) const { return i % kRun < runs[i / kRun].count; }
  TC_DEVICE i64 offset(int i) const { return runs[i / kRun].offset + i64(i % kRun) * pitch; }
  TC_DEVICE i64 channel(int i) const {
    return runs[i / kRun].channel + (kAlong == Along::kChannels ? i % kRun : 0);
  }

  // Loads from a tensor that lies like the output. A result that does not exist gets zero.
  template <class U>
  TC_DEVICE Loaded<U> load(const void* tensor) const {
    return gather(static_cast<const U*>(tensor), true, pitch, &Run::offset);
  }

  // Loads the value of each result's channel, or zeros if `values` is null.
  template <class U>
  TC_DEVICE Loaded<U> load_channels(const void* values) const {
    const U* const from = static_cast<const U*>(values);
    if constexpr (kAlong == Along::kChannels) {
      return gather(from, from != nullptr, 1, &Run::channel);
    } else {
      Loaded<U> loaded;
      TC_UNROLL
      for (int r = 0; r < kRuns; ++r) {
        const U value = value_if((from != nullptr) & (runs[r].count > 0), from + runs[r].channel);
        TC_UNROLL
        for (int i = 0; i < kRun; ++i) loaded.packs[r].put(i, value);
      }
      return loaded;
    }
  }

  // Rounds `values` to U, and stores them in a tensor that lies like the output.
  template <class U = T>
  TC_DEVICE void store(void* tensor, const f32 (&values)[kCount]) const {
    U* const to = static_cast<U*>(tensor);
    if (moves<U>(kRun)) [[likely]] {
      scatter<least(kRun, kChunk<U>)>(to, values);
    } else if (kRun >= 4 && kSame<U, T> && vector == kRun / 2) {
      scatter<(kRun + 1) / 2>(to, values);
    } else if (kRun >= 8 && kSame<U, T> && vector == kRun / 4) {
      scatter<(kRun + 3) / 4>(to, values);
    } else {
      scatter<1>(to, values);
    }
  }

 private:
  // Whether `count` elements of U are aligned. A wider type than T is so only in whole chunks of T.
  template <class U>
  TC_DEVICE bool moves(int count) const {
    return kRun > 1 && vector == count && (sizeof(U) <= sizeof(T) || count == kChunk<T>);
  }

  template <class U>
  TC_DEVICE Loaded<U> gather(const U* from, bool wanted, int step, i64 Run::* start) const {
    constexpr int kWidest = least(kRun, kChunk<U>);
    Loaded<U> loaded;
    if (moves<U>(kRun)) [[likely]] {
      TC_UNROLL
      for (int i = 0; i < kCount; i += kWidest) {
        const Run& run = runs[i / kRun];
        read_if<kWidest>(wanted & (run.count > 0), loaded.packs[i / kRun], i % kRun,
                         from + run.*start + i % kRun);
      }
    } else {
      TC_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const U value = load_if(wanted & has(i), from + runs[i / kRun].*start, i % kRun, step);
        loaded.packs[i / kRun].put(i % kRun, value);
      }
    }
    return loaded;
  }

  template <int kWidth, class U>
  TC_DEVICE void scatter(U* tensor, const f32 (&values)[kCount]) const {
    TC_UNROLL
    for (int r = 0; r < kRuns; ++r) {
      const auto rounded = round_run<U, kRun>(values + r * kRun);
      U* const to = tensor + runs[r].offset;
      TC_UNROLL
      for (int i = 0; i < kRun; i += kWidth) {
        if constexpr (kWidth == 1 && kRun > 1) {
          store_if(i < runs[r].count, to, i, pitch, rounded.get(i));
        } else if (i < runs[r].count) {
          rounded.template write<kWidth>(i, to + i);
        }
      }
    }
  }
};

// Runs of up to a chunk of channels.
template <class T, int kRuns = 1>
using ChannelRuns = Runs<T, Along::kChannels, kChunk<T>, kRuns>;

// Results that lie anywhere.
template <class T, int kCount = 1>
using Scattered = Runs<T, Along::kPixels, 1, kCount>;

}  // namespace tileconv
