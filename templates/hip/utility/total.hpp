// Adds up partial sums in f64, in an order fixed by the plan, and stores a problem's sums.
//
// The partial sums of a segment are rows with the moments of every channel. A block takes
// kThreads / lanes adjacent totals. The reduction lanes of a total each add every lanes-th row, and
// are then added in LDS after the only barrier.
#pragma once

#include "common/index.hpp"
#include "common/moments.hpp"

namespace tileconv {

template <class T>
TC_DEVICE void store_total(const TotalArguments& args, void* data, i64 index, f32 total) {
  T* const to = static_cast<T*>(data) + index;
  total *= args.alpha;
  if (args.beta != 0) total += args.beta * to_float(*to);
  if constexpr (kSame<T, f32>) {
    *to = total;
  } else {
    *to = T(u16(pack_pair<T>(total, 0)));
  }
}

template <class Config>
TC_DEVICE void total(const TotalArguments& args) {
  struct Wide {
    f64 sum, squares;
  };
  constexpr int kInFlight = 8;
  const int lanes = args.lanes, width = args.width.value;
  int lane = thread_index();
  const int column = take_digit(lane, args.width);
  const i64 index = block_index<i64, Config>() * width + column, channels = args.channels.value;
  const bool exists = index < args.totals;
  i64 segment = index;
  const i64 channel = take_digit(segment, args.channels);
  const Moments* next = static_cast<const Moments*>(args.partials) +
                        (segment * args.rows + lane) * channels + channel;

  pdl_launch_dependents();
  pdl_wait();
  Wide own = {};
  TC_NO_UNROLL
  for (i64 left = exists ? args.rows - lane : 0; left > 0; left -= kInFlight * lanes) {
    Moments loaded[kInFlight];
    TC_UNROLL
    for (int i = 0; i < kInFlight; ++i, next += lanes * channels) {
      loaded[i] = i * lanes < left ? *next : Moments{};
    }
    TC_UNROLL
    for (const Moments& each : loaded) own.sum += each.sum, own.squares += each.squares;
  }
  lds_at<Wide>(thread_index() * sizeof(Wide)) = own;
  barrier();
  if (!exists || lane != 0) return;
  TC_UNROLL_BY(4)
  for (int other = 1; other < lanes; ++other) {
    const Wide each = lds_at<Wide>((other * width + column) * sizeof(Wide));
    own.sum += each.sum, own.squares += each.squares;
  }
  if (args.squares != nullptr) store_total<f32>(args, args.squares, index, f32(own.squares));
  if (args.sums == nullptr) return;
  args.is_fp32 ? store_total<f32>(args, args.sums, index, f32(own.sum))
               : store_total<typename Config::T>(args, args.sums, index, f32(own.sum));
}

}  // namespace tileconv
