// MatMul, Conv and ConvTranspose as tiled products, for every card, type and layout.
#include "backends/cuda/tactics/conv_problem.h"
#include "backends/cuda/tactics/tactics.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"

namespace kiln::cuda {
namespace {

constexpr int64_t kLanes = 4;

struct Tile {
  int64_t rows;
  int64_t columns;
  /// Of the multiprocessor's multiply-adds, the share that goes into the product.
  double efficiency;
};
constexpr Tile kTiles[] = {{64, 64, 0.4}, {128, 128, 0.6}};
/// Tensor cores go well beyond that peak.
constexpr Tile kMmaTile = {64, 64, 4};

/// A stack of products, each a sum of `taps` runs of `depth` terms.
struct Products {
  Extents stack;
  Extent rows;
  Extent columns;
  Extent depth;
  int64_t taps = 1;

  explicit Products(const Step& step) {
    const Extents& output = step.outputs[0].shape;
    if (step.op.as<MatMul>() != nullptr) {
      stack = {output.begin(), output.end() - 2};
      rows = output[output.size() - 2];
      columns = output.back();
      depth = step.inputs[0].shape.back();
    } else {
      const ConvProblem conv(step);
      stack = {conv.groups};
      rows = conv.pixels;
      columns = conv.group_outputs();
      depth = conv.group_inputs();
      taps = conv.geometry.taps();
    }
  }

  /// The terms that go through shared memory at once.
  int64_t step_terms(int64_t batch) const { return depth.at(batch) <= 4 ? 4 : depth.at(batch) <= 8 ? 8 : 16; }
  int64_t tiles(const Tile& tile, int64_t batch) const {
    return element_count(at_batch(stack, batch)) * ceil_div(rows.at(batch), tile.rows) *
           ceil_div(columns.at(batch), tile.columns);
  }
};

double estimate(const Step& step, const Tile& tile, const Target& target) {
  constexpr double kMultiplyAddsPerCycle = 128;
  const Products products(step);
  const int64_t batch = step.max_batch;
  const double rounds = ceil_div(products.tiles(tile, batch), target.multiprocessors);
  const double terms = products.taps * round_up(products.depth.at(batch), products.step_terms(batch));
  const double tile_cycles = terms * tile.rows * tile.columns / (tile.efficiency * kMultiplyAddsPerCycle);
  return microseconds_for(rounds * tile_cycles, step, target);
}

Kernel finish_product(KernelWriter& writer, const Step& step, const Tile& tile) {
  const Products products(step);
  writer.number("kTileRows", tile.rows);
  writer.number("kTileColumns", tile.columns);
  writer.number("kStep", products.step_terms(step.max_batch));
  return writer.finish([products, tile](int64_t batch) { return products.tiles(tile, batch); });
}

/// A MatMul's operands, each with the whole stack's axes.
struct MatMulOperands {
  Products products;
  size_t rank;
  Layout left;
  Layout right;

  explicit MatMulOperands(const Step& step)
      : products(step),
        rank(step.outputs[0].rank()),
        left(step.inputs[0].broadcast_to(stacked(products.rows, products.depth))),
        right(step.inputs[1].broadcast_to(stacked(products.depth, products.columns))) {}

  Extents stacked(Extent rows, Extent columns) const {
    Extents shape = products.stack;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  }

