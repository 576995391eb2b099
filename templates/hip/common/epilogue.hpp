// The epilogue, through which all results reach memory: a declared one, or else the standard one.
// With split-K, each split stores its bare fp32 accumulators instead.
//
// Both kinds have one interface. A family says where a lane's results lie, as `Runs`, and takes
// them through two steps:
//
//   early  `load_affine` gives each channel an `Affine`, which suits accumulators in any layout.
//          If the epilogue `ends_early`, only `activate_early` is left, and the plain stores serve.
//          That is unrolled over the accumulators, so a family names the last activation that is
//          worth its code.
//   late   `LateEpilogue` starts its loads when it is made. `apply` does all the rest, and stores
//          any further outputs. Its code is long, so it belongs in a loop that is not unrolled.
//
// If the epilogue `reads_tensors`, `prefetch_inputs` brings them to L2 while the main loop runs.
// `store_results` takes both steps at once, where speed matters less.
#pragma once

#include "common/activations.hpp"

#if defined(TILECONV_DECLARED_EPILOGUE)
#include "common/declared.hpp"
#else
#include "common/standard.hpp"
#endif

namespace tileconv {

// The last activation that a kernel applies early, if its forward direction can afford kLast.
// Backward-data meets an activation only in a transposed convolution.
template <class Config, Activation kLast>
constexpr Activation kEarlyUpTo = Config::kBackwardData ? kClamps : kLast;

// Activates the accumulators that `for_each(visit)` passes to `visit`, if the epilogue ends early.
// Returns whether it does.
template <class Config, Activation kLast, class ForEach>
TC_DEVICE bool activate_early(const Output& output, ForEach for_each) {
  if (!ends_early<kLast>(output)) return false;
  activate<typename Config::T, kLast>(Activation(output.activation), output.negative_slope,
                                      for_each);
  return true;
}

// Takes results through the late step to memory. `read(values)` gives them, after the early step.
// The epilogue's own loads are in flight meanwhile.
template <class Config, class Runs, class Read>
TC_DEVICE void store_late(const Output& output, const Runs& runs, Read read) {
  LateEpilogue<Config, Runs> late(output, runs);
  f32 values[Runs::kCount];
  read(values);
  late.apply(values);
  runs.store(output.data, values);
}

// Takes bare accumulators through the whole epilogue to memory.
template <class Config, class Runs>
TC_DEVICE void store_results(const Output& output, const Runs& runs, f32 (&values)[Runs::kCount]) {
  if (!is_plain(output)) {
    LateEpilogue<Config, Runs> late(output, runs);
    Affine affine[Runs::kCount];
    load_affine<Config>(output, runs, affine);
    TC_UNROLL
    for (int i = 0; i < Runs::kCount; ++i) values[i] = affine[i](values[i]);
    late.apply(values);
  }
  runs.store(output.data, values);
}

template <class Config>
TC_DEVICE void store_element(const Output& output, i64 offset, i64 channel, f32 acc) {
  f32 values[1] = {acc};
  store_results<Config>(output, Scattered<typename Config::T>{{{offset, channel, 1}}}, values);
}

// The `Affine` of one channel, if that exists.
template <class Config>
TC_DEVICE Affine channel_affine(const Output& output, i64 channel, bool exists) {
  Affine affine[1];
  load_affine<Config>(output, Scattered<typename Config::T>{{{0, channel, exists}}}, affine);
  return affine[0];
}

// The workspace in which one split of split-K leaves its accumulators.
TC_DEVICE f32* partial_sums(const Output& output, i64 split) {
  return static_cast<f32*>(output.partials) + split * output.elements;
}

}  // namespace tileconv
