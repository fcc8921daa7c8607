// A picture becomes a network's input.
#pragma once

#include <span>

#include "base/thread_pool.h"
#include "image/sample_layout.h"
#include "kiln/image.h"

namespace kiln {

/// Stretches each picture over its sample of `batch`, with values from 0 to 1. The batch is float32 or
/// float16, and has three channels (RGB) or one (luma).
///
/// Sampling is bilinear between pixel centres, without anti-aliasing, because detectors are trained so.
void preprocess(std::span<const Image> images, Tensor& batch, AxisOrder order, ThreadPool& pool);

}  // namespace kiln
