// Registers take constant indices only. These let a loop that is not unrolled walk over them.
#pragma once

namespace tileconv {

template <class Value>
TC_DEVICE void swap(Value& a, Value& b) {
  const Value spare = a;
  a = b, b = spare;
}
template <class Value, int kCount>
TC_DEVICE void swap(Value (&a)[kCount], Value (&b)[kCount]) {
  TC_UNROLL
  for (int i = 0; i < kCount; ++i) swap(a[i], b[i]);
}

// Moves each value one place forward, and the first to the end. A loop that works on the first
// value and then rotates needs no unrolling to keep the array in registers.
template <class Value, int kCount>
TC_DEVICE void rotate(Value (&values)[kCount]) {
  TC_UNROLL
  for (int i = 1; i < kCount; ++i) swap(values[i - 1], values[i]);
}

// Calls `visit(index)` with a constant, for a uniform index from kFirst up to kEnd. A tree of
// branches reaches it sooner than a test of each index in turn.
template <int kEnd, int kFirst = 0, class Visit>
TC_DEVICE void with_constant(int index, Visit visit) {
  constexpr int kMiddle = (kFirst + kEnd) / 2;
  if constexpr (kEnd - kFirst == 1) {
    visit(kFirst);
  } else if (index < kMiddle) {
    with_constant<kMiddle, kFirst>(index, visit);
  } else {
    with_constant<kEnd, kMiddle>(index, visit);
  }
}

}  // namespace tileconv
