// The zero point z of an int8 input: the sum of (a - z) b is that of a b, less that of z b.
//
// a - z needs nine bits, so z b is a product of its own. All its rows are equal, so one row of
// instructions serves a whole wave. The loader fills padding with z.
#pragma once

namespace tileconv::implicit_gemm {

// Other types have no zero point.
template <class Mma, class T, int kColumns>
struct ZeroPoint {};

template <class Mma, int kColumns>
struct ZeroPoint<Mma, i8, kColumns> {
  i8 value = 0;
  Accumulator<Mma> sums[kColumns] = {};

  // Adds the products with the fragments `b(0)` to `b(kColumns - 1)`.
  template <class Fragment>
  TC_DEVICE void accumulate(Fragment b) {
    if (value == 0) return;
    FragmentA<Mma, i8> a;
    TC_UNROLL
    for (u32& word : a.words) word = u8(value) * 0x01010101u;
    TC_UNROLL
    for (int j = 0; j < kColumns; ++j) multiply(Mma{}, sums[j], a, b(j));
  }

  TC_DEVICE void subtract_from(Accumulator<Mma> (&row)[kColumns]) const {
    TC_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      TC_UNROLL
      for (int e = 0; e < Mma::kD; ++e)
        add_integer(row[j].values[e], -bit_cast<u32>(sums[j].values[e]));
    }
  }
};

}  // namespace tileconv::implicit_gemm
