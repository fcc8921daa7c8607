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

/// y = function(inputs...) for each element. The types are those of the output and the inputs.
template <class Result, class... Types, class Function, size_t... kIndices>
void map_block(const Block& block, const Function& function, std::index_sequence<kIndices...> /*inputs*/) {
  const auto map = [&](const Matrix<Result> y, const Matrix<Types>... x) {
    const auto [rows, columns] = block.size();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        *y.at(row, column) = function(*x.at(row, column)...);
    }
  };
  map(block.operand<Result>(0), block.operand<Types>(1 + kIndices)...);
}

template <class Result, class... Types, class Function>
void map_block(const Block& block, const Function& function) {
  map_block<Result, Types...>(block, function, std::index_sequence_for<Types...>());
}

/// The operators that make and use masks: comparisons of floats, logic, and Where.
class MaskKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (routine_for(step) == nullptr) return std::nullopt;
    Offer offer = {streaming_microseconds(step)};
    for (const Operand& input : step.inputs)
      offer.inputs.push_back(is_float(input.type) ? kAnyFloats : Need());
    if (is_float(step.outputs[0].type)) offer.output = kAnyFloats;
    return offer;
  }

  explicit MaskKernel(const Step& step)
      : routine_(routine_for(step)), loop_(BlockLoop::over_elements(step)) {}

  void run(const Run& run) const override { loop_.for_each(run, routine_); }

 private:
  using Routine = void (*)(const Block&);

  template <class T, class Function>
  static void test(const Block& block) {
    map_block<bool, T, T>(block, Function());
  }
  static void negate(const Block& block) { map_block<bool, bool>(block, std::logical_not()); }
  static void choose(const Block& block) {
    map_block<float, bool, float, float>(block, [](bool first, float a, float b) { return first ? a : b; });
  }

  static Routine routine_for(const Step& step) {
    if (step.inputs.empty()) return nullptr;
    const bool on_floats = is_float(step.inputs.back().type);
    const bool on_masks = step.inputs.back().type == DataType::kBool;
    if (step.op.as<Where>() != nullptr) return on_floats ? choose : nullptr;
    if (const auto* unary = step.op.as<Unary>())
      return on_masks && unary->activation.function == UnaryFunction::kNot ? negate : nullptr;
    const auto* binary = step.op.as<Binary>();
    if (binary == nullptr || !binary->activation.is_identity()) return nullptr;
    switch (binary->function) {
      case BinaryFunction::kEqual: return on_floats ? Routine(test<float, std::equal_to<>>) : nullptr;
      case BinaryFunction::kLess: return on_floats ? Routine(test<float, std::less<>>) : nullptr;
      case BinaryFunction::kGreater: return on_floats ? Routine(test<float, std::greater<>>) : nullptr;
      case BinaryFunction::kAnd: return on_masks ? Routine(test<bool, std::logical_and<>>) : nullptr;
      case BinaryFunction::kOr: return on_masks ? Routine(test<bool, std::logical_or<>>) : nullptr;
      default: return nullptr;
    }
  }

  Routine routine_;
  BlockLoop loop_;
};

template <class To, class From>
void convert_block(const Microkernels& simd, const Block& block) {
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    simd.copy(block.size(), block.operand(1), block.operand(0));
  } else {
    map_block<To, From>(block, [](From x) { return convert_element<To>(x); });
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
  table.add({"mask", MaskKernel::offer, make_kernel<MaskKernel>});
  table.add({"copy", CopyKernel::offer, make_kernel<CopyKernel>});
}

}  // namespace kiln::cpu
