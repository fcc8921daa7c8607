// Kernels that take whole axes of a tensor at once.
#include "backends/cpu/simd/reduction.h"
#include "backends/chain_patterns.h"
#include "backends/cpu/block_loop.h"
#include "backends/cpu/channel_reduction.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"

namespace kiln::cpu {
namespace {

/// The axes of a tensor, with some moved to the end.
struct AxisOrder {
  Ints order;
  size_t moved = 0;

  template <class Predicate>
  AxisOrder(size_t rank, const Predicate& is_moved) {
    for (const bool last : {false, true}) {
      for (int64_t axis = 0; axis < rank; ++axis) {
        if (is_moved(axis) != last) continue;
        order.push_back(axis);
        moved += last ? 1 : 0;
      }
    }
  }

  /// With the moved axes as one, if their strides allow.
  std::optional<Layout> as_rows(const Layout& operand) const {
    const Layout layout = operand.transposed(order);
    Extents shape(layout.shape.begin(), layout.shape.end() - moved);
    shape.push_back(product({layout.shape.end() - moved, layout.shape.end()}));
    return layout.reshaped(shape);
  }

  /// The step's input, and its output broadcast to the same shape.
  RowOperands operands(const Step& step) const {
    const std::optional<Layout> x = as_rows(step.inputs[0]);
    const std::optional<Layout> y = as_rows(step.outputs[0].broadcast_to(step.inputs[0].shape));
    if (!x || !y) throw_broken_invariant(__FILE__, __LINE__, "the axes lie side by side");
    return {*x, *y, step.max_batch};
  }
};

RowOperands along_axis(const Step& step, int64_t axis) {
  const size_t rank = step.inputs[0].rank();
  return AxisOrder(rank, [&](int64_t other) { return other == normalize_axis(axis, rank); }).operands(step);
}

/// A kernel that makes several passes over each row. Rows that are short or not dense are first turned in the
/// cache, so that each lane of a vector has one.
class RowKernel : public Kernel {
 public:
  Footprint footprint() const override {
    return {.scratch = turns_ ? BlockLoop::kBlockElements + 2 * kCacheLineFloats * length_ : 0};
  }

 protected:
  /// Dense rows of `long_row` elements or more are taken as they lie.
  RowKernel(const RowOperands& operands, int64_t long_row)
      : loop_(BlockLoop::over_rows({operands.x, operands.y})), length_(operands.x.shape.back().fixed) {
    constexpr int64_t kLongestTurned = 1024;
    const bool is_dense = operands.x.strides.back() == Extent(1) && operands.y.strides.back() == Extent(1);
    turns_ =
        operands.x.shape.back().is_fixed() && length_ <= kLongestTurned && (!is_dense || length_ < long_row);
  }

  const ReductionLoops& loops() const { return loops_; }

  /// Calls compute(size, x, y) for each block, where y is as large as x and may be x.
  template <class Compute>
  void map_rows(const Run& run, const Compute& compute) const {
    loop_.for_each(run, [&](const BlockLoop::Block& block) {
      const Destination x = input(block);
      compute(block.size(), x, turns_ ? x : block.operand(1));
      if (turns_) simd().copy(block.size(), x, block.operand(1));
    });
  }

  /// The same where y has one element for each row.
  template <class Compute>
  void reduce_rows(const Run& run, const Compute& compute) const {
    loop_.for_each(
        run, [&](const BlockLoop::Block& block) { compute(block.size(), input(block), block.operand(1)); });
  }

 private:
  Destination input(const BlockLoop::Block& block) const {
    if (!turns_) return block.operand(0);
    const Destination turned = {block.scratch(), 1, round_up(block.size().rows, kCacheLineFloats)};
    simd().copy(block.size(), block.operand(0), turned);
    return turned;
  }

  BlockLoop loop_;
  int64_t length_;
  bool turns_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

class ReduceKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const Layout& x = step.inputs[0];
    if (step.op.as<Reduce>() == nullptr || !is_float(x.type) || x.rank() != step.outputs[0].rank())
      return std::nullopt;
    if (element_count(step.input_shape(0)) == 0) return std::nullopt;
    const AxisOrder axes = reduced_last(step);
    const auto offer_for = [&](const Need& input) {
      return Offer{streaming_microseconds(step), {input}, kAnyFloats};
    };
    if (axes.moved <= 1) return offer_for(kAnyFloats);
    const bool pools = axes.order[1] == 1 && axes.moved + 2 == x.rank() && axes.order[0] == 0;
    if (pools && x.shape[1].is_fixed()) return offer_for(kChannelsLastFloats);
    if (axes.as_rows(Layout::dense(x.type, x.shape, identity_permutation(x.rank()))))
      return offer_for(kRowMajorFloats);
    return std::nullopt;
  }

  /// For a tight limit on the workspace: a global pooling's grows with the batch.
  static std::optional<Offer> offer_lean(const Step& step) {
    std::optional<Offer> result = offer(step);
    if (result) result->microseconds *= 2;
    return result;
  }

