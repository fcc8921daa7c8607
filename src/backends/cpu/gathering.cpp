// Gathers and scatters, of any element type and in any layouts.
#include "graph/ops/gathering.h"

#include "backends/cpu/block_loop.h"
#include "backends/cpu/partition.h"

namespace kiln::cpu {
namespace {

using Block = BlockLoop::Block;

/// A step's lookup, on its operands.
class Addressing {
 public:
  /// `data` is what the indices point into, and `elements` the operand that has a position for each lookup.
  Addressing(const Step& step, const Layout& data, const Layout& elements)
      : lookup_(Lookup::of(step.op, step.input_types(step.max_batch)).value_or(Lookup())),
        data_(data),
        indices_(step.inputs[1]),
        shape_(elements.shape) {}

  /// The inputs as seen from the elements. The data stands still along the axes that the indices choose.
  Layout data() const { return over_elements(data_, lookup_.data_axes); }
  Layout indices() const { return over_elements(indices_, lookup_.index_axes); }
  const Lookup& lookup() const { return lookup_; }

  /// What the indices of one element add to its offset in the data, at one batch size.
  class Offsets {
   public:
    int64_t clamped(const int64_t* indices) const {
      int64_t offset = 0;
      for (size_t i = 0; i < depth_; ++i)
        offset += clamped_index(indices[i * index_stride_], sizes_[i]) * strides_[i];
      return offset;
    }

    bool is_in_range(const int64_t* indices) const {
      for (size_t i = 0; i < depth_; ++i) {
        if (indices[i * index_stride_] < -sizes_[i] || indices[i * index_stride_] >= sizes_[i]) return false;
      }
      return true;
    }

   private:
    friend Addressing;
    size_t depth_ = 0;
    int64_t index_stride_ = 0;
    std::array<int64_t, kMaxRank> sizes_ = {};
    std::array<int64_t, kMaxRank> strides_ = {};
  };

  Offsets offsets_at(int64_t batch) const {
    Offsets offsets;
    offsets.depth_ = lookup_.depth;
    if (lookup_.depth > 1) offsets.index_stride_ = indices_.strides.back().at(batch);
    for (size_t i = 0; i < lookup_.depth; ++i) {
      offsets.sizes_[i] = data_.shape[lookup_.first_axis + i].at(batch);
      offsets.strides_[i] = data_.strides[lookup_.first_axis + i].at(batch);
    }
    return offsets;
  }

 private:
  Layout over_elements(const Layout& operand, const Ints& axes) const {
    return {operand.type, shape_, Lookup::spread(operand.strides, axes), operand.offset, operand.buffer};
  }

  Lookup lookup_;
  const Layout& data_;
  const Layout& indices_;
  const Extents& shape_;
};

using Offsets = Addressing::Offsets;

std::optional<Offer> lookup_offer(const Step& step, bool scatters) {
  if (!Lookup::of(step.op, step.input_types(step.max_batch))) return std::nullopt;
  if (scatter_reduction(step.op).has_value() != scatters) return std::nullopt;
  const Need elements = {Need::Order::kAny, compute_type(step.inputs[0].type)};
  return Offer{
      streaming_microseconds(step), {elements, {Need::Order::kAny, DataType::kInt64}, elements}, elements};
}

template <class T>
void copy_row(int64_t count, const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  if (from_stride == 1 && to_stride == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

class GatherKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) { return lookup_offer(step, false); }

  explicit GatherKernel(const Step& step)
      : type_(step.outputs[0].type),
        addressing_(step, step.inputs[0], step.outputs[0]),
        loop_(BlockLoop::over_elements({step.outputs[0], addressing_.data(), addressing_.indices()})) {}

  void run(const Run& run) const override {
    const Offsets offsets = addressing_.offsets_at(run.batch);
    visit_type(type_, [&]<class T>(T) {
      loop_.for_each(run, [&](const Block& block) { gather<T>(block, offsets); });
    });
  }

 private:
  template <class T>
  static void gather(const Block& block, const Offsets& offsets) {
    const Matrix<T> output = block.operand<T>(0);
    const Matrix<T> data = block.operand<T>(1);
    const Matrix<int64_t> indices = block.operand<int64_t>(2);
    const auto [rows, columns] = block.size();
    for (int64_t row = 0; row < rows; ++row) {
      if (indices.stride == 0) {
        copy_row(columns, data.at(row) + offsets.clamped(indices.at(row)), data.stride, output.at(row),
                 output.stride);
        continue;
      }
      for (int64_t column = 0; column < columns; ++column)
        *output.at(row, column) = data.at(row, column)[offsets.clamped(indices.at(row, column))];
    }
  }

  DataType type_;
  Addressing addressing_;
  BlockLoop loop_;
};

/// Copies the data, then applies the updates in order. Threads share them along an axis that the data has
/// too, so no two meet in one element.
class ScatterKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) { return lookup_offer(step, true); }

