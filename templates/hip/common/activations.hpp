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

// tanh-GELU is v * sigmoid(v * (kGeluLinear + kGeluCubic * v * v)), and this is that sigmoid. The
// exponential's own factor is folded into the constants.
constexpr f32 kGeluLinear = 1.59576912f, kGeluCubic = 0.0713548163f;
TC_DEVICE f32 gelu_gate(f32 v) {
  return reciprocal(1 + exp2(v * (-kLog2E * kGeluLinear + -kLog2E * kGeluCubic * (v * v))));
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
        apply([](f32 v) { return v * gelu_gate(v); });
      } else {
        apply([](f32 v) { return sigmoid(v); });
      }
    }
  }
}

// Zeroes each gradient whose argument lies where the activation is flat, as PyTorch does. The
// product with the derivative would be NaN there for a gradient that is not finite.
template <int kCount>
TC_DEVICE void zero_where_flat(Activation activation, const f32 (&arguments)[kCount],
                               f32 (&gradients)[kCount]) {
  const auto zero = [&](auto is_flat) {
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) gradients[i] = is_flat(arguments[i]) ? 0 : gradients[i];
  };
  if (activation <= kClamps) zero([](f32 x) { return x <= 0; });
  if (activation == Activation::kRelu6) zero([](f32 x) { return x >= 6; });
  if (activation == Activation::kHardswish) zero([](f32 x) { return x <= -3; });
}

// Replaces a few arguments by an activation's derivative there. At a corner that is PyTorch's, and
// at an infinity the limit.
template <class T, int kCount>
TC_DEVICE void differentiate_few(Activation activation, f32 slope, f32 (&values)[kCount]) {
  const auto apply = [&](auto function) {
    TC_UNROLL
    for (f32& x : values) x = function(x);
  };
  // The derivative of x * gate(x), for a gate with gate(x) + gate(-x) = 1. It has the same
  // symmetry, so `lower(|x|)` gives it at -|x| alone, where it is small and nothing cancels. From
  // kFar on it is 0, and no power of that overflows.
  const auto apply_gated = [&](auto lower) {
    constexpr f32 kFar = 128;
    apply([&](f32 x) {
      const f32 at_negative = lower(at_most(magnitude(x), kFar));
      return x < 0 ? at_negative : 1 - at_negative;
    });
  };
  const auto bell = [](f32 sigmoid) { return sigmoid - sigmoid * sigmoid; };
  if (activation == Activation::kGelu) {
    apply_gated([](f32 a) {
      constexpr f32 kPeak = 0.398942280f;  // of the normal density
      return normal_tail<kSame<T, f32>>(a) - a * kPeak * exp2(a * a * (-0.5f * kLog2E));
    });
  } else if (activation == Activation::kSilu) {
    apply_gated([=](f32 a) { return sigmoid(-a) - a * bell(sigmoid(-a)); });
  } else if (activation == Activation::kGeluTanh) {
    apply_gated([=](f32 a) {
      return gelu_gate(-a) - a * bell(gelu_gate(-a)) * (kGeluLinear + 3 * kGeluCubic * (a * a));
    });
  } else if (activation == Activation::kHardswish) {
    apply_gated([](f32 a) { return a >= 3 ? 0 : 0.5f - a * (1.f / 3); });
  } else if (activation == Activation::kSigmoid) {
    apply([=](f32 x) { return bell(sigmoid(-magnitude(x))); });
  } else {
    const f32 below = activation == Activation::kLeakyRelu ? slope : 0;
    apply([=](f32 x) {
      const f32 unless_positive = x <= 0 ? below : x;
      const bool is_cut = (activation == Activation::kRelu6) & (x >= 6);
      return x > 0 ? f32(!is_cut) : unless_positive;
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