  static std::unique_ptr<Kernel> make_lean(const Step& step) {
    return std::make_unique<ReduceKernel>(step.op.as<Reduce>()->reduction, reduced_last(step).operands(step));
  }

  static std::unique_ptr<Kernel> make(const Step& step) {
    const Reduction reduction = step.op.as<Reduce>()->reduction;
    const RowOperands operands = reduced_last(step).operands(step);
    if (are_channels_of_pixels(operands.x)) return make_global_pool(reduction, operands);
    return std::make_unique<ReduceKernel>(reduction, operands);
  }

  ReduceKernel(Reduction reduction, const RowOperands& operands)
      : reduction_(reduction), loop_(BlockLoop::over_rows({operands.x, operands.y})) {}

  void run(const Run& run) const override {
    loop_.for_each(run, [&](const BlockLoop::Block& block) {
      loops_.reduce(reduction_, block.size(), block.operand(0), block.operand(1));
    });
  }

 private:
  static AxisOrder reduced_last(const Step& step) {
    const Extents& shape = step.inputs[0].shape;
    return {shape.size(), [&](int64_t axis) { return shape[axis] != step.outputs[0].shape[axis]; }};
  }

  Reduction reduction_;
  BlockLoop loop_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

class SoftmaxKernel final : public RowKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Softmax>();
    if (op == nullptr || op->flatten) return std::nullopt;
    return Offer{streaming_microseconds(step), {kAnyFloats}, kAnyFloats};
  }

  explicit SoftmaxKernel(const Step& step)
      : RowKernel(along_axis(step, step.op.as<Softmax>()->axis), kLongRow), op_(*step.op.as<Softmax>()) {}

  void run(const Run& run) const override {
    map_rows(run, [&](BlockSize size, Source x, Destination y) { loops().softmax(op_.log, size, x, y); });
  }

 private:
  static constexpr int64_t kLongRow = 64;

  const Softmax& op_;
};

/// A softmax over the channels, and the convolution that weighs them into one.
class ExpectationKernel final : public RowKernel {
 public:
  static std::optional<Offer> offer(const Step& chain) {
    if (!is_expectation(chain) || chain.is_quantized() || !chain.op.as<Conv>()->epilogue.is_identity())
      return std::nullopt;
    return Offer{streaming_microseconds(chain.parts[0]),
                 {kAnyFloats, kRowMajorFloats, kRowMajorFloats},
                 kRowMajorFloats};
  }

  explicit ExpectationKernel(const Step& chain)
      : RowKernel(along_axis(chain, 1), kMaxElements), conv_(chain.parts[1]) {}

  void run(const Run& run) const override {
    const float* weights = run.address(conv_.inputs[Conv::kWeights]);
    const float bias = *run.address(conv_.inputs[Conv::kBias]);
    reduce_rows(run,
                [&](BlockSize size, Source x, Destination y) { loops().expect(size, x, weights, bias, y); });
  }

 private:
  const Step& conv_;
};

class StandardizeKernel final : public RowKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Standardize>() == nullptr) return std::nullopt;
    return Offer{streaming_microseconds(step), {kAnyFloats, kRowMajorFloats, kRowMajorFloats}, kAnyFloats};
  }

  static std::unique_ptr<Kernel> make(const Step& step) {
    const RowOperands operands = along_axis(step, -1);
    if (step.inputs.size() == 1 && are_channels_of_pixels(operands.x) && are_channels_of_pixels(operands.y))
      return make_instance_norm(step.op.as<Standardize>()->epsilon, operands);
    return std::make_unique<StandardizeKernel>(step, operands);
  }

  StandardizeKernel(const Step& step, const RowOperands& operands)
      : RowKernel(operands, kLongRow), step_(step) {}

  void run(const Run& run) const override {
    static constexpr float kOne = 1;
    static constexpr float kZero = 0;
    const auto row = [&](size_t input, const float* neutral) {
      return input < step_.inputs.size() ? Source{run.address(step_.inputs[input]), 0, 1}
                                         : Source{neutral, 0, 0};
    };
    map_rows(run, [&](BlockSize size, Source x, Destination y) {
      loops().standardize(step_.op.as<Standardize>()->epsilon, size, x, row(Standardize::kScale, &kOne),
                          row(Standardize::kBias, &kZero), y);
    });
  }

 private:
  static constexpr int64_t kLongRow = 32;

  const Step& step_;
};

}  // namespace

void add_reduction_tactics(Tactics& table) {
  table.add({"reduce", ReduceKernel::offer, ReduceKernel::make});
  table.add({"reduce_lean", ReduceKernel::offer_lean, ReduceKernel::make_lean});
  table.add({"softmax", SoftmaxKernel::offer, make_kernel<SoftmaxKernel>});
  table.add({"expectation", ExpectationKernel::offer, make_kernel<ExpectationKernel>, Takes::kChains});
  table.add({"standardize", StandardizeKernel::offer, StandardizeKernel::make});
}

}  // namespace kiln::cpu
