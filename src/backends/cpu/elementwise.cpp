// Kernels that work on each element by itself, in whatever layouts the operands have.
#include "backends/cpu/block_loop.h"

namespace kiln::cpu {
namespace {

using Block = BlockLoop::Block;

bool is_all_floats(const Step& step) {
  return is_float(step.outputs[0].type) && std::ranges::all_of(step.inputs, is_float, &Operand::type);
}

Offer floats_offer(const Step& step) {
  return {streaming_microseconds(step), std::vector(step.inputs.size(), kAnyFloats), kAnyFloats};
}

/// Runs compute(op, simd, block) on each block.
template <class Operator, void (*kCompute)(const Operator&, const Microkernels&, const Block&)>
class FloatKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Operator>() == nullptr || !is_all_floats(step)) return std::nullopt;
    return floats_offer(step);
  }

  explicit FloatKernel(const Step& step)
      : op_(*step.op.as<Operator>()), loop_(BlockLoop::over_elements(step)) {}

  void run(const Run& run) const override {
    loop_.for_each(run, [&](const Block& block) { kCompute(op_, simd(), block); });
  }

 private:
  const Operator& op_;
  BlockLoop loop_;
};

void compute_unary(const Unary& op, const Microkernels& simd, const Block& block) {
  simd.unary(op.activation, block.size(), block.operand(1), block.operand(0));
}

void compute_binary(const Binary& op, const Microkernels& simd, const Block& block) {
  const Destination y = block.operand(0);
  simd.binary(op.function, block.size(), block.operand(1), block.operand(2), y);
  if (!op.activation.is_identity()) simd.unary(op.activation, block.size(), y, y);
}

using UnaryKernel = FloatKernel<Unary, compute_unary>;
using BinaryKernel = FloatKernel<Binary, compute_binary>;

template <class To, class From>
void convert_block(const Microkernels& simd, const Block& block) {
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    simd.copy(block.size(), block.operand(1), block.operand(0));
  } else {
    const Matrix<To> y = block.operand<To>(0);
    const Matrix<From> x = block.operand<From>(1);
    const auto [rows, columns] = block.size();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        *y.at(row, column) = convert_element<To>(*x.at(row, column));
    }
  }
}

/// From any layout and type to any other.
class CopyKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Cast>() == nullptr) return std::nullopt;
    return Offer{streaming_microseconds(step)};
  }

  explicit CopyKernel(const Step& step) : loop_(BlockLoop::over_elements(step)) {
    visit_type(step.outputs[0].type, [&]<class To>(To) {
      visit_type(step.inputs[0].type, [&]<class From>(From) { convert_ = convert_block<To, From>; });
    });
  }

  void run(const Run& run) const override {
    loop_.for_each(run, [&](const Block& block) { convert_(simd(), block); });
  }

 private:
  BlockLoop loop_;
  void (*convert_)(const Microkernels&, const Block&) = nullptr;
};

}  // namespace

void add_elementwise_tactics(Tactics& table) {
  table.add({"unary", UnaryKernel::offer, make_kernel<UnaryKernel>});
  table.add({"binary", BinaryKernel::offer, make_kernel<BinaryKernel>});
  table.add({"copy", CopyKernel::offer, make_kernel<CopyKernel>});
}

}  // namespace kiln::cpu
