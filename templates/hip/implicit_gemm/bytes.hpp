// Implicit GEMM on 8-bit inputs: the tiles, pipelines and barriers of kernel.hpp, with a loader and
// a store of its own.
//
// int8 is summed in int32, and the 8-bit floats in fp32. Results go through the standard epilogue
// one at a time, to an output whose type is known at run time.
#pragma once

#include "implicit_gemm/byte_loader.hpp"
#include "implicit_gemm/kernel.hpp"

namespace tileconv::implicit_gemm {

// The epilogue's view of these kernels: its scale and bias are fp32, and it keeps all precision.
struct InFp32 {
  using T = f32;
};

template <LoadsBytes Config>
TC_DEVICE void store_result(const Product<Config>& product, Line row, Line column, f32 acc) {
  const Output& output = product.args.output;
  const Format& format = byte_arguments(product).output;
  const FormattedElement element = {{{{row.offset + column.offset, column.channel, 1}}}, format};
  f32 values[1] = {acc};
  if constexpr (kSame<typename Config::T, i8>) {
    // fp32 would round a sum past 2^24.
    if (format.bytes == 4 && element.is_integer() && is_plain(output)) {
      element.at<i32>(output.data) = bit_cast<i32>(acc);
      return;
    }
    values[0] = bit_cast<i32>(acc);
  }
  store_results<InFp32>(output, element, values);
}

// Takes the place of store.hpp's function, for the passes that `convolve_bytes` makes.
template <class Config, bool kTransposed, int kCount>
  requires LoadsBytes<Config>
TC_DEVICE void store_outputs(const Product<Config>& product, Line row, Line column,
                             f32 (&values)[kCount]) {
  static_assert(kCount == 1);
  if (row.remaining > 0 && column.remaining > 0) store_result(product, row, column, values[0]);
}

template <class Config>
TC_DEVICE void convolve_bytes(const ByteArguments& args) {
  const Product<Config> product(args.gemm, block_index<typename Config::Index, Config>());
  if (!product.exists) return;
  Loaders<Config> loaders(product);
  pdl_launch_dependents();
  pdl_wait();
  Multiplier<Config> wave;
  constexpr bool kIsInteger = kSame<typename Config::T, i8>;
  if constexpr (kIsInteger) wave.zero_point.value = args.zero_point;
  main_loop(typename Config::Pipeline{}, loaders, wave, product.steps);
  if constexpr (kIsInteger) {
    TC_UNROLL
    for (auto& row : wave.acc) wave.zero_point.subtract_from(row);
  }
  stage_bands<Config, false>(wave, [&](int pass) { store_pass<Config, false, 1>(product, pass); });
}

}  // namespace tileconv::implicit_gemm
