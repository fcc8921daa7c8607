// What the kernels for Conv have in common.
#pragma once

#include "backends/cpu/pixels.h"

namespace kiln::cpu {

/// The sizes and constants of a Conv step.
struct ConvLayer {
  /// Nothing unless the step is a Conv whose weights and bias are constants, and whose channels and pixels do
  /// not depend on the batch.
  static std::optional<ConvLayer> of(const Step& step);

  /// Of a kernel that packs the constants, and writes channels-last.
  Offer offer(double cycles, Need input = kChannelsLastFloats) const;
  /// Both in FP32.
  Tensor weights() const;
  Tensor bias() const;
  bool is_planar() const { return step.outputs[0].rank() == 4; }

  const Step& step;
  const Conv& op;
  Geometry geometry;
  /// At the largest batch.
  int64_t samples;
  /// Both in one group.
  int64_t channels;
  int64_t filters;
};

class ConvKernel : public Kernel {
 protected:
  explicit ConvKernel(const Step& step);

  const ConvLayer& layer() const { return layer_; }
  int64_t samples(const Run& run) const { return output_.samples(run); }
  /// Only for kernels that asked for it channels-last.
  Source input(const Run& run) const { return input_.in(run); }
  Results results(const Run& run) const;

 private:
  ConvLayer layer_;
  Pixels input_;
  Pixels output_;
  std::optional<Pixels> skip_;
};

}  // namespace kiln::cpu