  explicit ScatterKernel(const Step& step)
      : reduction_(scatter_reduction(step.op).value_or(ScatterReduction::kNone)),
        addressing_(step, step.outputs[0], step.inputs[2]),
        copy_(BlockLoop::over_elements({step.outputs[0], step.inputs[0]})),
        output_(with_unit_axis(addressing_.data())),
        indices_(with_unit_axis(addressing_.indices())),
        updates_(with_unit_axis(step.inputs[2])) {
    const Shape shape = at_batch(updates_.shape, step.max_batch);
    for (size_t axis = 1; axis < shape.size(); ++axis) {
      const bool is_free = addressing_.lookup().data_axes[axis - 1] != Lookup::kNoAxis;
      if (is_free && shape[axis] > shape[shared_axis_]) shared_axis_ = axis;
    }
  }

  void run(const Run& run) const override {
    visit_type(output_.type, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T>) scatter<T>(run);
    });
  }

 private:
  using Position = std::array<int64_t, kMaxRank + 1>;

  /// So that there is always a last axis, and one to share.
  static Layout with_unit_axis(Layout layout) {
    layout.shape.insert(layout.shape.begin(), 1);
    layout.strides.insert(layout.strides.begin(), 0);
    return layout;
  }

  template <class T>
  void scatter(const Run& run) const {
    constexpr int64_t kUpdatesWorthAThread = 4096;
    copy_.for_each(run, [](const Block& block) {
      const Matrix<T> to = block.operand<T>(0);
      const Matrix<T> from = block.operand<T>(1);
      for (int64_t row = 0; row < block.size().rows; ++row)
        copy_row(block.size().columns, from.at(row), from.stride, to.at(row), to.stride);
    });
    const int64_t length = updates_.shape[shared_axis_].at(run.batch);
    const int64_t worthwhile = ceil_div(product(updates_.shape).at(run.batch), kUpdatesWorthAThread);
    const Partition shares = {length, std::min<int64_t>({length, worthwhile, run.pool.size()})};
    run.for_each(shares.pieces, [&](int64_t share, float* /*scratch*/) { update<T>(run, shares[share]); });
  }

  template <class T>
  void update(const Run& run, Range share) const {
    const Offsets offsets = addressing_.offsets_at(run.batch);
    const size_t last = updates_.rank() - 1;
    Position shape = {};
    for (size_t axis = 0; axis <= last; ++axis) shape[axis] = updates_.shape[axis].at(run.batch);
    shape[shared_axis_] = share.count;
    Position position = {};
    const auto row_of = [&]<class Element>(const Layout& operand, Element) {
      int64_t offset = share.first * operand.strides[shared_axis_].at(run.batch);
      for (size_t axis = 0; axis < last; ++axis)
        offset += position[axis] * operand.strides[axis].at(run.batch);
      return Matrix<Element>{run.address<Element>(operand) + offset, 0, operand.strides[last].at(run.batch)};
    };
    do {
      const Matrix<T> output = row_of(output_, T());
      const Matrix<T> updates = row_of(updates_, T());
      const Matrix<int64_t> indices = row_of(indices_, int64_t());
      for (int64_t i = 0; i < shape[last]; ++i) {
        if (!offsets.is_in_range(indices.at(0, i))) continue;
        T& element = output.at(0, i)[offsets.clamped(indices.at(0, i))];
        element = updated(reduction_, element, *updates.at(0, i));
      }
    } while (next_index(std::span(position).first(last), std::span(shape).first(last)));
  }

  ScatterReduction reduction_;
  Addressing addressing_;
  BlockLoop copy_;
  Layout output_;
  Layout indices_;
  Layout updates_;
  size_t shared_axis_ = 0;
};

}  // namespace

void add_gathering_tactics(Tactics& table) {
  table.add({"gather", GatherKernel::offer, make_kernel<GatherKernel>});
  table.add({"scatter", ScatterKernel::offer, make_kernel<ScatterKernel>});
}

}  // namespace kiln::cpu
