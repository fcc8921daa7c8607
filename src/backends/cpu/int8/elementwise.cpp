// Copies and arithmetic on each element by itself, in whatever layouts and storage the operands have.
#include "backends/cpu/block_loop.h"
#include "backends/cpu/int8/kernel.h"

namespace kiln::cpu::int8 {
namespace {

using Block = BlockLoop::Block;

class ElementwiseKernel : public Int8Kernel {
 protected:
  explicit ElementwiseKernel(const Step& step) : step_(step), loop_(BlockLoop::over_elements(step)) {}

  const BlockLoop& loop() const { return loop_; }
  RealMatrix output(const Block& block) const { return operand(block, 0, step_.outputs[0]); }
  RealMatrix input(const Block& block, size_t index) const {
    return operand(block, 1 + index, step_.inputs[index]);
  }

 private:
  static RealMatrix operand(const Block& block, size_t index, const Layout& layout) {
    RealMatrix result = {.type = layout.type, .quantization = layout.quantization};
    visit_type(layout.type, [&]<class T>(T) {
      const Matrix<T> matrix = block.operand<T>(index);
      result.data = matrix.data;
      result.pitch = matrix.pitch;
      result.stride = matrix.stride;
    });
    return result;
  }

  const Step& step_;
  BlockLoop loop_;
};

/// Quantises, dequantises, requantises or only moves.
class CopyKernel final : public ElementwiseKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Cast>() == nullptr) return std::nullopt;
    return Offer{streaming_microseconds(step)};
  }

  explicit CopyKernel(const Step& step) : ElementwiseKernel(step) {}

  void run(const Run& run) const override {
    loop().for_each(run, [&](const Block& block) { convert(block.size(), input(block, 0), output(block)); });
  }
};

/// Unary and Binary, by the loops for floats, on pieces that stay in the L1 cache.
class ArithmeticKernel final : public ElementwiseKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Unary>() == nullptr && step.op.as<Binary>() == nullptr) return std::nullopt;
    if (!step.outputs[0].holds_reals() || !std::ranges::all_of(step.inputs, &Operand::holds_reals))
      return std::nullopt;
    return Offer{streaming_microseconds(step)};
  }

  explicit ArithmeticKernel(const Step& step)
      : ElementwiseKernel(step),
        binary_(step.op.as<Binary>()),
        activation_(binary_ != nullptr ? binary_->activation : step.op.as<Unary>()->activation),
        addition_(as_addition(step)) {}

  void run(const Run& run) const override {
    loop().for_each(run, [&](const Block& block) {
      const RealMatrix a = input(block, 0);
      const RealMatrix b = binary_ != nullptr ? input(block, 1) : RealMatrix();
      const RealMatrix y = output(block);
      if (addition_ && a.stride == 1 && b.stride == 1 && y.stride == 1)
        return loops().add(block.size(), a.as<int8_t>(), b.as<int8_t>(), *addition_, y.as<int8_t>());
      for_each_piece(block.size(), [&](BlockSize size, int64_t row, int64_t column) {
        compute(size, from(a, row, column), from(b, row, column), from(y, row, column));
      });
    });
  }

 private:
  /// A residual connection, which is worth a loop of its own.
  static std::optional<Addition> as_addition(const Step& step) {
    const auto* op = step.op.as<Binary>();
    if (op == nullptr || op->function != BinaryFunction::kAdd) return std::nullopt;
    const Quantization a = step.inputs[0].quantization;
    const Quantization b = step.inputs[1].quantization;
    const Quantization y = step.outputs[0].quantization;
    const std::optional<Bounds> bounds = as_bounds(op->activation);
    if (!a || !b || !y || !bounds) return std::nullopt;
    return Addition{
        {a.scale / y.scale, a.zero_point}, {b.scale / y.scale, b.zero_point}, Rounding::of(y, *bounds)};
  }

  void compute(BlockSize size, const RealMatrix& a, const RealMatrix& b, const RealMatrix& y) const {
    Stage left;
    Stage right;
    Stage stage;
    const Destination result = stage.as(size);
    if (binary_ == nullptr) {
      simd().unary(activation_, size, read(size, a, left), result);
    } else {
      simd().binary(binary_->function, size, read(size, a, left), read(size, b, right), result);
      if (!activation_.is_identity()) simd().unary(activation_, size, result, result);
    }
    write(size, result, y);
  }

  const Binary* binary_;
  Activation activation_;
  std::optional<Addition> addition_;
};

}  // namespace

void add_elementwise_tactics(Tactics& table) {
  table.add({"int8_copy", CopyKernel::offer, make_kernel<CopyKernel>, Takes::kQuantized});
  table.add({"int8_arithmetic", ArithmeticKernel::offer, make_kernel<ArithmeticKernel>, Takes::kQuantized});
}

}  // namespace kiln::cpu::int8
