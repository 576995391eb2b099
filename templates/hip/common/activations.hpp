// The standard epilogue's activations and their derivatives, chosen at run time.
//
// At the speed of memory an output has about 20 issue slots, so the formulas are lean. One branch
// serves all of a lane's values, whose instructions then overlap. Each gives NaN for NaN, within
// the errors that check/src/standard.rs allows.
#pragma once

#include "common/functions.hpp"
#include "common/registers.hpp"

namespace tileconv {

// The ends of three ranges of activations, in the order of the enum: the clamps, those and the
// functions that most models use, and all. Code for a range grows as 2, 16 and 32 instructions.
constexpr Activation kClamps = Activation::kRelu6, kCommonActivations = Activation::kGelu,
                     kAllActivations = Activation(kActivations - 1);

// tanh-GELU is v * sigmoid(v * (kGeluLinear + kGeluCubic * v * v)).
constexpr f32 kGeluLinear = 1.59576912f, kGeluCubic = 0.0713548163f;

// sigmoid(v * (linear + cubic * v * v)), with the exponential's factor folded into the constants.
TC_DEVICE f32 cubic_sigmoid(f32 v, f32 linear, f32 cubic) {
  return reciprocal(1 + exp2(v * (-kLog2E * linear + -kLog2E * cubic * (v * v))));
}

TC_DEVICE f32 sigmoid(f32 v) { return reciprocal(1 + exp2(v * -kLog2E)); }

// The normal distribution's mass below `v`, as precisely as a result of type T needs it.
template <class T>
TC_DEVICE f32 normal_mass(f32 v) {
  const f32 tail = normal_tail<kSame<T, f32>>(v);
  return v < 0 ? tail : 1 - tail;
}

// Applies an activation up to kLast, to the values that `for_each(visit)` passes to `visit`. They
// will be rounded to T. `slope` is LeakyReLU's.
template <class T, Activation kLast, class ForEach>
TC_DEVICE void activate(Activation activation, f32 slope, ForEach for_each) {
  static_assert(kActivations == 9, "an activation has no formula");
  const auto apply = [&](auto function) { for_each([&](f32& v) { v = function(v); }); };
  if (kLast == kClamps || activation <= kClamps) {
    if (activation != Activation::kIdentity) apply([](f32 v) { return at_least(v, 0); });
    if (activation == Activation::kRelu6) apply([](f32 v) { return at_most(v, 6); });
  } else if constexpr (kLast > kClamps) {
    if (activation == Activation::kSilu) {
      apply([](f32 v) { return v * sigmoid(v); });
    } else if (kLast == kCommonActivations || activation == Activation::kGelu) {
      apply([](f32 v) { return v * normal_mass<T>(v); });
    } else if constexpr (kLast > kCommonActivations) {
      if (activation == Activation::kHardswish) {
        apply([](f32 v) { return v * saturate(v * (1.f / 6) + 0.5f); });
      } else if (activation == Activation::kLeakyRelu) {
        apply([=](f32 v) { return v < 0 ? v * slope : v; });
      } else if (activation == Activation::kGeluTanh) {
        apply([](f32 v) { return v * cubic_sigmoid(v, kGeluLinear, kGeluCubic); });
      } else {
        apply([](f32 v) { return sigmoid(v); });
      }
    }
  }
}

// Replaces a few arguments by an activation's derivative there. At a corner that is PyTorch's, and
// at an infinity the limit. Activations of one form share their code.
template <class T, int kCount>
TC_DEVICE void differentiate_few(Activation activation, f32 slope, f32 (&values)[kCount]) {
  const auto is = [=](Activation other) { return activation == other; };
  const auto apply = [&](auto function) {
    // Beyond this every derivative has reached its limit, and no power of x overflows.
    constexpr f32 kFar = 1000;
    TC_UNROLL
    for (f32& x : values) x = function(clamp(x, -kFar, kFar));
  };
  if (is(Activation::kGelu)) {
    constexpr f32 kPeak = 0.398942280f;  // of the normal density
    apply([](f32 x) { return normal_mass<T>(x) + x * kPeak * exp2(x * x * (-0.5f * kLog2E)); });
  } else if (is(Activation::kSilu) || is(Activation::kGeluTanh) || is(Activation::kSigmoid)) {
    const f32 linear = is(Activation::kGeluTanh) ? kGeluLinear : 1;
    const f32 cubic = is(Activation::kGeluTanh) ? kGeluCubic : 0;
    apply([=](f32 x) {
      // The sigmoid's smaller side, which a subtraction from 1 would give with too large an error.
      const f32 tail = cubic_sigmoid(-magnitude(x), linear, cubic), bell = tail - tail * tail;
      const f32 gated = (x < 0 ? tail : 1 - tail) + x * bell * (linear + 3 * cubic * (x * x));
      return is(Activation::kSigmoid) ? bell : gated;
    });
  } else {
    // A line between two corners, and a constant on either side of them.
    const bool is_swish = is(Activation::kHardswish), is_relu6 = is(Activation::kRelu6);
    const f32 left = is_swish ? -3 : 0, right = is_swish ? 3 : is_relu6 ? 6 : kInfinity;
    const f32 below = is(Activation::kLeakyRelu) ? slope : 0, above = is_relu6 ? 0 : 1;
    const f32 rise = is_swish ? 1.f / 3 : 0, middle = is_swish ? 0.5f : 1;
    apply([=](f32 x) {
      const f32 line = rise * x + middle, capped = x >= right ? above : line;
      return x <= left ? below : capped;
    });
  }
}

// Replaces each argument by an activation's derivative there, a few at a time to keep the code
// small.
template <class T, int kCount>
TC_DEVICE void differentiate(Activation activation, f32 slope, f32 (&values)[kCount]) {
  constexpr int kFew = kCount % 16 == 0 ? 4 : kCount % 2 == 0 ? 2 : 1;
  f32 groups[kCount / kFew][kFew];
  TC_UNROLL
  for (int i = 0; i < kCount; ++i) groups[i / kFew][i % kFew] = values[i];
  TC_NO_UNROLL
  for (int group = 0; group < kCount / kFew; ++group) {
    differentiate_few<T>(activation, slope, groups[0]);
    rotate(groups);
  }
  TC_UNROLL
  for (int i = 0; i < kCount; ++i) values[i] = groups[i / kFew][i % kFew];
}

}  // namespace tileconv
