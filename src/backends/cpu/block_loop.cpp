#include "backends/cpu/block_loop.h"

#include "graph/ops/movement.h"

namespace kiln::cpu {
namespace {

/// Enough for a thread that is ahead to help the others.
constexpr int64_t kTasksPerThread = 16;

void append_axis(Layout& layout, Extent size, Extent stride) {
  layout.shape.push_back(size);
  layout.strides.push_back(stride);
}

/// The size of equal pieces of about `most`. There is one, or an even number that threads can share.
int64_t piece_size(int64_t total, int64_t most, int64_t multiple) {
  if (total <= most) return total;
  return std::min(total, round_up(ceil_div(total, round_up(ceil_div(total, most), 2)), multiple));
}

}  // namespace

BlockLoop::BlockLoop(std::vector<Layout> operands, size_t row_axis, Cut cut)
    : operands_(std::move(operands)), row_axis_(row_axis), cut_(cut) {
  KILN_CHECK(operands_.size() <= kMostOperands && operands_[0].rank() <= kMaxRank + 1);
}

BlockLoop BlockLoop::over_elements(const Step& step) {
  std::vector<Layout> operands = {step.outputs[0]};
  operands.insert(operands.end(), step.inputs.begin(), step.inputs.end());
  return over_elements(std::move(operands));
}

BlockLoop BlockLoop::over_elements(std::vector<Layout> operands) {
  for (Layout& input : std::span(operands).subspan(1)) input = input.broadcast_to(operands[0].shape);
  operands = coalesce(std::move(operands));
  if (operands[0].rank() == 1) {
    for (Layout& operand : operands) {
      append_axis(operand, 1, 0);
      operand = operand.transposed({1, 0});
    }
  }

  // Columns run along the output's memory. Where an input's runs another way, rows follow that, so that a
  // block uses whole cache lines of both.
  const size_t columns = operands[0].rank() - 1;
  for (const Layout& input : std::span(operands).subspan(1)) {
    const size_t dense_axis = std::ranges::find(input.strides, Extent(1)) - input.strides.begin();
    if (dense_axis < columns && input.strides[columns] != Extent(0))
      return {std::move(operands), dense_axis, Cut::kSquares};
  }
  return {std::move(operands), columns - 1, Cut::kAlongMemory};
}

BlockLoop BlockLoop::over_rows(const std::vector<Layout>& operands) {
  const size_t along = operands[0].rank() - 1;
  std::vector<Layout> starts;
  starts.reserve(operands.size());
  for (const Layout& operand : operands) starts.push_back(operand.sliced(along, 0, 1));
  std::vector<Layout> rows = coalesce(std::move(starts));
  // The innermost axis, unless it has too few rows to fill vectors.
  const Shape sizes = at_batch(rows[0].shape, 1);
  const size_t row_axis =
      sizes.back() >= kCacheLineFloats ? sizes.size() - 1 : std::ranges::max_element(sizes) - sizes.begin();
  for (size_t i = 0; i < rows.size(); ++i)
    append_axis(rows[i], operands[i].shape[along], operands[i].strides[along]);
  return {std::move(rows), row_axis, Cut::kWholeRows};
}

bool BlockLoop::has_dense_rows(int64_t length) const {
  return operands_[0].shape.back().at(1) >= length &&
         std::ranges::all_of(operands_, [](const Layout& operand) {
           return operand.strides.back() == Extent(1) || operand.strides.back() == Extent(0);
         });
}

BlockSize BlockLoop::block_size(BlockSize whole) const {
  const auto beside = [](int64_t side) { return ceil_div(kBlockElements, side); };
  if (cut_ == Cut::kSquares) {
    // Cutting a short side would leave slivers.
    constexpr int64_t kSide = 64;
    const auto side = [&](int64_t size, int64_t other) {
      return size <= 2 * kSide
                 ? size
                 : piece_size(size, other <= 2 * kSide ? beside(other) : kSide, kCacheLineFloats);
    };
    return {side(whole.rows, whole.columns), side(whole.columns, whole.rows)};
  }
  if (cut_ == Cut::kAlongMemory) {
    const int64_t columns = piece_size(whole.columns, kBlockElements, kCacheLineFloats);
    return {piece_size(whole.rows, beside(columns), 1), columns};
  }
  // Rows that are short or not dense are taken a vector of them at a time.
  const bool is_along = beside(whole.columns) < kCacheLineFloats && has_dense_rows();
  return {piece_size(whole.rows, beside(whole.columns), is_along ? 1 : kCacheLineFloats), whole.columns};
}

BlockLoop::Grid::Grid(const BlockLoop& loop, const Run& run) {
  const std::vector<Layout>& operands = loop.operands_;
  const Extents& shape = operands[0].shape;
  const size_t row_axis = loop.row_axis_;
  const size_t column_axis = shape.size() - 1;
  first.size_ = loop.block_size({shape[row_axis].at(run.batch), shape[column_axis].at(run.batch)});
  for (size_t i = 0; i < operands.size(); ++i) {
    const Layout& operand = operands[i];
    first.places_[i] = {run.buffers[operand.buffer], operand.offset.at(run.batch),
                        operand.strides[row_axis].at(run.batch), operand.strides[column_axis].at(run.batch)};
  }
  int64_t blocks = 1;
  int64_t elements = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const auto side = axis == column_axis ? &BlockSize::columns
                      : axis == row_axis  ? &BlockSize::rows
                                          : nullptr;
    const int64_t size = shape[axis].at(run.batch);
    const int64_t piece = side != nullptr ? first.size_.*side : 1;
    elements *= size;
    if (size == piece) continue;
    const int64_t pieces = ceil_div(size, piece);
    Level& level = levels[depth++] = {pieces, {}, side, size - (pieces - 1) * piece};
    for (size_t i = 0; i < operands.size(); ++i)
      level.jumps[i] = piece * operands[i].strides[axis].at(run.batch);
    blocks *= pieces;
  }
  const int64_t worthwhile = elements < 2 * kBlockElements ? 1 : round_up(elements / kBlockElements, 2);
  tasks = {blocks, std::min({blocks, worthwhile, kTasksPerThread * run.pool.size()})};
}

BlockLoop::Cursor::Cursor(const Grid& grid, int64_t index, float* scratch) : grid(grid), block(grid.first) {
  block.scratch_ = scratch;
  for (size_t level = 0; index > 0; ++level) {
    move(level, index % grid.levels[level].pieces);
    index /= grid.levels[level].pieces;
  }
}

}  // namespace kiln::cpu
