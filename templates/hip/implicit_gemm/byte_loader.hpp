// Brings tiles of 8-bit operands from global memory to LDS, through registers.
//
// int8 stays as it is, with the zero point for padding. The 8-bit floats become bf16 as they are
// written to LDS, which is exact.
#pragma once

#include "common/formats.hpp"
#include "implicit_gemm/loader.hpp"

namespace tileconv::implicit_gemm {

// The kernel's whole parameter, of which a product knows the first member.
template <class Config>
TC_DEVICE const ByteArguments& byte_arguments(const Product<Config>& product) {
  return reinterpret_cast<const ByteArguments&>(product.args);
}

template <class Config, bool kGathered, int kExtent, bool kRowsAreK>
struct ByteLoader : Loader<Config, Operand<Config, kGathered>, kExtent, kRowsAreK> {
  using Base = Loader<Config, Operand<Config, kGathered>, kExtent, kRowsAreK>;
  using T = typename Config::T;
  using Base::Base;

  struct Staged {
    Pack<Stored<Config>, kChunk<T>> chunks[Base::kPasses];
  };

  TC_DEVICE Staged fetch(typename Config::Index k) {
    const i8 zero_point = byte_arguments(this->operand.product).zero_point;
    Staged staged = {};
    this->visit(k, [&](int pass, int element, const Stored<Config>* from, bool valid) {
      read_if<Config::kVector>(valid, staged.chunks[pass], element, from);
      if constexpr (kGathered && kSame<T, i8>) {
        TC_UNROLL
        for (int i = 0; i < Config::kVector; ++i)
          staged.chunks[pass].put(element + i, valid ? 0 : zero_point);
      }
    });
    return staged;
  }

  TC_DEVICE void commit(const Staged& staged, int tile) const {
    const ByteArguments& args = byte_arguments(this->operand.product);
    typename Base::Staged whole = {};
    TC_UNROLL
    for (int p = 0; p < Base::kPasses; ++p) {
      if constexpr (kSame<T, i8>) {
        whole.chunks[p] = staged.chunks[p];
      } else {
        TC_UNROLL
        for (int i = 0; i < kChunk<T>; ++i) {
          const f32 value =
              from_byte_float(kGathered ? args.gathered : args.dense, staged.chunks[p].get(i));
          whole.chunks[p].put(i, T(bit_cast<u32>(value) >> 16));
        }
      }
    }
    Base::commit(whole, tile);
  }
};

}  // namespace tileconv::implicit_gemm
