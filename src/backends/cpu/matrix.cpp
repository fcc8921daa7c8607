// The product of two computed matrices. One with constant weights is a convolution.
#include "graph/ops/matrix.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/simd/product.h"

namespace kiln::cpu {
namespace {

/// Copies a panel of the right factor to scratch memory, and multiplies blocks of rows by it.
class MatMulKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<MatMul>() == nullptr || element_count(step.input_shape(0)) == 0) return std::nullopt;
    const size_t rank = step.outputs[0].rank();
    if (rank < 2 || step.inputs[0].rank() != rank || step.inputs[1].rank() != rank) return std::nullopt;
    const double cycles = nominal_vectors(step.op.multiply_adds(step.input_types(step.max_batch)));
    return Offer{cycles / kCyclesPerMicrosecond, {kRowMajorFloats, kAnyFloats}, kRowMajorFloats};
  }

  explicit MatMulKernel(const Step& step)
      : left_(step.inputs[0]),
        right_(step.inputs[1]),
        output_(step.outputs[0]),
        most_depth_(step.input_shape(0).back()) {}

  Footprint footprint() const override { return {.scratch = (1 + most_depth_) * product_.panel_width}; }

  void run(const Run& run) const override {
    constexpr int64_t kBlockRows = 96;
    const size_t rank = output_.rank();
    int64_t matrices = 1;
    for (size_t axis = 0; axis + 2 < rank; ++axis) matrices *= output_.shape[axis].at(run.batch);
    const int64_t depth = left_.shape[rank - 1].at(run.batch);
    const int64_t columns = output_.shape[rank - 1].at(run.batch);
    const int64_t panels = ceil_div(columns, product_.panel_width);
    const Partition blocks = Partition::at_most(output_.shape[rank - 2].at(run.batch), kBlockRows);
    const auto columns_of = [&](int64_t panel) {
      const int64_t first = panel % panels * product_.panel_width;
      return Range{first, std::min(product_.panel_width, columns - first)};
    };
    // As in PackedFilters, a panel starts with its bias.
    run.for_each_part(
        matrices * panels, blocks.pieces,
        [&](int64_t panel, float* scratch) {
          const Range part = columns_of(panel);
          const int64_t width = round_up(part.count, simd().lanes);
          std::fill_n(scratch, width == part.count ? width : (1 + depth) * width, 0.F);
          simd().copy({depth, part.count}, matrix(run, right_, panel / panels).from(0, part.first),
                      {scratch + width, width});
        },
        [&](int64_t panel, int64_t block, float* scratch) {
          const Range part = columns_of(panel);
          const Range rows = blocks[block];
          product_.multiply({
              .rows = {rows.count, 1, depth, matrix(run, left_, panel / panels).from(rows.first)},
              .columns = part.count,
              .weights = scratch + round_up(part.count, simd().lanes),
              .bias = scratch,
              .results = {matrix(run, output_, panel / panels).from(rows.first, part.first)},
          });
        });
  }

 private:
  /// The operand's matrix for the index-th of the output.
  Destination matrix(const Run& run, const Layout& operand, int64_t index) const {
    const size_t rank = operand.rank();
    float* first = run.address(operand);
    for (size_t axis = rank - 2; axis-- > 0;) {
      const int64_t size = output_.shape[axis].at(run.batch);
      if (operand.shape[axis] == output_.shape[axis])
        first += index % size * operand.strides[axis].at(run.batch);
      index /= size;
    }
    return {first, operand.strides[rank - 2].at(run.batch), operand.strides[rank - 1].at(run.batch)};
  }

  const ProductLoops& product_ = select_product_loops();
  const Layout& left_;
  const Layout& right_;
  const Layout& output_;
  int64_t most_depth_;
};

}  // namespace

void add_matrix_tactics(Tactics& table) {
  table.add({"matmul", MatMulKernel::offer, make_kernel<MatMulKernel>});
}

}  // namespace kiln::cpu
