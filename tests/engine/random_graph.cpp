#include "engine/random_graph.h"

#include <random>

#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"

namespace kiln::test {
namespace {

/// Every tensor has four axes, so that any operator may follow any other.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  GraphWriter generate(int64_t batch) && {
    const Shape shape = {batch, channel_count(), 1 + below(4), 1 + below(4)};
    const DataType type = port_type();
    tensors_.push_back({writer_.input(shape, type), shape});
    for (const size_t count = 3 + below(12); tensors_.size() < count;) {
      try {
        add_any(recent());
      } catch (const Error& error) {
        if (error.fault() != Fault::kInput) throw;  // Otherwise the shapes did not suit the operator.
      }
    }
    writer_.output(tensors_.back().id, port_type());
    for (size_t i = 0; i + 1 < tensors_.size(); ++i) {
      if (below(6) == 0) writer_.output(tensors_[i].id, port_type());
    }
    writer_.graph().remove_unused();
    return std::move(writer_);
  }

 private:
  struct Known {
    ValueId id;
    Shape shape;
  };

  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % limit); }
  DataType port_type() { return below(3) == 0 ? DataType::kFloat16 : DataType::kFloat32; }
  int64_t channel_count() { return below(2) == 0 ? 8 * (1 + below(2)) : 1 + below(12); }
  /// Seldom the batch.
  int64_t any_axis() { return below(12) == 0 ? 0 : std::max<int64_t>(1, below(4)); }
  Known recent() { return tensors_[tensors_.size() - 1 - below(std::min<size_t>(3, tensors_.size()))]; }

  Known constant(const Shape& shape) {
    return {writer_.constant(whole_numbers(DataType::kFloat32, shape, random_())), shape};
  }

  /// A tensor that differs from `x` at most along `axis`.
  Known partner(const Known& x, int64_t axis) {
    std::vector<Known> fitting;
    for (const Known& other : tensors_) {
      Shape shape = other.shape;
      shape[axis] = x.shape[axis];
      if (shape == x.shape) fitting.push_back(other);
    }
    return fitting[below(fitting.size())];
  }

  void add(const Op& op, const std::vector<Known>& inputs) {
    TensorTypes types;
    ValueIds ids;
    for (const Known& input : inputs) {
      types.push_back({.shape = input.shape});
      ids.push_back(input.id);
    }
    const Shape shape = op.infer(types)[0].shape;
    const int64_t count = element_count(shape);
    if (count > 0 && count < 4000) tensors_.push_back({writer_.add(op, ids), shape});
  }

  void add_conv(const Known& x) {
    const bool depthwise = below(4) == 0;
    const int64_t filters = depthwise || below(2) == 0 ? x.shape[1] : channel_count();
    const int64_t pad = below(2);
    const Shape shape = {filters, depthwise ? 1 : x.shape[1], 2 * pad + 1, 2 * pad + 1};
    // Two taps a filter keep the sums small.
    Tensor weights(DataType::kFloat32, shape);
    const int64_t taps = weights.size() / filters;
    for (int64_t i = 0; i < 2 * filters; ++i) {
      weights.values<float>()[i / 2 * taps + below(taps)] = i % 2 == 0 ? -1 : 1;
    }
    add(Conv{{.pads = Ints(4, pad)}, depthwise ? filters : 1},
        {x, {writer_.constant(weights), shape}, constant({filters})});
  }

  void add_concat(const Known& x, int64_t axis) {
    std::vector<Known> parts = {partner(x, axis), x};
    while (below(2) == 0) parts.push_back(below(8) == 0 ? constant(x.shape) : partner(x, axis));
    add(Concat{axis}, parts);
  }

  void add_slice(const Known& x, int64_t axis) {
    const int64_t size = x.shape[axis];
    const Slice slices[] = {{{0}, {size / 2}, {axis}},
                            {{size / 2}, {INT64_MAX}, {axis}},
                            {{below(size)}, {size}, {axis}, {2}},
                            {{-1}, {INT64_MIN}, {axis}, {-1}}};
    add(slices[below(std::size(slices))], {x});
  }

  void add_reshape(const Known& x) {
    const Ints shapes[] = {{0, 0, -1, 1}, {x.shape[0], -1, 1, 1}, {0, 2, -1, 0},
                           {0, -1, 2, 1}, {-1, 2, 0, 0},          {1, -1, 0, 0}};
    add(Reshape{shapes[below(std::size(shapes))]}, {x});
  }

  void add_any(const Known& x) {
    const int64_t axis = any_axis();
    Ints order = identity_permutation(4);
    std::swap(order[axis], order[1 + below(3)]);
    switch (below(20)) {
      case 0: return add(Unary{{UnaryFunction::kRelu}}, {x});
      case 1: return add(Pool{PoolKind::kMax, {2, 2}, {.pads = {0, 0, 1, 1}}}, {x});
      case 2: return add(Resize{.scales = {2}, .axes = {axis}}, {x});
      case 3: return add(Reduce{Reduction::kMax, {axis, 3}}, {x});
      case 4: return add(Pad{.pads = {1, 0}, .mode = PadMode::kEdge, .axes = {axis}}, {x});
      case 5: return add(Expand{{x.shape[2] == 1 ? 3 : 1, x.shape[3] == 1 ? 2 : 1}}, {x});
      case 6: return add(Binary{BinaryFunction::kMax}, {x, constant({x.shape[1], 1, x.shape[3]})});
      case 7: return add(Transpose{order}, {x});
      case 8:
      case 9: return add(Binary{}, {x, partner(x, axis)});
      case 10: return add_reshape(x);
      case 11:
      case 12: return add_slice(x, axis);
      case 13:
      case 14:
      case 15: return add_concat(x, axis);
      default: return add_conv(x);
    }
  }

  std::mt19937_64 random_;
  GraphWriter writer_;
  std::vector<Known> tensors_;
};

}  // namespace

GraphWriter random_graph(uint64_t seed, int64_t batch) { return Generator(seed).generate(batch); }

Tensor whole_numbers(DataType type, const Shape& shape, uint64_t seed) {
  Tensor tensor = random_tensor(DataType::kFloat32, shape, seed);
  for (float& value : tensor.values<float>()) value = std::round(3 * value);
  return tensor.converted(type);
}

}  // namespace kiln::test
