// Kernels that work on each element by itself, in whatever layouts the operands have.
#include <cstring>

#include "backends/cpu/block_loop.h"

namespace kiln::cpu {
namespace {

using Block = BlockLoop::Block;

bool is_float_arithmetic(const Step& step) {
  return (step.op.as<Unary>() != nullptr || step.op.as<Binary>() != nullptr) &&
         is_float(step.outputs[0].type) && std::ranges::all_of(step.inputs, is_float, &Operand::type);
}

/// A Unary, a Binary, or a chain of them. Each part works on the output's block while it is in the L1 cache.
class ArithmeticKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    for (const Step& part : step.all_parts()) {
      if (!is_float_arithmetic(part) || part.outputs[0].shape != step.outputs[0].shape) return std::nullopt;
    }
    // The parts of a chain after the first find their data in the cache.
    double microseconds = streaming_microseconds(step.all_parts()[0]);
    for (const Step& part : step.all_parts().subspan(1)) microseconds += streaming_microseconds(part) / 2;
    return Offer{microseconds, std::vector(step.inputs.size(), kAnyFloats), kAnyFloats};
  }

  explicit ArithmeticKernel(const Step& step)
      : step_(step), loop_(BlockLoop::over_elements(step)), may_stage_(!loop_.has_dense_rows(simd().lanes)) {}

  Footprint footprint() const override {
    // The first input is staged in the output.
    return {.scratch = may_stage_ && step_.inputs.size() > 1 ? BlockLoop::kMostElements : 0};
  }

  void run(const Run& run) const override {
    loop_.for_each(run, [&](const Block& block) { compute(block); });
  }

 private:
  void compute(const Block& block) const {
    const BlockSize size = block.size();
    const Destination y = block.operand(0);
    const Destination spare = {block.scratch(), size.columns};
    const std::span<const Step> parts = step_.all_parts();
    size_t next_operand = 1;
    for (size_t part = 0; part < parts.size(); ++part) {
      const auto input = [&](size_t index) -> Source {
        if (step_.is_link(part, index)) return y;
        return as_vectors(size, block.operand(next_operand++), y, part == 0 && index == 0 ? y : spare);
      };
      if (const auto* unary = parts[part].op.as<Unary>()) {
        simd().unary(unary->activation, size, input(0), y);
      } else if (const auto* binary = parts[part].op.as<Binary>()) {
        const Source left = input(0);
        simd().binary(binary->function, size, left, input(1), y);
        if (!binary->activation.is_identity()) simd().unary(binary->activation, size, y, y);
      }
    }
  }

  /// An input as it is if whole vectors of it line up with those of y; else its copy in `stage`.
  Source as_vectors(BlockSize size, Source x, Destination y, Destination stage) const {
    const bool runs_along_rows = x.stride == 0 || x.stride == 1;
    // Rows that are shorter than a vector are best taken as one.
    const bool splits_rows =
        size.columns < simd().lanes && y.pitch == size.columns && x.pitch != size.columns * x.stride;
    if (!may_stage_ || y.stride != 1 || (runs_along_rows && !splits_rows)) return x;
    simd().copy(size, x, stage);
    return stage;
  }

  const Step& step_;
  BlockLoop loop_;
  bool may_stage_;
};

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

/// The bytes of pictures as floats. Compilers vectorise pieces of a fixed size that nothing can alias.
void widen_bytes(BlockSize size, Matrix<uint8_t> x, Destination y) {
  for (int64_t row = 0; row < size.rows; ++row) {
    std::array<uint8_t, 16> piece;
    int64_t column = 0;
    for (; column + std::ssize(piece) <= size.columns; column += std::ssize(piece)) {
      std::memcpy(piece.data(), x.at(row) + column, piece.size());
      std::ranges::copy(piece, y.at(row) + column);
    }
    std::copy(x.at(row) + column, x.at(row) + size.columns, y.at(row) + column);
  }
}

template <class To, class From>
void convert_block(const Microkernels& simd, const Block& block) {
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    simd.copy(block.size(), block.operand(1), block.operand(0));
  } else if (std::is_same_v<To, float> && std::is_same_v<From, uint8_t> && block.operand(0).stride == 1 &&
             block.operand<uint8_t>(1).stride == 1) {
    widen_bytes(block.size(), block.operand<uint8_t>(1), block.operand(0));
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
  const auto add_arithmetic = [&](std::string name, Takes takes, const auto& accepts) {
    const auto offer = [=](const Step& step) {
      return accepts(step) ? ArithmeticKernel::offer(step) : std::nullopt;
    };
    table.add({std::move(name), offer, make_kernel<ArithmeticKernel>, takes});
  };
  add_arithmetic("unary", Takes::kUnquantized, [](const Step& step) { return step.inputs.size() == 1; });
  add_arithmetic("binary", Takes::kUnquantized, [](const Step& step) { return step.inputs.size() == 2; });
  for (size_t parts = 2; parts + 2 <= BlockLoop::kMostOperands; ++parts) {
    add_arithmetic(fmt::format("elementwise{}", parts), Takes::kChains,
                   [=](const Step& chain) { return chain.parts.size() == parts; });
  }
  table.add({"mask", MaskKernel::offer, make_kernel<MaskKernel>});
  table.add({"copy", CopyKernel::offer, make_kernel<CopyKernel>});
}

}  // namespace kiln::cpu
