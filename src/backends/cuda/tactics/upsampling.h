// Nearest resizing by whole factors, which kernels/upsample.cuh does by itself or as a convolution stores.
#pragma once

#include "backends/cuda/kernel_writer.h"

namespace kiln::cuda {

struct Upsampling {
  int64_t row_repeats;
  int64_t column_repeats;

  /// If the step only repeats each pixel of an image, a few times.
  static std::optional<Upsampling> of(const Step& step);

  /// The constants of store_repeated(), but for kOutput.
  void write(KernelWriter& writer) const;
};

}  // namespace kiln::cuda
