// Reduce, Softmax and Standardize. Config::kWalk visits the lines, which are the sets of elements that are
// combined, and Config::kLine visits one line. One of the two may have lanes. Config::kParts threads share a
// line and join their results in a fixed order.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// Where an element is in its line.
struct Place {
  Index step;
  int lane;
  /// Among the steps that the thread holds, if it does.
  int slot;
};

/// One thread's part of one line, or of several that lie side by side.
template <class Config>
class LinePart {
 public:
  using Value = typename Config::Value;
  static constexpr int kLines = Config::kWalk.lanes;
  static constexpr int kRun = Config::kLine.lanes;
  /// One for each line.
  using Totals = Array<Value, kLines>;

  KILN_INLINE LinePart(const Address& input, const Arguments& arguments)
      : input_(input, arguments.batch), output_(arguments.output, arguments.batch), batch_(arguments.batch) {
    constexpr auto kWalk = Config::kWalk;
    part_ = threadIdx.x / kPartSpacing % kParts;
    const Index line = Index(blockIdx.x) * kBlockSteps + threadIdx.x / kLineSpacing % kBlockSteps;
    // Threads beyond the last line have to reach the barriers, so they do the first again and store nothing.
    exists_ = line < kWalk.length(batch_);
    const auto start = kWalk.position(exists_ ? line : 0, batch_);
    input_start_ = input_.offset(start);
    output_start_ = output_.offset(start);
  }

  /// Begins the kernel.
  KILN_INLINE void begin() {
    begin_kernel();
    for_each_held([&](int slot, Index step) { held_[slot] = load(step); });
  }

  KILN_INLINE Index length() const { return steps() * kRun; }

  /// Combines prepare(element, line, place) over the whole line. Every thread of the line gets
  /// the result.
  template <class Prepare, class Combine>
  KILN_INLINE Totals reduce(Value neutral, const Prepare& prepare, const Combine& combine) const {
    Totals totals = splat<kLines>(neutral);
    const auto add = [&](const Values& values, Index step, int slot) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        Value& total = totals[lane % kLines];
        total = combine(total, prepare(values[lane], lane % kLines, Place{step, lane % kRun, slot}));
      }
    };
    for_each_held([&](int slot, Index step) { add(held_[slot], step, slot); });
    for_each_unheld([&](Index step) { add(load(step), step, 0); });
    return join(totals, combine);
  }

  /// For an output with one element for the line.
  KILN_INLINE void store(const Totals& totals) const {
    if (exists_ && part_ == 0) output_.store(output_start_, totals);
  }

  /// For an output of the input's shape: stores transform(element, line, place).
  template <class Transform>
  KILN_INLINE void store_each(const Transform& transform) {
    if (!exists_) return;
    const auto transformed = [&](Values values, Index step, int slot) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        values[lane] = transform(values[lane], lane % kLines, Place{step, lane % kRun, slot});
      return values;
    };
    const auto store = [&](Index step, const Values& values) {
      output_.store(output_start_ + output_.offset(position(step)), values);
    };
    // A store in between would make the transform's loads wait for each other.
    for_each_held([&](int slot, Index step) { held_[slot] = transformed(held_[slot], step, slot); });
    for_each_held([&](int slot, Index step) { store(step, held_[slot]); });
    for_each_unheld([&](Index step) { store(step, transformed(load(step), step, 0)); });
  }

  /// A function from a place to its float in a constant. A short part's are loaded now, which can be while
  /// the kernel before is still running.
  KILN_INLINE auto table(const Address& constant) const {
    constexpr int kMostHeld = 32;
    const auto* const floats = static_cast<const float*>(constant.data);
    if constexpr (kHeld > 0 && kHeld * kRun <= kMostHeld) {
      Array<Array<float, kRun>, kHeld> runs;
      for_each_held([&](int slot, Index step) { runs[slot] = load_vector<kRun>(floats + step * kRun); });
      return [runs](Place place) { return runs[place.slot][place.lane]; };
    } else {
      return [floats](Place place) { return load_vector<kRun>(floats + place.step * kRun)[place.lane]; };
    }
  }

 private:
  static constexpr int kLanes = kLines * kRun;
  static constexpr int kParts = Config::kParts;
  static constexpr int kBlockSteps = Config::kThreads / kParts;
  // Neighbouring threads read neighbouring memory: along one line, or across lines.
  static constexpr int kPartSpacing = Config::kLinesAreContiguous ? 1 : kBlockSteps;
  static constexpr int kLineSpacing = Config::kLinesAreContiguous ? kParts : 1;
  /// The steps that stay in registers: all of a short part, and none of a long one.
  static constexpr int kHeld = Config::kHeldSteps;
  using Values = Array<Value, kLanes>;

  KILN_INLINE Index steps() const {
    constexpr auto kLine = Config::kLine;
    return kLine.length(batch_);
  }
  KILN_INLINE auto position(Index step) const {
    constexpr auto kLine = Config::kLine;
    return kLine.position(step, batch_);
  }
  KILN_INLINE Values load(Index step) const {
    return input_.template load<Value, kLanes>(input_start_ + input_.offset(position(step)));
  }

  KILN_INLINE void for_each_held(const auto& visit) const {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      if ((slot + 1) * kParts <= steps() || part_ + slot * kParts < steps())
        visit(slot, part_ + slot * kParts);
    }
  }
  KILN_INLINE void for_each_unheld(const auto& visit) const {
    if constexpr (kHeld == 0) {
#pragma unroll 4
      for (Index step = part_; step < steps(); step += kParts) visit(step);
    }
  }

  /// The parts within a warp meet in its registers, and then the warps in shared memory.
  KILN_INLINE Totals join(Totals totals, const auto& combine) const {
    constexpr int kSpan = kParts * kPartSpacing;
#pragma unroll
    for (int distance = kPartSpacing; distance < kSpan && distance < kWarpSize; distance *= 2) {
#pragma unroll
      for (Value& total : totals.items) total = combine(total, __shfl_xor_sync(~0U, total, distance));
    }
    constexpr int kSpacing = kPartSpacing > kWarpSize ? kPartSpacing : kWarpSize;
    if constexpr (kSpan > kSpacing) {
      __shared__ Value shared[kLines][Config::kThreads];
#pragma unroll
      for (int line = 0; line < kLines; ++line) shared[line][threadIdx.x] = totals[line];
      __syncthreads();
      const int first = threadIdx.x / kSpan * kSpan + threadIdx.x % kSpacing;
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        totals[line] = shared[line][first];
#pragma unroll
        for (int other = kSpacing; other < kSpan; other += kSpacing)
          totals[line] = combine(totals[line], shared[line][first + other]);
      }
      __syncthreads();
    }
    return totals;
  }

  Tensor<Config::kInput> input_;
  Tensor<Config::kOutput> output_;
  int batch_;
  int part_;
  bool exists_;
  Index input_start_;
  Index output_start_;
  Values held_[kHeld > 0 ? kHeld : 1];
};

