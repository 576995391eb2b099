// Hopper's mbarriers and TMA in PTX. isa/wgmma.hpp has its matrix instruction.
#pragma once

namespace tileconv {

// Tells the compiler that all lanes hold the same value.
TC_DEVICE int uniform(int value) {
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
  return value;
}

// Moves registers between warp groups: each lane of the calling group goes on with kCount.
template <int kCount>
TC_DEVICE void increase_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
TC_DEVICE void decrease_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

TC_DEVICE void mbarrier_init(int mbarrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(lds_address(mbarrier)), "r"(arrivals)
               : "memory");
}

// A barrier after which the block and TMA see the newly initialised mbarriers.
TC_DEVICE void publish_mbarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  barrier();
}

TC_DEVICE void mbarrier_arrive(int mbarrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(lds_address(mbarrier)) : "memory");
}

TC_DEVICE void mbarrier_arrive_expect_tx(int mbarrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(lds_address(mbarrier)),
      "r"(bytes)
      : "memory");
}

// Waits for the end of a phase with this parity. On a new mbarrier, parity 1 passes at once.
TC_DEVICE void mbarrier_wait(int mbarrier, int parity) {
  asm volatile(
      "{ .reg .pred ended;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
      "@!ended bra again; }" ::"r"(lds_address(mbarrier)),
      "r"(parity)
      : "memory");
}

// Marks an ordinary load from a box, for the emulator's check. The whole wave must then call
// `fence_proxy_async` before it lets TMA overwrite the box.
TC_DEVICE int box_read(int offset) { return offset; }
TC_DEVICE void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  sync_wave();
}

TC_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

#define TC_TMA_LOAD(kind, coordinates, ...)                                                   \
  asm volatile("cp.async.bulk.tensor." kind                                                   \
               ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " coordinates \
               ";" ::"r"(lds_address(to)),                                                    \
               "l"(&map), "r"(lds_address(mbarrier)), __VA_ARGS__                             \
               : "memory")

// Starts the copy of a box, from a tiled tensor map with four axes.
TC_DEVICE void tma_load_box(int to, const TensorMap& map, int mbarrier, const int (&at)[4]) {
  TC_TMA_LOAD("4d", "{%3, %4, %5, %6}], [%2]", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]));
}

// Starts the copy of a box, from an im2col tensor map with `axes` spatial axes.
TC_DEVICE void tma_load_im2col(int to, const TensorMap& map, int mbarrier, int axes,
                               const PixelRun& run) {
#define TC_AXIS(a) "r"(run.pixel[a]), "h"(u16(run.shift[a]))
  if (axes == 2) {
    TC_TMA_LOAD("4d.im2col", "{%3, %5, %7, %4}], [%2], {%6, %8}", "r"(run.channel), "r"(run.outer),
                TC_AXIS(0), TC_AXIS(1));
  } else if (axes == 3) {
    TC_TMA_LOAD("5d.im2col", "{%3, %5, %7, %9, %4}], [%2], {%6, %8, %10}", "r"(run.channel),
                "r"(run.outer), TC_AXIS(0), TC_AXIS(1), TC_AXIS(2));
  } else {
    TC_TMA_LOAD("3d.im2col", "{%3, %5, %4}], [%2], {%6}", "r"(run.channel), "r"(run.outer),
                TC_AXIS(0));
  }
#undef TC_AXIS
}

#undef TC_TMA_LOAD

// Adds four values to those in global memory, without waiting. Subnormals are flushed to zero.
TC_DEVICE void red_add(void* to, const Pack<f32, 4>& values) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(values.get(0)),
               "f"(values.get(1)), "f"(values.get(2)), "f"(values.get(3))
               : "memory");
}

}  // namespace tileconv
