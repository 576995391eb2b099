// One matrix instruction, WRAPPER on elements of type ELEMENT.
//
// For a GPU it compiles to that instruction, between comments that name the registers of A and B.
// On the host it prints where it keeps each element, then reads the lanes' operands and prints the
// sums that the emulation gives them.
#if defined(TILECONV_HOST)
#include <cstdio>
#endif

#include "isa/target.hpp"

using namespace tileconv;
using Mma = WRAPPER;
using T = ELEMENT;

#if defined(TILECONV_HOST)

template <int kCount>
Pack<T, kCount> read_operand() {
  Pack<T, kCount> operand = {};
  for (int e = 0; e < kCount; ++e) {
    f32 value;
    if (std::scanf("%f", &value) != 1) __builtin_trap();
    u32 bits = sizeof(T) == 4 ? bit_cast<u32>(value) : pack_pair<T>(value, 0);
    if (kSame<T, i8>) bits = u8(i32(value));
    operand.words[e * sizeof(T) / 4] |= bits << e * sizeof(T) % 4 * 8;
  }
  return operand;
}

int main() {
  // AMD's B is k x n, and ours n x k.
  for (int l = 0; l < kWaveSize; ++l) {
    const auto print = [&](char matrix, int row, int column, int e) {
      std::printf("%c,0,%d,%d,%d,%d\n", matrix, row, column, l, e);
    };
    for (int e = 0; e < Mma::kA; ++e) print('A', Mma::a(l, e).row, Mma::a(l, e).column, e);
    for (int e = 0; e < Mma::kB; ++e) print('B', Mma::b(l, e).column, Mma::b(l, e).row, e);
    for (int e = 0; e < Mma::kD; ++e) print('D', Mma::d(l, e).row, Mma::d(l, e).column, e);
  }

  FragmentA<Mma, T> a[kWaveSize];
  FragmentB<Mma, T> b[kWaveSize];
  Accumulator<Mma> d[kWaveSize];
  void* lanes[kWaveSize];
  for (auto& own : a) own = read_operand<Mma::kA>();
  for (auto& own : b) own = read_operand<Mma::kB>();
  for (int l = 0; l < kWaveSize; ++l) {
    for (f32& sum : d[l].values) {
      if (std::scanf("%f", &sum) != 1) __builtin_trap();
      if (kSame<T, i8>) sum = bit_cast<f32>(i32(sum));
    }
    lanes[l] = new MatrixOperands<Mma, T>{d[l], a[l], b[l]};
  }
  MatrixOperands<Mma, T>::multiply_wave(lanes);
  std::puts("sums");
  for (const auto& own : d) {
    for (const f32 sum : own.values) std::printf("%.9g\n", kSame<T, i8> ? bit_cast<i32>(sum) : sum);
  }
}

#else

extern "C" __attribute__((global)) void probe(Accumulator<Mma>* d) {
  using Fragment = FragmentA<Mma, T>;
  decltype(as_vector<u32>(Fragment{})) a, b;
  asm volatile("; A %0" : "=v"(a));
  asm volatile("; B %0" : "=v"(b));
  multiply(Mma{}, d[thread_index()], bit_cast<Fragment>(a), bit_cast<Fragment>(b));
}

#endif