template <class Config>
KILN_INLINE void reduce(const Arguments& arguments) {
  using Value = typename Config::Value;
  LinePart<Config> part(arguments.inputs[0], arguments);
  part.begin();
  auto totals = part.reduce(
      convert<Value>(Config::neutral()), [](Value x, int, Place) { return x; },
      [](Value a, Value b) { return Config::combine(a, b); });
  if constexpr (Config::kIsMean) {
#pragma unroll
    for (Value& total : totals.items) total = math::div(total, Value(part.length()));
  }
  part.store(totals);
}

template <class Config>
KILN_INLINE auto sum_of(const LinePart<Config>& part, const auto& term) {
  return part.reduce(0, term, [](float a, float b) { return a + b; });
}

template <class Config>
KILN_INLINE auto largest_of(const LinePart<Config>& part) {
  return part.reduce(
      -math::infinity(), [](float x, int, Place) { return x; },
      [](float a, float b) { return math::max(a, b); });
}

template <class Config>
KILN_INLINE void softmax(const Arguments& arguments) {
  LinePart<Config> part(arguments.inputs[0], arguments);
  part.begin();
  const auto largest = largest_of(part);
  const auto power = [&](float x, int line, Place) { return expf(x - largest[line]); };
  const auto sum = sum_of(part, power);
  part.store_each([&](float x, int line, Place place) {
    return Config::kGivesLogarithms ? x - largest[line] - logf(sum[line])
                                    : power(x, line, place) * (1 / sum[line]);
  });
}

/// A Softmax, and a Conv with one filter over the same axis: the mean of its weights under that distribution.
template <class Config>
KILN_INLINE void expectation(const ChainArguments& arguments) {
  LinePart<Config> part(arguments.earlier[0].inputs[0], arguments);
  const auto weight = part.table(arguments.inputs[kConvWeights]);
  part.begin();
  const auto largest = largest_of(part);
  const auto power = [&](float x, int line, Place) { return __expf(x - largest[line]); };
  const auto sum = sum_of(part, power);
  auto means =
      sum_of(part, [&](float x, int line, Place place) { return power(x, line, place) * weight(place); });
  const float bias = *static_cast<const float*>(arguments.inputs[kConvBias].data);
#pragma unroll
  for (int line = 0; line < part.kLines; ++line)
    means[line] = math::epilogue<Config>(means[line] / sum[line] + bias, 0);
  part.store(means);
}

template <class Config>
KILN_INLINE void standardize(const Arguments& arguments) {
  LinePart<Config> part(arguments.inputs[0], arguments);
  const auto table_or = [&]<bool kExists>(const Address& constant, float neutral) {
    if constexpr (kExists) {
      return part.table(constant);
    } else {
      return [neutral](Place) { return neutral; };
    }
  };
  const auto scale = table_or.template operator()<Config::kHasScale>(arguments.inputs[1], 1);
  const auto bias = table_or.template operator()<Config::kHasBias>(arguments.inputs[2], 0);
  part.begin();
  const float length = part.length();
  auto means = sum_of(part, [](float x, int, Place) { return x; });
#pragma unroll
  for (float& mean : means.items) mean /= length;
  auto factors =
      sum_of(part, [&](float x, int line, Place) { return (x - means[line]) * (x - means[line]); });
#pragma unroll
  for (float& factor : factors.items) factor = rsqrtf(factor / length + Config::epsilon());
  part.store_each([&](float x, int line, Place place) {
    return (x - means[line]) * factors[line] * scale(place) + bias(place);
  });
}

}  // namespace kiln::cuda
