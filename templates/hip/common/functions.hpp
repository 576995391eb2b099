// The functions of epilogues. They use only IEEE arithmetic, `exp2` and `reciprocal`, so that one
// error bound, in check/src/interval.rs, holds on every target. Each gives NaN for NaN.
#pragma once

namespace tileconv {

constexpr f32 kLog2E = 1.44269504f;

// The normal distribution's mass above |value|: 2 to the power of a polynomial, which is a minimax
// fit of the mass. The fit is within 1e-8 if kPrecise, and else within 3e-7.
template <bool kPrecise>
TC_DEVICE f32 normal_tail(f32 value) {
  const f32 x = magnitude(value);
  const auto tail = [x](f32 sum, auto... lower) {
    ((sum = sum * x + lower), ...);
    return exp2(sum * x - 1);
  };
  if constexpr (kPrecise) {
    return tail(-2.83505475e-6f, 3.93791144e-5f, -1.86185828e-4f, -1.36925411e-4f, 7.06340877e-3f,
                -0.0524961723f, -0.459208198f, -1.15110521f);
  } else {
    return tail(-5.20458336e-4f, 7.39750984e-3f, -0.0525612362f, -0.459254683f, -1.15109136f);
  }
}

namespace functions {

TC_DEVICE f32 abs(f32 x) { return magnitude(x); }
TC_DEVICE f32 min(f32 a, f32 b) { return is_nan(a) || a < b ? a : b; }
TC_DEVICE f32 max(f32 a, f32 b) { return is_nan(a) || a > b ? a : b; }
TC_DEVICE f32 exp(f32 x) { return exp2(x * kLog2E); }

TC_DEVICE f32 sqrt(f32 x) {
#if defined(__NVCC__)
  asm("sqrt.rn.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return __builtin_sqrtf(x);
#endif
}

// Writes x as m * 2^e with m near 1, and sums the series of ln m = 2 atanh((m - 1) / (m + 1)).
TC_DEVICE f32 ln(f32 x) {
  constexpr i32 kSqrtHalf = 0x3f3504f3;
  if (x == 0) return -kInfinity;
  if (!(x > 0)) return bit_cast<f32>(0x7fc00000u);
  if (x == kInfinity) return x;
  const bool is_subnormal = x < 0x1p-126f;
  const i32 bits = bit_cast<i32>(is_subnormal ? x * 0x1p23f : x) - kSqrtHalf;
  const f32 e = (bits >> 23) - (is_subnormal ? 23 : 0);
  const f32 m = bit_cast<f32>((bits & 0x7fffff) + kSqrtHalf), s = (m - 1) / (m + 1), q = s * s;
  return e * 0.693147181f + s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7 + q * (2.f / 9)))));
}

// sin(pi * x), from Taylor's series around the nearest whole number.
TC_DEVICE f32 sin_pi(f32 x) {
  constexpr f32 kRounder = 0x1.8p23f;  // a sum with it keeps no fraction
  if (!(abs(x) < 0x1p22f)) return x * 0;
  const f32 shifted = x + kRounder, a = (x - (shifted - kRounder)) * 3.14159265f, q = -a * a;
  const f32 high = 1.f / 5040 + q * (1.f / 362880 + q * (1.f / 39916800));
  const f32 sine = clamp(a * (1 + q * (1.f / 6 + q * (1.f / 120 + q * high))), -1, 1);
  return bit_cast<u32>(shifted) & 1 ? -sine : sine;
}

TC_DEVICE f32 sin(f32 x) { return sin_pi(x * 0.318309886f); }
TC_DEVICE f32 cos(f32 x) { return sin_pi(x * 0.318309886f + 0.5f); }

// Near zero the exponential's form would cancel, so Taylor's series serves there.
TC_DEVICE f32 tanh(f32 x) {
  const f32 q = -x * x, far = 1 - 2 * reciprocal(exp(2 * abs(x)) + 1);
  const f32 near = x * (1 + q * (1.f / 3 + q * (2.f / 15 + q * (17.f / 315 + q * (62.f / 2835)))));
  return abs(x) < 0.25f ? near : x < 0 ? -far : far;
}

TC_DEVICE f32 erf(f32 x) {
  const f32 positive = 1 - 2 * normal_tail<true>(x * 1.41421356f);
  return x < 0 ? -positive : positive;
}

}  // namespace functions
}  // namespace tileconv
