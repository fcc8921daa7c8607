// Ways to choose the magnitude that 127 steps stand for. Larger ones are clipped.
#pragma once

#include "quant/ranges/histogram.h"

namespace kiln {

/// Where the least information is lost: the Kullback-Leibler divergence between the clipped histogram and its
/// 128 levels.
double entropy_threshold(const Histogram& histogram);

/// The end of the first bin at which `percentile` of 100 magnitudes are covered.
double percentile_threshold(const Histogram& histogram, double percentile);

/// Where rounding and clipping together make the least squared error.
double mse_threshold(const Histogram& histogram);

}  // namespace kiln
