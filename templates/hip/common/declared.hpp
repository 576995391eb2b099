// A declared epilogue, which the generated file defines as the functor `DeclaredEpilogue`. All of
// it is late; common/epilogue.hpp describes the interface.
//
// The functor computes one result, and names each operand by its type, its kind and its place in
// the declaration. To move operands in whole runs, it is also called on elements that only load or
// only store them. Nothing uses the arithmetic of those calls, so the compiler drops it.
#pragma once

#include "common/activations.hpp"
#include "common/index.hpp"
#include "common/runs.hpp"

namespace tileconv {

TC_DEVICE bool is_plain(const Output&) { return false; }
TC_DEVICE bool has_affine(const Output&) { return false; }
TC_DEVICE bool reads_output(const Output&) { return false; }
template <Activation = kClamps>
TC_DEVICE bool ends_early(const Output&) {
  return false;
}

struct alignas(8) Affine {
  TC_DEVICE f32 operator()(f32 acc) const { return acc; }
};

template <class Config, class Runs>
TC_DEVICE void load_affine(const Output&, const Runs&, Affine (&)[Runs::kCount]) {}

// What the functor does with an operand.
enum class Use { kScalar, kChannel, kImageChannel, kTensor, kStore };
template <Use kUse, class U>
struct UseOf {};

// An element that passes each use of an operand on to `visit(UseOf, operand, value to store)`.
template <class Visit>
struct DeclaredElement {
  Visit visit;

#define TC_INPUT(name, use)                           \
  template <class U>                                  \
  TC_DEVICE f32 name(int operand) const {             \
    return visit(UseOf<Use::use, U>{}, operand, 0.f); \
  }
  TC_INPUT(scalar, kScalar)
  TC_INPUT(channel, kChannel)
  TC_INPUT(image_channel, kImageChannel)
  TC_INPUT(tensor, kTensor)
#undef TC_INPUT

  template <class U>
  TC_DEVICE f32 rounded(f32 value) const {
    const f32 pair[2] = {value, 0};
    return to_float(round_run<U, 2>(pair).get(0));
  }

  template <class U>
  TC_DEVICE void store(int operand, f32 value) const {
    visit(UseOf<Use::kStore, U>{}, operand, value);
  }
};

// Calls `visit(UseOf, operand)` for each operand.
template <class Visit>
TC_DEVICE void for_each_operand(Visit visit) {
  const auto pass_on = [&](auto use, int operand, f32) { return visit(use, operand), 0.f; };
  DeclaredEpilogue::apply(0, DeclaredElement<decltype(pass_on)>{pass_on});
}

TC_DEVICE bool reads_tensors(const Output&) {
  bool found = false;
  for_each_operand([&]<Use kUse, class U>(UseOf<kUse, U>, int) { found |= kUse == Use::kTensor; });
  return found;
}

template <class Config>
TC_DEVICE void prefetch_inputs(const Output& output, i64 offset) {
  for_each_operand([&]<Use kUse, class U>(UseOf<kUse, U>, int operand) {
    if (kUse == Use::kTensor) prefetch(static_cast<U*>(output.declared.data[operand]) + offset);
  });
}

template <class Config, class Runs>
struct LateEpilogue {
  static constexpr int kCount = Runs::kCount;
  static constexpr int kOperands = sizeof(DeclaredOperands::data) / sizeof(void*);

  const DeclaredOperands& declared;
  const Runs& runs;
  // Each operand's value at each result. Those that are not declared take no registers.
  f32 operands[kOperands][kCount];

  TC_DEVICE LateEpilogue(const Output& output, const Runs& runs)
      : declared(output.declared), runs(runs) {
    for_each_operand([&]<Use kUse, class U>(UseOf<kUse, U>, int operand) {
      const U* const data = static_cast<const U*>(declared.data[operand]);
      const auto keep = [&](const auto& loaded) {
        TC_UNROLL
        for (int i = 0; i < kCount; ++i) operands[operand][i] = loaded[i];
      };
      if constexpr (kUse == Use::kScalar) {
        TC_UNROLL
        for (f32& value : operands[operand]) value = to_float(*data);
      } else if constexpr (kUse == Use::kChannel) {
        keep(runs.template load_channels<U>(data));
      } else if constexpr (kUse == Use::kImageChannel) {
        keep(image_channels().template load_channels<U>(data));
      } else if constexpr (kUse == Use::kTensor) {
        keep(runs.template load<U>(data));
      }
    });
  }

  // The runs, with their channels counted over all images. The offset tells the image, since some
  // families walk the batch as a spatial axis.
  TC_DEVICE Runs image_channels() const {
    Runs counted = runs;
    TC_UNROLL
    for (Run& run : counted.runs) {
      run.channel += quotient(run.offset, declared.image_stride) * declared.channels;
    }
    return counted;
  }

  TC_DEVICE void apply(f32 (&values)[kCount]) {
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const auto access = [&]<Use kUse, class U>(UseOf<kUse, U>, int operand, f32 value) {
        if constexpr (kUse == Use::kStore) operands[operand][i] = value;
        return operands[operand][i];
      };
      values[i] = DeclaredEpilogue::apply(values[i], DeclaredElement<decltype(access)>{access});
    }
    for_each_operand([&]<Use kUse, class U>(UseOf<kUse, U>, int operand) {
      if constexpr (kUse == Use::kStore) {
        runs.template store<U>(declared.data[operand], operands[operand]);
      }
    });
  }
};

}  // namespace tileconv
