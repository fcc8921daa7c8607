// Reduce, Softmax and Standardize. Config::kWalk visits the lines, which are the sets of elements that are
// combined, and Config::kLine visits one line. Config::kParts threads share a line and join their results in
// a fixed order.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// One thread's part of one line.
template <class Config>
class LinePart {
 public:
  using Value = typename Config::Value;
  static constexpr int kLanes = Config::kWalk.lanes;
  using Values = Array<Value, kLanes>;

  KILN_INLINE explicit LinePart(const Arguments& arguments)
      : input_(arguments.inputs[0], arguments.batch),
        output_(arguments.output, arguments.batch),
        batch_(arguments.batch) {
    constexpr auto kWalk = Config::kWalk;
    part_ = threadIdx.x / kPartSpacing % kParts;
    const Index line = Index(blockIdx.x) * kLines + threadIdx.x / kLineSpacing % kLines;
    // Threads beyond the last line still have to reach the barriers.
    exists_ = line < kWalk.length(batch_);
    const auto start = kWalk.position(exists_ ? line : 0, batch_);
    input_start_ = input_.offset(start);
    output_start_ = output_.offset(start);
  }

  KILN_INLINE Index length() const {
    constexpr auto kLine = Config::kLine;
    return kLine.length(batch_);
  }

  /// Combines prepare(element, lane) over the whole line. Every thread of the line gets the result.
  template <class Prepare, class Combine>
  KILN_INLINE Values reduce(Value neutral, const Prepare& prepare, const Combine& combine) const {
    Values total = splat<kLanes>(neutral);
    for_each_element([&](const Values& values, Index, Index) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        total[lane] = combine(total[lane], prepare(values[lane], lane));
    });
    if constexpr (kParts > 1) {
      __shared__ Value totals[kLanes][Config::kThreads];
#pragma unroll
      for (int distance = kParts; distance > 0; distance /= 2) {
        if (part_ < distance) {
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            if (distance < kParts)
              total[lane] = combine(total[lane], totals[lane][threadIdx.x + distance * kPartSpacing]);
            totals[lane][threadIdx.x] = total[lane];
          }
        }
        __syncthreads();
      }
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        total[lane] = totals[lane][threadIdx.x - part_ * kPartSpacing];
      __syncthreads();
    }
    return total;
  }

  /// For an output with one element for the line.
  KILN_INLINE void store(const Values& values) const {
    if (exists_ && part_ == 0) output_.store(output_start_, values);
  }

  /// For an output of the input's shape: stores transform(element, lane, place in the line).
  template <class Transform>
  KILN_INLINE void store_each(const Transform& transform) const {
    for_each_element([&](Values values, Index place, Index output_offset) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) values[lane] = transform(values[lane], lane, place);
      output_.store(output_offset, values);
    });
  }

 private:
  static constexpr int kParts = Config::kParts;
  static constexpr int kLines = Config::kThreads / kParts;
  // Neighbouring threads read neighbouring memory: along one line, or across lines.
  static constexpr int kPartSpacing = Config::kLinesAreContiguous ? 1 : kLines;
  static constexpr int kLineSpacing = Config::kLinesAreContiguous ? kParts : 1;

  template <class Visit>
  KILN_INLINE void for_each_element(const Visit& visit) const {
    constexpr auto kLine = Config::kLine;
    if (!exists_) return;
#pragma unroll 4
    for (Index i = part_; i < length(); i += kParts) {
      const auto position = kLine.position(i, batch_);
      visit(input_.template load<Value, kLanes>(input_start_ + input_.offset(position)), i,
            output_start_ + output_.offset(position));
    }
  }

  Tensor<Config::kInput> input_;
  Tensor<Config::kOutput> output_;
  int batch_;
  int part_;
  bool exists_;
  Index input_start_;
  Index output_start_;
};

template <class Config>
KILN_INLINE void reduce(const Arguments& arguments) {
  using Value = typename Config::Value;
  begin_kernel();
  const LinePart<Config> line(arguments);
  auto total = line.reduce(
      convert<Value>(Config::neutral()), [](Value x, int) { return x; },
      [](Value a, Value b) { return Config::combine(a, b); });
  if constexpr (Config::kIsMean) {
#pragma unroll
    for (int lane = 0; lane < line.kLanes; ++lane) total[lane] = math::div(total[lane], Value(line.length()));
  }
  line.store(total);
}

template <class Config>
KILN_INLINE void softmax(const Arguments& arguments) {
  begin_kernel();
  const LinePart<Config> line(arguments);
  const auto largest = line.reduce(
      -math::infinity(), [](float x, int) { return x; }, [](float a, float b) { return math::max(a, b); });
  const auto power = [&](float x, int lane) { return expf(x - largest[lane]); };
  const auto sum = line.reduce(0, power, [](float a, float b) { return a + b; });
  line.store_each([&](float x, int lane, Index) {
    return Config::kGivesLogarithms ? x - largest[lane] - logf(sum[lane]) : power(x, lane) * (1 / sum[lane]);
  });
}

template <class Config>
KILN_INLINE void standardize(const Arguments& arguments) {
  begin_kernel();
  const LinePart<Config> line(arguments);
  const auto add = [](float a, float b) { return a + b; };
  const float length = line.length();
  auto mean = line.reduce(
      0, [](float x, int) { return x; }, add);
#pragma unroll
  for (int lane = 0; lane < line.kLanes; ++lane) mean[lane] /= length;
  auto factor = line.reduce(
      0, [&](float x, int lane) { return (x - mean[lane]) * (x - mean[lane]); }, add);
#pragma unroll
  for (int lane = 0; lane < line.kLanes; ++lane)
    factor[lane] = rsqrtf(factor[lane] / length + Config::epsilon());
  const float* scale = static_cast<const float*>(arguments.inputs[1].data);
  const float* bias = static_cast<const float*>(arguments.inputs[2].data);
  line.store_each([&](float x, int lane, Index place) {
    return (x - mean[lane]) * factor[lane] * (Config::kHasScale ? scale[place] : 1) +
           (Config::kHasBias ? bias[place] : 0);
  });
}

}  // namespace kiln::cuda
