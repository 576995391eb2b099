// Keeps a NaN or an infinity within the outputs that depend on it, on the matrix units.
//
// Block-diagonal and banded matrices, and tiles that overhang dy, hold structural zeros: entries
// that stand for no product at all. A non-finite input times such a zero is NaN. An input that is
// not finite is called tainted, and a result that shows a NaN is suspect. There are two remedies:
//
// - Where whole steps along k are structural, `masked` zeroes the input there.
// - Otherwise a kernel forms three products. One is of the inputs made finite. The others are
//   of indicators: they count the real products that are not finite, and add up the signs of the
//   infinite ones. An output is infinite if the two agree, and NaN if they do not.
#pragma once

#include "common/registers.hpp"
#include "isa/non_finite.hpp"

namespace tileconv {

template <class T, int kCount, class Function>
TC_DEVICE Pack<T, kCount> map_words(Pack<T, kCount> pack, Function function) {
  TC_UNROLL
  for (u32& word : pack.words) word = function(word);
  return pack;
}

// A fragment of A or B with zeros at every k whose bit in `real` is clear.
template <class Mma, bool kOfA, class T, int kCount>
TC_DEVICE Pack<T, kCount> masked(Pack<T, kCount> fragment, u32 real) {
  constexpr int kInWord = 4 / sizeof(T);
  TC_UNROLL
  for (int word = 0; word < fragment.kWords; ++word) {
    const int e = word * kInWord;
    const u32 own = real >> (kOfA ? Mma::a(lane_index(), e) : Mma::b(lane_index(), e)).column;
    fragment.words[word] &= kInWord == 1 ? -(own & 1) : ((own & 3) * 0x8001 & 0x10001) * 0xffff;
  }
  return fragment;
}

// The products that contain a NaN: two of indicators, and one of the inputs made finite.
enum class Factor { kCounts, kSigns, kFinite };

// The fragment that replaces `inputs` in the product `factor`. Indicators are 2. To make an input
// finite, the top bit of its exponent is cleared: it keeps its sign, so an infinite weight still
// gives the right product.
template <class T, int kCount>
TC_DEVICE Pack<T, kCount> input_factor(Factor factor, const Pack<T, kCount>& inputs) {
  using F = Fields<T>;
  const u32 kept = factor == Factor::kCounts ? 0 : factor == Factor::kSigns ? F::kSign : ~0u;
  return map_words(inputs, [&](u32 word) {
    const u32 flagged = factor == Factor::kSigns ? F::infinite(word) : F::non_finite(word);
    return (word & kept) ^ (flagged & F::kTwo);
  });
}

// Turns real zeros into -0, which tells them from structural ones.
template <class T>
TC_DEVICE u32 mark_zeros(u32 word) {
  return word | (~Fields<T>::nonzero(word) << 1 & Fields<T>::kSign);
}

template <class T>
TC_DEVICE T mark_zero(T value) {
  if constexpr (kSame<T, f32>) {
    return bit_cast<f32>(mark_zeros<T>(bit_cast<u32>(value)));
  } else {
    return T(mark_zeros<T>(u32(value)));
  }
}

// The fragment that replaces `weights`, whose real zeros are marked, in the product `factor`.
template <class T, int kCount>
TC_DEVICE Pack<T, kCount> weight_factor(Factor factor, const Pack<T, kCount>& weights) {
  using F = Fields<T>;
  if (factor == Factor::kFinite) return weights;
  return map_words(weights, [&](u32 word) {
    const u32 nonzero = F::nonzero(word);
    return factor == Factor::kSigns ? (word & F::kSign) | (nonzero & F::kTwo)
                                    : (nonzero | word >> 1) & F::kTwo;
  });
}

// Half of one product of indicators, which leaves room for inexact matrix units.
constexpr f32 kHalfCount = 2;

// Adds to an accumulator the infinities among its real products. Both kinds together give NaN.
TC_DEVICE void add_infinities(f32& acc, bool positive, bool negative) {
  if (positive) acc += kInfinity;
  if (negative) acc -= kInfinity;
}

// Whether any lane of the wave holds a NaN or an infinity in a fragment.
template <class T, int kCount>
TC_DEVICE bool is_tainted(const Pack<T, kCount>& fragment) {
  NonFiniteDetector<T> detector;
  detector.see(fragment);
  return ballot(detector.saw_non_finite()) != 0;
}

// Fragments that flag the inputs which are not finite, and the signs of the infinite ones.
template <class Mma, class T>
struct Indicators {
  FragmentA<Mma, T> counts, signs;

