// The fold of a weight gradient whose parts may have been reached by a foreign NaN or Inf.
#pragma once

#include "common/fold.hpp"
#include "common/repair.hpp"

namespace tileconv {

template <class Config>
TC_DEVICE void fold_weights(const FoldWeightsArguments& args) {
  fold_parts<Config, true>(args.fold, [&](const int (&at)[5], int teammate, int teammates) {
    const Element weight{at[0], at[1], {at[2], at[3], at[4]}};
    return recompute_weight<typename Config::T>(args.definition, weight, teammate, teammates);
  });
}

}  // namespace tileconv
