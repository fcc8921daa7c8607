// How far a tensor is from what it should be.
#pragma once

#include "base/tensor.h"

namespace kiln {

/// Equal infinities agree, and so do two NaN. Any other pair with one of those makes the errors infinite.
struct Difference {
  /// The length of the difference over that of the expected tensor.
  double overall = 0;
  /// The largest difference over the largest expected magnitude. It shows a few wrong elements among many.
  double peak = 0;

  double error() const { return std::max(overall, peak); }
};

/// For tensors of one shape. Of floating-point ones, what `actual`'s type is too coarse to hold near zero is
/// forgiven. Others must be equal: both errors are the share of elements that are not.
Difference difference(const Tensor& actual, const Tensor& expected);

/// The share of elements, less one, that are further than `tolerance` times their size from the expected one.
/// It suits results that jump, where a rare element is bound to lie on the edge.
double share_of_outliers(const Tensor& actual, const Tensor& expected, double tolerance);

/// Leaves infinities and NaN out.
double largest_magnitude(const Tensor& tensor);

bool is_finite(const Tensor& tensor);
/// Whether it has elements, and all are infinite or NaN.
bool is_nowhere_finite(const Tensor& tensor);
bool has_nan(const Tensor& tensor);

/// Whether a finite magnitude becomes infinite in FP16.
inline bool overflows_fp16(double magnitude) {
  return std::isinf(to_float(to_float16(static_cast<float>(magnitude))));
}

}  // namespace kiln