  // Makes `inputs` finite, for an ordinary multiply beside each `add_product`.
  TC_DEVICE explicit Indicators(FragmentA<Mma, T>& inputs)
      : counts(input_factor(Factor::kCounts, inputs)), signs(input_factor(Factor::kSigns, inputs)) {
    inputs = input_factor(Factor::kFinite, inputs);
  }

  // Adds the products that are not finite. The real zeros of `weights` are marked.
  TC_DEVICE void add_product(Accumulator<Mma>& acc, const FragmentB<Mma, T>& weights) const {
    Accumulator<Mma> bound, sign = {};
    TC_UNROLL
    for (f32& value : bound.values) value = -kHalfCount;
    multiply(Mma{}, bound, counts, weight_factor(Factor::kCounts, weights));
    multiply(Mma{}, sign, signs, weight_factor(Factor::kSigns, weights));
    TC_UNROLL
    for (int e = 0; e < Mma::kD; ++e) {
      add_infinities(acc.values[e], sign.values[e] > -bound.values[e],
                     sign.values[e] < bound.values[e]);
    }
    pin_order();
  }
};

// What a main loop multiplies: its operands as they are, or their replacements for one `Factor`.
struct PlainFactors {
  TC_DEVICE auto of_inputs(const auto& inputs) const { return inputs; }
  TC_DEVICE auto of_weights(const auto& weights) const { return weights; }
};
struct ContainedFactors {
  Factor factor;

  TC_DEVICE auto of_inputs(const auto& inputs) const { return input_factor(factor, inputs); }
  TC_DEVICE auto of_weights(const auto& weights) const { return weight_factor(factor, weights); }
};

// Computes `acc` anew, so that structural zeros spread no NaN. `product(factors)` must add the
// product of those factors to `acc`.
template <class Mma, int kCount, class Product>
TC_DEVICE void multiply_contained(Accumulator<Mma> (&acc)[kCount], Product product) {
  constexpr int kValues = kCount * Mma::kD;
  // A sum with kRounder keeps no fraction, and has its whole number in the low half of its bits.
  constexpr f32 kRounder = 0x1.8p23f, kPerProduct = 1 / (2 * kHalfCount);
  const auto value = [&](int i) -> f32& { return acc[i / Mma::kD].values[i % Mma::kD]; };
  Pack<u16, kValues> counts = {};
  __builtin_memset(acc, 0, sizeof(acc));
  TC_NO_UNROLL
  for (int pass = 0;; ++pass) {
    const Factor factor = Factor(pass);
    product(ContainedFactors{factor});
    if (factor == Factor::kFinite) break;
    if (factor == Factor::kCounts) {
      TC_UNROLL
      for (int i = 0; i < kValues; ++i) {
        counts.put(i, u16(bit_cast<u32>(value(i) * kPerProduct + kRounder)));
        value(i) = 0;
      }
      continue;
    }
    // The infinities are what the finite products are then added to.
    TC_UNROLL
    for (int i = 0; i < kValues; ++i) {
      const f32 count = bit_cast<f32>(bit_cast<u32>(kRounder) | counts.get(i));
      const f32 signs = value(i) * kPerProduct;
      value(i) = 0;
      add_infinities(value(i), count + signs > kRounder, count - signs > kRounder);
    }
  }
}

template <class Mma, int kCount>
TC_DEVICE bool has_nan(const Accumulator<Mma> (&acc)[kCount]) {
  bool found = false;
  TC_UNROLL
  for (int i = 0; i < kCount * Mma::kD; ++i) found |= is_nan(acc[i / Mma::kD].values[i % Mma::kD]);
  return found;
}

}  // namespace tileconv
