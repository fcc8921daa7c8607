#include "backends/cpu/block_loop.h"

#include "graph/ops/movement.h"

namespace kiln::cpu {
namespace {

/// Enough to be worth a task, and few enough for the L1 cache.
constexpr int64_t kBlockElements = 4096;

void append_axis(Layout& layout, Extent size, Extent stride) {
  layout.shape.push_back(size);
  layout.strides.push_back(stride);
}

}  // namespace

BlockLoop::BlockLoop(std::vector<Layout> operands, int64_t most_columns)
    : operands_(std::move(operands)), most_columns_(most_columns) {
  KILN_CHECK(operands_.size() <= kMostOperands);
}

BlockLoop BlockLoop::over_elements(const Step& step) {
  std::vector<Layout> operands = {step.outputs[0]};
  operands.insert(operands.end(), step.inputs.begin(), step.inputs.end());
  return over_elements(std::move(operands));
}

BlockLoop BlockLoop::over_elements(std::vector<Layout> operands) {
  for (Layout& input : std::span(operands).subspan(1)) input = input.broadcast_to(operands[0].shape);
  operands = coalesce(std::move(operands));
  const size_t rank = operands[0].rank();
  if (rank == 1) {
    for (Layout& operand : operands) {
      append_axis(operand, 1, 0);
      operand = operand.transposed({1, 0});
    }
    return {std::move(operands), kBlockElements};
  }

  // Columns run along the output's memory. Where the first input's runs another way, rows follow that, so
  // that a block uses whole cache lines of both.
  const Extents& strides = operands[operands.size() > 1 ? 1 : 0].strides;
  const size_t dense_axis = std::ranges::find(strides, Extent(1)) - strides.begin();
  if (dense_axis >= rank - 1) return {std::move(operands), kBlockElements};
  Ints order = identity_permutation(rank);
  std::swap(order[dense_axis], order[rank - 2]);
  for (Layout& operand : operands) operand = operand.transposed(order);
  return {std::move(operands), kBlockElements / 64};
}

BlockLoop BlockLoop::over_rows(const std::vector<Layout>& operands) {
  const size_t along = operands[0].rank() - 1;
  std::vector<Layout> starts;
  starts.reserve(operands.size());
  for (const Layout& operand : operands) starts.push_back(operand.sliced(along, 0, 1));
  std::vector<Layout> rows = coalesce(std::move(starts));
  for (size_t i = 0; i < rows.size(); ++i)
    append_axis(rows[i], operands[i].shape[along], operands[i].strides[along]);
  return {std::move(rows), kMaxElements};
}

BlockLoop::Grid BlockLoop::grid_at(int64_t batch) const {
  const Layout& first = operands_[0];
  const size_t rank = first.rank();
  const BlockSize whole = {first.shape[rank - 2].at(batch), first.shape[rank - 1].at(batch)};
  const int64_t columns = std::min(whole.columns, most_columns_);
  // Rows that lie side by side in memory are taken as vectors.
  const int64_t row_multiple = first.strides[rank - 2] == Extent(1) ? kCacheLineFloats : 1;
  const int64_t rows = std::min(whole.rows, round_up(ceil_div(kBlockElements, columns), row_multiple));
  int64_t blocks = ceil_div(whole.rows, rows) * ceil_div(whole.columns, columns);
  for (size_t axis = 0; axis + 2 < rank; ++axis) blocks *= first.shape[axis].at(batch);
  return {{rows, columns}, blocks, ceil_div(kBlockElements, rows * columns)};
}

BlockLoop::Block BlockLoop::block(const Run& run, const Grid& grid, int64_t index) const {
  const size_t rank = operands_[0].rank();
  Block result;
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Layout& operand = operands_[i];
    result.places_[i] = {run.buffers[operand.buffer], operand.offset.at(run.batch),
                         operand.strides[rank - 2].at(run.batch), operand.strides[rank - 1].at(run.batch)};
  }
  // Moves to the block's place along an axis that is cut into pieces of `step`, and returns its size there.
  const auto enter = [&](size_t axis, int64_t step) {
    const int64_t size = operands_[0].shape[axis].at(run.batch);
    const int64_t pieces = ceil_div(size, step);
    const int64_t first = index % pieces * step;
    index /= pieces;
    for (size_t i = 0; i < operands_.size(); ++i)
      result.places_[i].offset += first * operands_[i].strides[axis].at(run.batch);
    return std::min(step, size - first);
  };
  result.size_.columns = enter(rank - 1, grid.block_size.columns);
  result.size_.rows = enter(rank - 2, grid.block_size.rows);
  for (size_t axis = rank - 2; axis-- > 0;) enter(axis, 1);
  return result;
}

}  // namespace kiln::cpu
