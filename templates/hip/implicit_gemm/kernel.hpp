// Convolution as a tiled matrix product whose operands are gathered on the fly.
//
// A block computes one kTileM x kTileN tile of one group, over one part of k. operands.hpp says
// what the matrices are, a pipeline is the loop over k, and store.hpp is the epilogue.
#pragma once

#include "common/fold.hpp"
#include "implicit_gemm/store.hpp"
#include "implicit_gemm/pipelines/async.hpp"
#include "implicit_gemm/pipelines/basic.hpp"
#include "implicit_gemm/pipelines/compv3.hpp"
#include "implicit_gemm/pipelines/compv4.hpp"
#include "implicit_gemm/pipelines/mem.hpp"

namespace tileconv::implicit_gemm {

template <class Config>
TC_DEVICE void convolve(const GemmArguments& args) {
  const Product<Config> product(args, block_index<typename Config::Index, Config>());
  if (!product.exists) return;
  Loaders<Config> loaders(product);
  admit_next_launch();
  await_earlier_launches();
  Multiplier<Config> wave;
  main_loop(typename Config::Pipeline{}, loaders, wave, product.steps);
  store_tile(product, wave);
}

}  // namespace tileconv::implicit_gemm
