// The split-K reduction: adds the partial sums of all splits, in an order fixed by the plan.
//
// A block takes kThreads / lanes adjacent elements. The reduction lanes of an element each sum
// every lanes-th split, and their sums are added in LDS after the only barrier.
#pragma once

#include "common/epilogue.hpp"
#include "common/index.hpp"

namespace tileconv {

constexpr int kLineFloats = kLineBytes / sizeof(f32);

// Drops partial sums from the cache once they are read, so that they are never written to memory.
// Adjacent lanes have read adjacent runs of kRun, from `element` on, in every `step`-th split.
template <int kRun>
TC_DEVICE void discard_splits(const Output& output, i64 element, int first, int step, int splits) {
  sync_wave();
  if (output.elements % kLineFloats != 0 || element >= output.elements) return;
  const u32 in_line = u32(element) % kLineFloats;
  TC_NO_UNROLL
  for (int split = first + in_line / kRun * step; split < splits;
       split += kLineFloats / kRun * step) {
    discard_line(partial_sums(output, split) + element - in_line);
  }
}

// Stores an element of an fp32 dw whose inputs are 16-bit. Its epilogue is only alpha and beta.
TC_DEVICE void store_widened(const Output& output, i64 offset, f32 total) {
  f32* const to = static_cast<f32*>(output.data) + offset;
  *to = output.alpha * total + (output.beta != 0 ? output.beta * *to : 0);
}

template <class Config>
TC_DEVICE void reduce(const ReduceArguments& args) {
  const int lanes = args.lanes, width = args.width.value;
  int lane = thread_index();
  const int column = take_digit(lane, args.width);
  const i32 element = block_index<i32, Config>() * width + column;
  const bool exists = element < args.output.elements;

  // Partial sums are packed with the channel last.
  i32 digits[5] = {element};
  digits[1] = take_digit(digits[0], args.shape[0]);
  TC_UNROLL
  for (int a = 4; a >= 2; --a) digits[a] = take_digit(digits[0], args.shape[a - 1]);

  pdl_launch_dependents();
  pdl_wait();
  constexpr int kInFlight = 16;
  const f32* next = partial_sums(args.output, lane) + element;
  f32 share = 0;
  TC_NO_UNROLL
  for (int first = lane; exists && first < args.splits; first += kInFlight * lanes) {
    f32 values[kInFlight];
    TC_UNROLL
    for (int i = 0; i < kInFlight; ++i, next += lanes * args.output.elements) {
      values[i] = i * lanes < args.splits - first ? *next : 0;
    }
    TC_UNROLL
    for (f32 value : values) share += value;
  }
  if (width >= kLineFloats) discard_splits<1>(args.output, element, lane, lanes, args.splits);
  f32 total = share;
  if (lanes > 1) {
    lds_at<f32>(thread_index() * sizeof(f32)) = share;
    barrier();
    total = 0;
    TC_NO_UNROLL
    for (int i = 0; i < lanes; i += 2) {
      const int at = (i * width + column) * sizeof(f32);
      total += lds_at<f32>(at) + lds_at<f32>(at + width * sizeof(f32));
    }
  }
  if (!exists || lane != 0) return;
  i64 offset = 0;
  TC_UNROLL
  for (int a = 0; a < 5; ++a) offset += digits[a] * args.output.strides[a];
  if (args.widens) return store_widened(args.output, offset, total);
  store_element<Config>(args.output, offset, digits[1], total);
}

}  // namespace tileconv
