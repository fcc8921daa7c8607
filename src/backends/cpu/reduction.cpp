// Kernels that take whole axes of a tensor at once.
#include "backends/cpu/simd/reduction.h"
#include "backends/cpu/block_loop.h"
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

  /// Walks the step's input and its output, broadcast to the same shape.
  BlockLoop loop(const Step& step) const {
    const std::optional<Layout> x = as_rows(step.inputs[0]);
    const std::optional<Layout> y = as_rows(step.outputs[0].broadcast_to(step.inputs[0].shape));
    if (!x || !y) throw_broken_invariant(__FILE__, __LINE__, "the axes lie side by side");
    return BlockLoop::over_rows({*x, *y});
  }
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

  explicit ReduceKernel(const Step& step)
      : op_(*step.op.as<Reduce>()), loop_(reduced_last(step).loop(step)) {}

  void run(const Run& run) const override {
    loop_.for_each(run, [&](const BlockLoop::Block& block) {
      loops_.reduce(op_.reduction, block.size(), block.operand(0), block.operand(1));
    });
  }

 private:
  static AxisOrder reduced_last(const Step& step) {
    const Extents& shape = step.inputs[0].shape;
    return {shape.size(), [&](int64_t axis) { return shape[axis] != step.outputs[0].shape[axis]; }};
  }

  const Reduce& op_;
  BlockLoop loop_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

class SoftmaxKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Softmax>();
    if (op == nullptr || op->flatten) return std::nullopt;
    return Offer{streaming_microseconds(step), {kAnyFloats}, kAnyFloats};
  }

  explicit SoftmaxKernel(const Step& step)
      : op_(*step.op.as<Softmax>()), loop_(normalized_last(step).loop(step)) {}

  void run(const Run& run) const override {
    loop_.for_each(run, [&](const BlockLoop::Block& block) {
      loops_.softmax(op_.log, block.size(), block.operand(0), block.operand(1));
    });
  }

 private:
  AxisOrder normalized_last(const Step& step) const {
    const size_t rank = step.inputs[0].rank();
    return {rank, [&](int64_t axis) { return axis == normalize_axis(op_.axis, rank); }};
  }

  const Softmax& op_;
  BlockLoop loop_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

class StandardizeKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Standardize>() == nullptr) return std::nullopt;
    return Offer{streaming_microseconds(step), {kAnyFloats, kRowMajorFloats, kRowMajorFloats}, kAnyFloats};
  }

  explicit StandardizeKernel(const Step& step)
      : step_(step), loop_(BlockLoop::over_rows({step.inputs[Standardize::kData], step.outputs[0]})) {}

  void run(const Run& run) const override {
    static constexpr float kOne = 1;
    static constexpr float kZero = 0;
    const auto row = [&](size_t input, const float* neutral) {
      return input < step_.inputs.size() ? Source{run.address(step_.inputs[input]), 0, 1}
                                         : Source{neutral, 0, 0};
    };
    loop_.for_each(run, [&](const BlockLoop::Block& block) {
      loops_.standardize(step_.op.as<Standardize>()->epsilon, block.size(), block.operand(0),
                         row(Standardize::kScale, &kOne), row(Standardize::kBias, &kZero), block.operand(1));
    });
  }

 private:
  const Step& step_;
  BlockLoop loop_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

}  // namespace

void add_reduction_tactics(Tactics& table) {
  table.add({"reduce", ReduceKernel::offer, make_kernel<ReduceKernel>});
  table.add({"softmax", SoftmaxKernel::offer, make_kernel<SoftmaxKernel>});
  table.add({"standardize", StandardizeKernel::offer, make_kernel<StandardizeKernel>});
}

}  // namespace kiln::cpu
