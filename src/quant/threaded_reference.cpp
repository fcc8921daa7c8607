// Nearly all of a network's arithmetic is in its convolutions. Here each of their sums has the terms of
// Conv::evaluate() in the same order, but several filters' sums run side by side.
#include "quant/threaded_reference.h"

#include <array>

#include "graph/ops/convolution.h"

namespace kiln {
namespace {

constexpr int64_t kLanes = 16;
constexpr int64_t kPixelsInTask = 1024;
using LaneWeights = std::array<float, kLanes>;

class ThreadedConv {
 public:
  ThreadedConv(const Conv& conv, Inputs inputs, Tensor& output)
      : conv_(conv),
        inputs_(inputs),
        output_(output),
        geometry_(conv.geometry(inputs[Conv::kData].shape(), inputs[Conv::kWeights].shape())),
        channels_(inputs[Conv::kWeights].shape()[1]),
        group_filters_(output.shape()[1] / conv.group) {}

  void run(ThreadPool& pool) const {
    const int64_t blocks = ceil_div(group_filters_, kLanes);
    const int64_t stretches = ceil_div(geometry_.output_pixels(), kPixelsInTask);
    pool.for_each(output_.shape()[0] * conv_.group * blocks * stretches, [&](int64_t task, int /*thread*/) {
      run_block(task / stretches / blocks, task / stretches % blocks * kLanes,
                task % stretches * kPixelsInTask);
    });
  }

 private:
  /// By tap and then channel.
  std::vector<LaneWeights> interleave(int64_t first_filter, int64_t lanes) const {
    const int64_t taps = geometry_.taps();
    const float* from = &inputs_[Conv::kWeights].values<float>()[first_filter * channels_ * taps];
    std::vector<LaneWeights> weights(taps * channels_);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t c = 0; c < channels_; ++c) {
        for (int64_t tap = 0; tap < taps; ++tap) weights[tap * channels_ + c][lane] = *from++;
      }
    }
    return weights;
  }

  /// `group` counts through the groups of all samples, and `first` is a filter within it.
  void run_block(int64_t group, int64_t first, int64_t first_pixel) const {
    const int64_t lanes = std::min(kLanes, group_filters_ - first);
    const int64_t first_filter = group % conv_.group * group_filters_ + first;
    const std::vector<LaneWeights> weights = interleave(first_filter, lanes);
    std::array<double, kLanes> bias = {};
    if (inputs_.size() > Conv::kBias)
      std::copy_n(&inputs_[Conv::kBias].values<float>()[first_filter], lanes, bias.begin());
    const int64_t plane = geometry_.input_pixels();
    const int64_t pixels = geometry_.output_pixels();
    const float* x = inputs_[Conv::kData].values<float>().data() + group * channels_ * plane;
    const float* skip = inputs_.size() > Conv::kSkip ? inputs_[Conv::kSkip].values<float>().data() : nullptr;
    float* y = output_.values<float>().data();

    for (int64_t pixel = first_pixel; pixel < std::min(first_pixel + kPixelsInTask, pixels); ++pixel) {
      std::array<double, kLanes> sums = bias;
      geometry_.for_each_tap(pixel, [&](int64_t tap, int64_t source) {
        sums = add_products(sums, x + source, plane, std::span(weights).subspan(tap * channels_, channels_));
      });
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t at = (group * group_filters_ + first + lane) * pixels + pixel;
        const double sum = conv_.epilogue.activation(sums[lane]);
        y[at] = static_cast<float>(skip != nullptr ? conv_.epilogue.after_skip(sum + skip[at]) : sum);
      }
    }
  }

  static std::array<double, kLanes> add_products(std::array<double, kLanes> sums, const float* x,
                                                 int64_t stride, std::span<const LaneWeights> weights) {
    for (size_t c = 0; c < weights.size(); ++c) {
      const float value = x[c * stride];
#pragma GCC unroll 4  // Into vectors of four, so that the sums stay in registers.
      for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += value * weights[c][lane];
    }
    return sums;
  }

  const Conv& conv_;
  Inputs inputs_;
  Tensor& output_;
  Geometry geometry_;
  /// Of one group.
  int64_t channels_;
  int64_t group_filters_;
};

}  // namespace

std::vector<Tensor> evaluate_threaded(const Op& op, Inputs inputs, ThreadPool& pool) {
  const auto* conv = op.as<Conv>();
  if (conv == nullptr) return op.evaluate(inputs);
  std::vector<Tensor> widened;
  TensorTypes types;
  for (const Tensor& input : inputs) {
    widened.push_back(input.converted(compute_type(input.type())));
    types.push_back({widened.back().type(), input.shape()});
  }
  Tensor output(DataType::kFloat32, op.infer(types)[0].shape);
  ThreadedConv(*conv, widened, output).run(pool);
  return {output};
}

}  // namespace kiln