  void write_sizes(KernelWriter& writer) const {
    writer.number("kRank", static_cast<int64_t>(rank));
    writer.constant("kStack", spell(Walk(stacked(1, 1), identity_permutation(rank))));
    writer.constant("kRows", spell(products.rows));
    writer.constant("kColumns", spell(products.columns));
    writer.constant("kTerms", spell(products.depth));
  }
};

Kernel make_matmul(const Step& step, const Tile& tile) {
  const MatMulOperands operands(step);
  KernelWriter writer(step, "matmul.cuh", "matmul");
  operands.write_sizes(writer);
  writer.constant("kLeft", spell(operands.left, {operands.rank - 1, kLanes}));
  writer.constant("kRight", spell(operands.right, {operands.rank - 2, kLanes}));
  writer.constant("kOutput", spell(step.outputs[0], {operands.rank - 1, kLanes}));
  return finish_product(writer, step, tile);
}

Kernel make_mma_matmul(const Step& step) {
  constexpr int kThreads = 128;
  constexpr int64_t kStepTerms = 32;
  const MatMulOperands operands(step);
  const auto spell_along_memory = [&](const Layout& layout) {
    const bool is_transposed = layout.strides[operands.rank - 2] == Extent(1);
    return spell(layout, {operands.rank - (is_transposed ? 2 : 1), kVectorBytes / sizeof(Float16)});
  };
  KernelWriter writer(step, "mma_matmul.cuh", "mma_matmul", kThreads);
  operands.write_sizes(writer);
  writer.constant("kLeft", spell_along_memory(operands.left));
  writer.constant("kRight", spell_along_memory(operands.right));
  writer.constant("kOutput", spell(step.outputs[0], {operands.rank - 1, 2}));
  writer.number("kTileSide", kMmaTile.rows);
  writer.number("kStep", kStepTerms);
  return writer.finish(
      [products = operands.products](int64_t batch) { return products.tiles(kMmaTile, batch); });
}

/// Row-major weights, as [group, filter, channel, tap].
Layout weights_layout(const Step& step, const ConvProblem& conv) {
  const Extents shape = {conv.groups, conv.group_outputs(), conv.group_inputs(), conv.geometry.taps()};
  const Operand& weights = step.inputs[Conv::kWeights];
  Layout layout =
      Layout::dense(weights.type, shape, step.op.as<Conv>() != nullptr ? Ints{0, 1, 2, 3} : Ints{0, 2, 1, 3});
  layout.offset = weights.offset;
  return layout;
}

Kernel make_conv(const Step& step, const Tile& tile) {
  const ConvProblem conv(step);
  const Tensor constant = step.inputs[Conv::kWeights].constant;
  const Layout stored = weights_layout(step, conv);
  // Packing puts the channels innermost, as they are in the input.
  const Ints packed_order = {0, 1, 3, 2};
  // The arithmetic is FP32, so INT8 weights are unpacked to that.
  const Operand& operand = step.inputs[Conv::kWeights];
  const DataType packed_type = operand.filters ? DataType::kFloat32 : constant.type();
  const Layout weights = constant ? Layout::dense(packed_type, stored.shape, packed_order) : stored;
  const auto spell_channels = [&](const Layout& layout, size_t axis, int64_t group_size) {
    return spell(layout, {axis}, group_size % kLanes == 0 && has_vectors(layout, {axis, kLanes}));
  };
  const Layout output = as_image(step.outputs[0]);
  const bool has_bias = step.inputs.size() > Conv::kBias;

  KernelWriter writer(step, "plain_conv.cuh", "plain_conv");
  writer.constant("kInput", spell_channels(as_image(step.inputs[Conv::kData]), 1, conv.group_inputs()));
  writer.constant("kWeights", spell_channels(weights, 2, conv.group_inputs()));
  writer.constant("kOutput", spell_channels(output, 1, conv.group_outputs()));
  writer.constant("kBias",
                  has_bias ? spell_channels(step.inputs[Conv::kBias], 0, conv.group_outputs()) : "kOutput");
  writer.constant("kSkip", conv.has_skip
                               ? spell_channels(as_image(step.inputs[Conv::kSkip]), 1, conv.group_outputs())
                               : "kOutput");
  writer.flag("kTransposed", step.op.as<ConvTranspose>() != nullptr);
  writer.flag("kWeightsArePacked", static_cast<bool>(constant));
  writer.flag("kHasBias", has_bias);
  writer.constant("kPixels", spell(conv.pixels));
  writer.number("kGroupInputs", conv.group_inputs());
  writer.number("kGroupOutputs", conv.group_outputs());
  writer.window(conv.geometry);
  writer.epilogue(conv.epilogue, conv.has_skip, output.type);
  Kernel kernel = finish_product(writer, step, tile);
  if (constant) {
    kernel.pack = [operand, packed_type, source = stored.transposed(packed_order)] {
      Tensor packed(packed_type, at_batch(source.shape, 1));
      copy_strided(operand.real_constant(), 0, at_batch(source.strides, 1), packed);
      return std::vector{packed};
    };
  }
  return kernel;
}

}  // namespace

void add_product_tactics(Table& table, const Target& target) {
  const auto offer_mma = [=](const Step& step) -> std::optional<Offer> {
    const auto is_half = [](const Operand& input) { return input.type == DataType::kFloat16; };
    if (step.op.as<MatMul>() == nullptr || !std::ranges::all_of(step.inputs, is_half)) return std::nullopt;
    return Offer{estimate(step, kMmaTile, target)};
  };
  table.add({"mma_matmul", offer_mma, make_mma_matmul, Takes::kBoth});
  for (const Tile& tile : kTiles) {
    const auto offer_matmul = [=](const Step& step) -> std::optional<Offer> {
      if (step.op.as<MatMul>() == nullptr) return std::nullopt;
      return Offer{estimate(step, tile, target)};
    };
    const auto offer_conv = [=](const Step& step) -> std::optional<Offer> {
      if (step.op.as<Conv>() == nullptr && step.op.as<ConvTranspose>() == nullptr) return std::nullopt;
      const Need weights = {step.inputs[Conv::kWeights].constant ? Need::Order::kPacked
                                                                 : Need::Order::kRowMajor};
      return Offer{estimate(step, tile, target),
                   {{}, weights},
                   {.order = Need::Order::kChannelsLast, .is_preference = true}};
    };
    table.add({fmt::format("matmul_{}x{}", tile.rows, tile.columns), offer_matmul,
               [=](const Step& step) { return make_matmul(step, tile); }});
    table.add({fmt::format("plain_conv_{}x{}", tile.rows, tile.columns), offer_conv,
               [=](const Step& step) { return make_conv(step, tile); }, Takes::kBoth});
  }
}

}  // namespace kiln::cuda
