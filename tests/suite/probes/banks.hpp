// Prints each access of an implicit_gemm block to its operands in LDS: what it is, its bytes, and
// the address of every thread.
#include <cstdio>

#include "implicit_gemm/multiplier.hpp"

using namespace tileconv;

template <class Config, class Address>
void print_access(const char* kind, int bytes, Address address) {
  std::printf("%s %s %d", Config::kName, kind, bytes);
  for (u32 thread = 0; thread < Config::kThreads; ++thread) {
    static LaneState state;
    const HostLane lane = {thread};
    state.lane = &lane;
    running = &state;
    std::printf(" %d", address());
  }
  std::puts("");
}

template <class Config, class Loader, class Places>
void print_operand(Places implicit_gemm::Multiplier<Config>::* places) {
  for (int i = 0; i < Loader::kWrites; ++i) {
    print_access<Config>("write", kChunkBytes, [&] { return Loader::destination(i); });
  }
  for (u32 i = 0; i < sizeof(Places) / sizeof(int); ++i) {
    print_access<Config>("read", Places::kRun * sizeof(typename Config::T), [&] {
      const implicit_gemm::Multiplier<Config> wave;
      return reinterpret_cast<const int*>(&(wave.*places))[i];
    });
  }
}

template <class Config>
void print_accesses() {
  using Wave = implicit_gemm::Multiplier<Config>;
  print_operand<Config, typename Wave::A>(&Wave::places_a);
  print_operand<Config, typename Wave::B>(&Wave::places_b);
}
