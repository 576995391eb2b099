// Matrix instructions on the CPU, with the oddities that are published for each.
//
// TF32 truncates its factors. gfx90a flushes 16-bit subnormals, and RDNA3 those of bf16. RDNA3 also
// adds inexactly, and the halves of its wave must hold the same operands.
#pragma once

namespace tileconv {

inline f32 magnitude_of(f32 value) { return __builtin_fabsf(value); }
inline f32 larger(f32 a, f32 b) { return a < b ? b : a; }

// The greatest power of two that is not above a magnitude; zero for zero and for subnormals.
inline f32 binade(f32 value) { return bit_cast<f32>(bit_cast<u32>(value) & 0x7f800000); }

template <class T>
constexpr f32 kLeastNormal = kSame<T, Half> ? 0x1p-14f : 0x1p-126f;

template <class T>
inline f32 flushed(f32 value) {
  return magnitude_of(value) < kLeastNormal<T> ? __builtin_copysignf(0, value) : value;
}

// One of the eight steps of RDNA3's WMMA: acc + a[0] b[0] + a[1] b[1].
//
// The three terms are cut to a grid 26 bits below the largest, and at least 24 below the
// exponents of a product's factors. A term whose sign opposes acc's is then added in one's
// complement, so it comes out one unit too large. This is the model of AMD's rocjitsu emulator.
template <class T>
inline f32 add_pair_as_rdna3(f32 acc, const f32 (&a)[2], const f32 (&b)[2]) {
  constexpr f32 kUnits = 0x1p26f;
  const f32 terms[] = {a[0] * b[0], a[1] * b[1], acc};
  if (terms[0] == 0 && terms[1] == 0) return acc;  // two units at most, which round away

  const auto exponent = [](f32 factor) { return larger(binade(factor), kLeastNormal<T>); };
  f32 top = larger(binade(acc), kLeastNormal<f32>);
  for (int i = 0; i < 2; ++i) {
    if (terms[i] != 0) top = larger(top, exponent(a[i]) * exponent(b[i]) * 4);
  }
  const f32 plain = terms[0] + terms[1] + acc;
  if (!__builtin_isfinite(plain) || !__builtin_isfinite(top)) return plain;

  const f32 scale = 1 / top;
  i32 total = 0;
  for (const f32 term : terms) {
    const i32 opposes = (bit_cast<i32>(term) ^ bit_cast<i32>(acc)) >> 31;
    total += i32(magnitude_of(term) * scale * kUnits) ^ opposes;
  }
  const f32 result = f32(total) / kUnits * __builtin_copysignf(top, acc);
  return binade(result) == 0 ? 0 : result;
}

template <class Mma, class T>
struct MatrixOperands {
  static constexpr bool kRdna3 = kSame<Mma, WmmaRdna3>;
  static constexpr bool kFlushes = TC_MFMA_FLUSHES ? sizeof(T) == 2 : kRdna3 && kSame<T, BFloat>;

  Accumulator<Mma>& d;
  const FragmentA<Mma, T>& a;
  const FragmentB<Mma, T>& b;

  static f32 factor(T element) {
    constexpr bool kTf32 = kSame<Mma, Mma16x8x8> || kSame<Mma, Mfma16x16x8>;
    const f32 value = to_float(element);
    if constexpr (kTf32) return bit_cast<f32>(bit_cast<u32>(value) & 0xffffe000);
    return kFlushes ? flushed<T>(value) : value;
  }

  using Left = f32[Mma::kM][Mma::kK];
  using Right = f32[Mma::kK][Mma::kN];

  // Gathers both matrices from the lanes, multiplies them, and deals the result out.
  static void multiply_wave(void* const* lanes) {
    Left left;
    Right right;
    for (int lane = 0; lane < kWaveSize; ++lane) {
      const auto& own = *static_cast<MatrixOperands*>(lanes[lane]);
      if (kRdna3 && lane >= 16) {
        const auto& twin = *static_cast<MatrixOperands*>(lanes[lane - 16]);
        if (__builtin_memcmp(&own.a, &twin.a, sizeof(own.a))) __builtin_trap();
        if (__builtin_memcmp(&own.b, &twin.b, sizeof(own.b))) __builtin_trap();
        continue;
      }
      for (int e = 0; e < Mma::kA; ++e) {
        left[Mma::a(lane, e).row][Mma::a(lane, e).column] = factor(own.a.get(e));
      }
      for (int e = 0; e < Mma::kB; ++e) {
        right[Mma::b(lane, e).column][Mma::b(lane, e).row] = factor(own.b.get(e));
      }
    }
    if constexpr (kRdna3 && !kSame<T, i8>) {
      add_in_pairs(lanes, left, right);
    } else {
      add_at_once(lanes, left, right);
    }
  }

  // Calls `update(acc, place)` for each accumulator of each lane.
  template <class Update>
  static void for_each_accumulator(void* const* lanes, Update update) {
    for (int lane = 0; lane < kWaveSize; ++lane) {
      f32* const values = static_cast<MatrixOperands*>(lanes[lane])->d.values;
      for (int e = 0; e < Mma::kD; ++e) update(values[e], Mma::d(lane, e));
    }
  }

  static void add_at_once(void* const* lanes, const Left& left, const Right& right) {
    f32 product[Mma::kM][Mma::kN] = {};
    for (int m = 0; m < Mma::kM; ++m) {
      for (int k = 0; k < Mma::kK; ++k) {
        for (int n = 0; n < Mma::kN; ++n) product[m][n] += left[m][k] * right[k][n];
      }
    }
    for_each_accumulator(lanes, [&](f32& acc, Place at) {
      // fp32 holds the sum of one instruction's int8 products exactly.
      if constexpr (kSame<T, i8>) return add_integer(acc, i32(product[at.row][at.column]));
      acc += product[at.row][at.column];
      if constexpr (kFlushes) acc = flushed<f32>(acc);
    });
  }

  static void add_in_pairs(void* const* lanes, const Left& left, const Right& right) {
    for (int k = 0; k < Mma::kK; k += 2) {
      for_each_accumulator(lanes, [&](f32& acc, Place at) {
        acc = add_pair_as_rdna3<T>(acc, {left[at.row][k], left[at.row][k + 1]},
                                   {right[k][at.column], right[k + 1][at.column]});
      });
    }
  }
};

// Emulates a matrix instruction. Plain multiply-adds, with one accumulator in a lane, need none.
template <class Mma, class T>
  requires(Mma::kD > 1)
inline void multiply(Mma, Accumulator<Mma>& d, const FragmentA<Mma, T>& a,
                     const FragmentB<Mma, T>& b) {
  MatrixOperands<Mma, T> operands{d, a, b};
  collective(operands.multiply_wave, &operands);
}

}  // namespace tileconv
