// Implicit GEMM: convolution as a tiled matrix product whose im2col operand is gathered on the fly.
//
// A block computes one kTileM x kTileN tile of one group, over one split of k. operands.hpp says
// what the matrices are, and store.hpp is the epilogue. The loop over k is a file of pipelines/,
// whose barriers keep each LDS buffer from being written while any wave reads it.
#pragma once

#include "common/epilogue.hpp"
#include "common/index.hpp"
#include "implicit_gemm/store.hpp"
#include "implicit_gemm/pipelines/async.hpp"
#include "implicit_gemm/pipelines/basic.hpp"
#include "implicit_gemm/pipelines/compv3.hpp"
#include "implicit_gemm/pipelines/compv4.hpp"
#include "implicit_gemm/pipelines/mem.hpp"

namespace tileconv::implicit_gemm {

// Chiplets take blocks round-robin, and each has its own L2. This gives each a run of adjacent
// tiles, which share their inputs. The blocks that do not divide evenly stay as they are.
template <class Index>
TC_DEVICE Index swizzle_for_chiplets(const GemmArguments& args, Index block) {
  Index round = block;
  const Index chiplet = take_digit(round, args.chiplets), share = args.chiplet_blocks;
  return round < share ? chiplet * share + round : block;
}

template <class Config>
TC_DEVICE void convolve(const GemmArguments& args) {
  auto block = block_index<typename Config::Index, Config>();
  if constexpr (Config::kChiplets) block = swizzle_for_chiplets(args, block);
  // The stride phases of three axes need more scalar registers than AMD has.
  constexpr bool kCrowded = Config::kBackwardData && Config::kDims == 3;
  const Product<Config> product(kCrowded ? reread(args) : args, block);
  if (!product.exists) return;
  Loaders<Config> loaders(product);
  pdl_launch_dependents();
  pdl_wait();
  Multiplier<Config> wave;
  main_loop(typename Config::Pipeline{}, loaders, wave, product.steps);
  wave.locate(opaque(thread_index()) / kWaveSize);  // again, to free registers in the loop
  if constexpr (Config::kBufferLoads) {
    store_tile(Product<Config>(reread(args), block), wave);  // frees the product's registers too
  } else {
    store_tile(product, wave);
  }
}

}  // namespace tileconv::implicit_gemm
