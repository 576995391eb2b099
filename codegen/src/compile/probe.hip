// The smallest kernel. A compiler that turns it into a code object can build for the target, with
// the matrix instructions whose calls probe.rs puts into its last line.
#include "isa/target.hpp"

namespace tileconv {

struct Config {};

struct ProbeArguments {
  u32* data;
};

template <class Mma, class T>
TC_DEVICE void multiply_once(u32* data) {
  const auto a = reinterpret_cast<const FragmentA<Mma, T>*>(data)[thread_index()];
  const auto b = reinterpret_cast<const FragmentB<Mma, T>*>(data)[thread_index()];
  multiply(Mma{}, reinterpret_cast<Accumulator<Mma>*>(data)[thread_index()], a, b);
}

template <class>
TC_DEVICE void probe(const ProbeArguments& arguments) {
  u32* const data = arguments.data;
  barrier();
  *data = thread_index();
  INSTRUCTIONS
}

}  // namespace tileconv

TILECONV_ENTRY(tileconv_probe, 64, 1, ProbeArguments, probe)
