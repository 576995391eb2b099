// The utility kernels, which prepare the inputs of an instance and finish its output.
#pragma once

#include "utility/pad.hpp"
#include "utility/reduce.hpp"
#include "utility/reduce_runs.hpp"
#include "utility/sum.hpp"
#include "utility/total.hpp"
#include "utility/transpose.hpp"
