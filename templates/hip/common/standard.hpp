// The standard epilogue, whose terms are switched at run time. Every branch is uniform.
//   v  = alpha * scale * acc + beta * old + bias + residual
//   y  = activation(v) * post_scale + post_bias + residual
//   dx = v * derivative(pre_activation) + residual
// The residual is added in one of its two places. common/epilogue.hpp describes the interface.
#pragma once

#include "common/activations.hpp"
#include "common/runs.hpp"

namespace tileconv {

// Backward-weight has only alpha and beta, so its kernels need no code for the other terms.
template <class Config>
constexpr bool kHasTerms = !requires { requires Config::kBackwardWeight; };

// Whether the epilogue leaves the accumulator as it is.
TC_DEVICE bool is_plain(const Output& output) {
  return output.alpha == 1 && output.beta == 0 && !output.fused;
}

TC_DEVICE bool has_affine(const Output& output) {
  return output.alpha != 1 || output.scale != nullptr || output.bias != nullptr;
}

template <Activation kLast = kClamps>
TC_DEVICE bool ends_early(const Output& output) {
  return output.beta == 0 && output.lone_activation <= u32(kLast);
}

TC_DEVICE bool reads_tensors(const Output& output) {
  return output.beta != 0 || output.residual != nullptr || output.derivative != 0;
}

TC_DEVICE bool reads_output(const Output& output) {
  return output.beta != 0 || output.residual == output.data;
}

// Asks L2 for what the result at `offset` will read.
template <class Config>
TC_DEVICE void prefetch_inputs(const Output& output, i64 offset) {
  using T = typename Config::T;
  if (output.beta != 0) prefetch(static_cast<T*>(output.data) + offset);
  if constexpr (kHasTerms<Config>) {
    if (output.residual != nullptr) prefetch(static_cast<T*>(output.residual) + offset);
    if (output.derivative != 0) prefetch(static_cast<T*>(output.pre_activation) + offset);
  }
}

// The factor and the addend of the accumulators of one channel.
struct alignas(8) Affine {
  f32 scale, bias;

  TC_DEVICE f32 operator()(f32 acc) const { return scale * acc + bias; }
};

template <class Config, class Runs>
TC_DEVICE void load_affine(const Output& output, const Runs& runs, Affine (&affine)[Runs::kCount]) {
  const auto load = [&]<class U>(U) {
    const auto scale = runs.template load_channels<U>(output.scale);
    const auto bias = runs.template load_channels<U>(output.bias);
    const f32 unscaled = output.scale == nullptr ? output.alpha : 0;
    TC_UNROLL
    for (int i = 0; i < Runs::kCount; ++i)
      affine[i] = {output.alpha * scale[i] + unscaled, bias[i]};
  };
  if constexpr (!kHasTerms<Config>) {
    TC_UNROLL
    for (Affine& each : affine) each = {output.alpha, 0};
  } else if (!kSame<typename Config::T, f32> && output.fp32_parameters) {
    load(f32{});
  } else {
    load(typename Config::T{});
  }
}

template <class Config, class Runs>
struct LateEpilogue {
  using T = typename Config::T;
  static constexpr int kCount = Runs::kCount;

  const Output& output;
  const Runs& runs;
  typename Runs::template Loaded<T> residual;

  TC_DEVICE LateEpilogue(const Output& given, const Runs& runs)
      : output(reread_member(given)), runs(runs) {
    if (kHasTerms<Config> && output.residual != nullptr) {
      residual = runs.template load<T>(output.residual);
    }
  }

  TC_DEVICE void apply(f32 (&values)[kCount]) const {
    if constexpr (kHasTerms<Config>) {
      if (output.beta != 0 || output.terms_before) apply_before(values);
      activate<T, kAllActivations>(Activation(output.activation), output.negative_slope,
                                   [&](auto visit) { each([&](int i) { visit(values[i]); }); });
      if (output.terms_after) apply_after(values);
    } else if (output.beta != 0) {
      const auto old = runs.template load<T>(output.data);
      each([&](int i) { values[i] += output.beta * old[i]; });
    }
  }

 private:
  template <class Visit>
  static TC_DEVICE void each(Visit visit) {
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) visit(i);
  }

  TC_DEVICE void apply_before(f32 (&values)[kCount]) const {
    // Without a residual this adds zeros, which costs less than a branch where there is one.
    if (!output.residual_after) each([&](int i) { values[i] += residual[i]; });
    if (output.beta == 0 && output.pre_activation == nullptr) [[likely]]
      return;
    // The old output and the derivative's argument share the code of their loads.
    const bool has_derivative = output.derivative != 0;
    TC_NO_UNROLL
    for (int term = output.beta == 0; term <= has_derivative; ++term) {
      const auto loaded = runs.template load<T>(term == 0 ? output.data : output.pre_activation);
      f32 others[kCount];
      each([&](int i) { others[i] = loaded[i]; });
      if (term == 0) {
        each([&](int i) { values[i] += output.beta * others[i]; });
      } else {
        zero_where_flat(Activation(output.derivative), others, values);
        differentiate<T>(Activation(output.derivative), output.negative_slope, others);
        each([&](int i) { values[i] *= others[i]; });
      }
    }
    if (output.pre_activation != nullptr && !has_derivative)
      runs.store(output.pre_activation, values);
  }

  TC_DEVICE void apply_after(f32 (&values)[kCount]) const {
    if (output.post_scale != nullptr) [[unlikely]] {
      TC_NO_UNROLL
      for (int term = 0; term < 2; ++term) {
        const auto loaded =
            runs.template load_channels<f32>(term == 0 ? output.post_scale : output.post_bias);
        each([&](int i) { values[i] = term == 0 ? values[i] * loaded[i] : values[i] + loaded[i]; });
      }
    }
    if (output.residual_after) each([&](int i) { values[i] += residual[i]; });
  }
};

}  // namespace tileconv
