// Implicit GEMM on Hopper: persistent, warp-specialised blocks that take kTileM x kTileN tiles.
//
// In the producer warp group, one wave starts the TMA copies of the gathered operand and another
// those of the dense operand, each into its own ring. Consumer warp groups multiply and store. With
// intrawave they share each tile. With interwave two ping-pong: one stores as the other multiplies.
//
// After the first barrier only mbarriers order the waves; ring.hpp has their rules. Backward-weight
// with a halo ends in a vote on whether to go over its tiles again, for redo.hpp.
#pragma once

#include "common/epilogue.hpp"
#include "common/index.hpp"
#include "implicit_gemm/tma/finish.hpp"
#include "implicit_gemm/tma/producer.hpp"
#include "implicit_gemm/tma/redo.hpp"

namespace tileconv::implicit_gemm::tma {

template <class Config>
TC_DEVICE void consume(const TmaArguments& args, int wave) {
  constexpr bool kPingPong = Config::kTilesAtOnce > 1;
  const int group = wave / kTileWaves<Config>;
  Consumer<Config> consumer(args, wave % kTileWaves<Config>);
  PingPong ping_pong{group};
  u32 tainted = 0;
  if (WaveSums<Config>{args, wave}.are_wanted()) {
    Finisher<Config>(args, Product<Config>(args.gemm, block_x()), consumer, wave).clear_sums();
  }
  for_each_tile<Config>(args, group, Config::kTilesAtOnce, [&](const Product<Config>& product) {
    const Finisher<Config> finisher(args, product, consumer, wave);
    finisher.prefetch();
    if constexpr (kPingPong) ping_pong.acquire(consumer.gathered, consumer.dense);
    consumer.start(product);
    if constexpr (kPingPong) ping_pong.release(consumer.gathered, consumer.dense);
    finisher.prepare();
    consumer.finish();
    finisher.store();
    if (has_added_pixels<Config>(args)) tainted |= nan_columns(consumer.acc[0]);
  });

  if constexpr (kMayAddPixels<Config>) {
    // The ping-pong goes on where the last sweep has left off.
    const int tiles = (args.items - block_x() + args.blocks - 1) / args.blocks;
    for (int first = group; sweeps_again<Config>(args, tainted != 0);) {
      first = (first + tiles) % Config::kTilesAtOnce;
      Redo<Config> redo(consumer, tainted);
      for_each_tile<Config>(args, first, Config::kTilesAtOnce, [&](const Product<Config>& product) {
        if constexpr (kPingPong) ping_pong.acquire(consumer.gathered, consumer.dense);
        redo.reduce_pixels(product);
        if constexpr (kPingPong) ping_pong.release(consumer.gathered, consumer.dense);
        redo.store(Storer<Config>(args, product, consumer, wave));
      });
    }
  }
}

template <class Config>
TC_DEVICE void convolve(const TmaArguments& args) {
  static_assert(PingPong::kBytes == Config::kPingPongBytes);
  const int wave = uniform(wave_index());
  if (wave == 0) {
    prefetch_tensor_map(args.gathered);
    prefetch_tensor_map(args.dense);
    Ring{args.gathered_ring}.init(kTileWaves<Config>);
    Ring{args.dense_ring}.init(kTileWaves<Config>);
    PingPong::init(kTileWaves<Config>);
  }
  publish_mbarriers();
  pdl_launch_dependents();
  pdl_wait();

  if (wave < kGroupWaves) {
    if constexpr (Config::kTradesRegisters) decrease_registers<Config::kProducerRegisters>();
    Ring gathered{args.gathered_ring}, dense{args.dense_ring};
    do {
      if (wave == 0) produce_gathered<Config>(args, gathered);
      if (wave == 1) produce_dense<Config>(args, dense);
    } while (sweeps_again<Config>(args, false));
  } else {
    if constexpr (Config::kTradesRegisters) increase_registers<Config::kConsumerRegisters>();
    consume<Config>(args, wave - kGroupWaves);
  }
}

}  // namespace tileconv::implicit_gemm::tma
