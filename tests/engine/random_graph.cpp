#include "engine/random_graph.h"

#include <cstdlib>
#include <random>

#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/einsum.h"
#include "graph/ops/gathering.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/ordering.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"

namespace kiln::test {
namespace {

constexpr int64_t kLargestDrawn = 3;
/// FP16 holds every whole number up to this.
constexpr int64_t kLargestExact = 2048;
constexpr int64_t kMostElements = 6000;

/// Grows a graph by blocks of a few operators. Each block ends in a floating-point tensor with four axes, so
/// that any may follow any other.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  GraphWriter generate(int64_t batch, Ending ending) && {
    const size_t longest_side = one_in(4) ? 9 : 4;
    const Shape shape = {batch, channel_count(), 1 + below(longest_side), 1 + below(longest_side)};
    tensors_.push_back({writer_.input(shape, port_type()), {.shape = shape}, kLargestDrawn});
    for (const size_t count = 3 + below(12); tensors_.size() < count;) add_block(&Generator::exact_block);
    if (ending == Ending::kRounded) add_block(&Generator::rounding_block);
    writer_.output(tensors_.back().id, port_type());
    for (size_t i = 0; i + 1 < tensors_.size(); ++i) {
      if (one_in(6)) writer_.output(tensors_[i].id, port_type());
    }
    writer_.graph().remove_unused();
    return std::move(writer_);
  }

 private:
  struct Known {
    ValueId id;
    TensorType type;
    /// No element is further from zero.
    int64_t bound;

    const Shape& shape() const { return type.shape; }
    int64_t size(size_t axis) const { return type.shape[axis]; }
  };

  // Two draws in the arguments of one call would come in an order that depends on the compiler. In braces,
  // they go from left to right.
  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool one_in(size_t odds) { return below(odds) == 0; }
  template <class T>
  T any_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  DataType port_type() { return one_in(3) ? DataType::kFloat16 : DataType::kFloat32; }
  int64_t channel_count() { return one_in(2) ? any_of({8, 8, 16, 16, 32, 72}) : 1 + below(12); }
  /// Seldom the batch.
  int64_t any_axis() { return one_in(12) ? 0 : std::max<int64_t>(1, below(4)); }
  Known recent() { return tensors_[tensors_.size() - 1 - below(std::min<size_t>(3, tensors_.size()))]; }

  /// A tensor that differs from `x` at most along `axis`.
  Known partner(const Known& x, int64_t axis) {
    std::vector<Known> fitting;
    for (const Known& other : tensors_) {
      Shape shape = other.shape();
      shape[axis] = x.size(axis);
      if (shape == x.shape()) fitting.push_back(other);
    }
    return fitting.empty() ? x : fitting[below(fitting.size())];
  }

  Known constant(const Tensor& tensor) {
    return {writer_.constant(tensor), {tensor.type(), tensor.shape()}, kLargestDrawn};
  }
  Known numbers(const Shape& shape) { return constant(whole_numbers(DataType::kFloat32, shape, random_())); }
  Known per_channel(const Known& x) { return numbers({x.size(1), 1, 1}); }

  Known indices(const Shape& shape, int64_t size) {
    Tensor tensor(DataType::kInt64, shape);
    for (int64_t& index : tensor.values<int64_t>()) index = below(2 * size) - size;
    return constant(tensor);
  }

  /// Weights with a 1 and a -1 in each row, which keeps the sums small.
  Tensor sparse(const Shape& shape) {
    Tensor weights(DataType::kFloat32, shape);
    const int64_t taps = weights.size() / shape[0];
    for (int64_t i = 0; i < 2 * shape[0]; ++i) {
      weights.values<float>()[i / 2 * taps + below(taps)] = i % 2 == 0 ? -1 : 1;
    }
    return weights;
  }

  /// Adds a node whose results are at most `gain` times its largest input, and returns one of them. Fails if
  /// the shapes do not suit the operator, or the result is too large.
  Known add(const Op& op, const std::vector<Known>& inputs, int64_t gain = 1) {
    TensorTypes types;
    ValueIds ids;
    for (const Known& input : inputs) {
      types.push_back(input.type);
      ids.push_back(input.id);
    }
    const TensorTypes results = op.infer(types);
    const int64_t bound = gain * std::ranges::max(inputs, {}, &Known::bound).bound;
    const size_t chosen = op.as<Split>() != nullptr ? below(results.size()) : 0;
    const int64_t count = element_count(results[chosen].shape);
    if (count == 0 || count > kMostElements || bound > kLargestExact) fail("it does not fit");
    writer_.add(op, ids);
    ValueIds& outputs = writer_.graph().nodes.back().outputs;
    while (outputs.size() < results.size()) outputs.push_back(writer_.graph().add_value({}));
    return {outputs[chosen], results[chosen], bound};
  }

  Known binary(BinaryFunction function, const Known& a, const Known& b) {
    using enum BinaryFunction;
    const bool is_product = function == kMul || function == kPRelu;
    const bool is_sum = function == kAdd || function == kSub;
    return add(Binary{function}, {a, b}, is_product ? std::min(a.bound, b.bound) : is_sum ? 2 : 1);
  }

  void add_block(Known (Generator::*block)(const Known&)) {
    for (const size_t count = tensors_.size(); tensors_.size() == count;) {
      try {
        tensors_.push_back((this->*block)(recent()));
      } catch (const Error& error) {
        if (error.fault() != Fault::kInput) throw;
      }
    }
  }

  Known activation(const Known& x) {
    using enum UnaryFunction;
    const auto chosen =
        any_of<Activation>({{kRelu}, {kRelu}, {kClip, -2, 3}, {kAbs}, {kNeg}, {kLeakyRelu, -1}});
    return add(Unary{chosen}, {x});
  }

  /// What may become a layer's weights or its epilogue.
  Known with_epilogue(Known y, const Known& x) {
    using enum BinaryFunction;
    if (one_in(5)) y = batch_norm(y, 0);
    if (one_in(5)) {
      const Known operand = per_channel(y);
      const BinaryFunction function = any_of({kAdd, kSub, kMul});
      y = one_in(2) ? binary(function, y, operand) : binary(function, operand, y);
    }
    if (one_in(2)) y = activation(y);
    if (y.shape() != x.shape() || one_in(2)) return y;
    y = binary(kAdd, partner(x, 0), y);
    return one_in(2) ? activation(y) : y;
  }

  Known batch_norm(const Known& x, float epsilon) {
    const Shape shape = {x.size(1)};
    const Known ones = constant(floats(shape, std::vector<float>(shape[0], 1)));
    return add(BatchNorm{epsilon}, {x, numbers(shape), numbers(shape), numbers(shape), ones}, 7);
  }

  Known conv(Known x) {
    const int64_t channels = x.size(1);
    const int64_t groups = one_in(4) ? channels : one_in(6) && channels % 2 == 0 ? 2 : 1;
    const int64_t filters = groups > 1 || one_in(2) ? channels : channel_count();
    const int64_t pad = below(2);
    const int64_t dilation = one_in(6) ? 2 : 1;
    Window window = {Ints(2, one_in(5) ? 2 : 1), Ints(2, dilation), Ints(4, pad * dilation)};
    if (one_in(6)) x = add(Pad{.pads = std::exchange(window.pads, {}), .axes = {2, 3}}, {x});
    std::vector inputs = {x, constant(sparse({filters, channels / groups, 2 * pad + 1, 2 * pad + 1}))};
    if (!one_in(4)) inputs.push_back(numbers({filters}));
    return add(Conv{window, groups}, inputs, 3);
  }

  Known transposed_conv(const Known& x) {
    const int64_t side = 2 + below(2);
    const int64_t filters = channel_count();
    const Tensor rows = sparse({filters, x.size(1), side, side});
    const Known weights = constant(Op(Transpose{{1, 0, 2, 3}}).evaluate({&rows, 1})[0]);
    return add(ConvTranspose{{.strides = {2, 2}, .pads = Ints(4, below(2))}},
               {x, weights, numbers({filters})}, 3);
  }

  /// A fully connected layer over the channels, as transformers have it, or over all of a sample.
  Known dense(const Known& x) {
    const int64_t columns = one_in(2) ? x.size(1) : channel_count();
    if (one_in(3)) {
      const Known rows = add(Flatten{}, {x});
      const Known y = add(Linear{}, {rows, constant(sparse({columns, rows.size(1)})), numbers({columns})}, 3);
      return add(Unsqueeze{{2, 3}}, {one_in(2) ? activation(y) : y});
    }
    const Known tokens = add(Transpose{{0, 2, 3, 1}}, {x});
    const Tensor rows = sparse({columns, x.size(1)});
    Known y = add(MatMul{}, {tokens, constant(Op(Transpose{}).evaluate({&rows, 1})[0])}, 2);
    if (one_in(2)) y = binary(BinaryFunction::kAdd, y, numbers({columns}));
    if (one_in(2)) y = activation(y);
    if (columns == x.size(1) && one_in(2)) y = binary(BinaryFunction::kAdd, y, tokens);
    return add(Transpose{{0, 3, 1, 2}}, {y});
  }

  Known product(const Known& x) {
    const Known other = partner(x, 2);
    const int64_t gain = x.size(3) * std::min(x.bound, other.bound);
    if (one_in(3)) return add(Einsum::of("bhik,bhjk->bhji"), {x, other}, gain);
    return add(MatMul{}, {x, add(Transpose{{0, 1, 3, 2}}, {other})}, gain);
  }

  Known elementwise(const Known& x, int64_t axis) {
    using enum BinaryFunction;
    const Known other = one_in(4) ? numbers({x.size(1), 1, x.size(3)}) : partner(x, axis);
    if (one_in(6)) return binary(kPRelu, x, per_channel(x));
    const Known y = binary(any_of({kAdd, kAdd, kSub, kMul, kMin, kMax}), x, other);
    return one_in(3) ? activation(y) : y;
  }

  /// Through a tensor of truth values or integers.
  Known through_other_type(const Known& x, int64_t axis) {
    const Known other = partner(x, axis);
    // Half a unit of margin, since a fast convolution may miss a whole number by a rounding error.
    const Known margin = binary(BinaryFunction::kAdd, x, constant(floats({}, {0.5F})));
    const Known is_less = binary(BinaryFunction::kLess, margin, other);
    if (one_in(2)) return add(Where{}, {is_less, x, other});
    const Known integers = add(Cast{any_of({DataType::kInt32, DataType::kInt64})}, {is_less});
    return add(Cast{}, {binary(BinaryFunction::kAdd, integers, integers)});
  }

  Known concat(const Known& x, int64_t axis) {
    std::vector<Known> parts = {partner(x, axis), x};
    while (one_in(2)) parts.push_back(one_in(8) ? numbers(x.shape()) : partner(x, axis));
    return add(Concat{axis}, parts);
  }

  Known slice(const Known& x, int64_t axis) {
    const int64_t size = x.size(axis);
    if (one_in(5)) return add(Split{axis, {size / 2, size - size / 2}}, {x});
    return add(any_of<Slice>({{{0}, {size / 2}, {axis}},
                              {{size / 2}, {INT64_MAX}, {axis}},
                              {{below(size)}, {size}, {axis}, {2}},
                              {{-1}, {INT64_MIN}, {axis}, {-1}}}),
               {x});
  }

  /// Two halves that are joined again, with something made of one of them.
  Known split_and_joined(const Known& x) {
    const Known front = add(Slice{{0}, {x.size(1) / 2}, {1}}, {x});
    const Known back = add(Slice{{x.size(1) / 2}, {INT64_MAX}, {1}}, {x});
    return add(Concat{}, {front, back, with_epilogue(conv(back), back)});
  }

  Known reshape(const Known& x) {
    if (one_in(5)) return add(Reorg{}, {x});
    if (one_in(4)) {
      const Known groups = add(Reshape{{0, 2, -1, x.size(2), x.size(3)}}, {x});
      return add(Reshape{{0, -1, x.size(2), x.size(3)}}, {add(Transpose{{0, 2, 1, 3, 4}}, {groups})});
    }
    return add(Reshape{any_of<Ints>({{0, 0, -1, 1},
                                     {x.size(0), -1, 1, 1},
                                     {0, 2, -1, 0},
                                     {0, -1, 2, 1},
                                     {-1, 2, 0, 0},
                                     {1, -1, 0, 0}})},
               {x});
  }

  Known lookup(const Known& x, int64_t axis) {
    const int64_t size = x.size(axis);
    if (one_in(2)) return add(Gather{axis}, {x, indices({1 + below(4)}, size)});
    const Known places = indices(x.shape(), size);
    if (one_in(2)) return add(GatherElements{axis}, {x, places});
    return add(ScatterElements{axis, ScatterReduction::kMax}, {x, places, activation(x)});
  }

  Known along_axis(const Known& x, int64_t axis) {
    const int64_t size = x.size(axis);
    switch (below(4)) {
      case 0: return add(TopK{axis, 1 + below(size), one_in(2)}, {x});
      case 1: return add(CumSum{axis, one_in(2), one_in(2)}, {x}, size);
      case 2: return add(Unsqueeze{{axis}}, {add(Reduce{Reduction::kSum, {axis}, false}, {x}, size)});
      default: return add(Reduce{any_of({Reduction::kMax, Reduction::kMin}), {axis, 3}}, {x});
    }
  }

  Known pool(const Known& x, PoolKind kind) {
    return add(any_of<Pool>({{kind, {2, 2}, {.pads = {0, 0, 1, 1}}},
                             {kind, {2, 2}, {.strides = {2, 2}}, true},
                             {kind, {3, 3}, {.strides = {2, 1}, .pads = {1, 1, 1, 1}}}}),
               {x});
  }

  Known pad(const Known& x, int64_t axis) {
    using enum PadMode;
    return add(Pad{{1, below(2)}, any_of({kEdge, kConstant, kReflect, kWrap}), -1, {axis}}, {x});
  }

  /// As models from TensorFlow have it: the transposes on either side may cancel.
  Known in_channels_last(const Known& x, int64_t axis) {
    const Known y = add(Transpose{{0, 2, 3, 1}}, {x});
    const Known z = one_in(2)   ? elementwise(y, axis)
                    : one_in(2) ? pad(y, axis)
                    : one_in(2) ? slice(y, axis)
                                : along_axis(y, axis);
    return add(Transpose{{0, 3, 1, 2}}, {one_in(3) ? concat(z, axis) : z});
  }

  Known exact_block(const Known& x) {
    const int64_t axis = any_axis();
    Ints order = identity_permutation(4);
    std::swap(order[axis], order[1 + below(3)]);
    switch (below(28)) {
      case 0: return activation(x);
      case 1: return pool(x, PoolKind::kMax);
      case 2: return add(Resize{.scales = {any_of({2.0, 2.0, 0.5})}, .axes = {axis}}, {x});
      case 3: return along_axis(x, axis);
      case 4: return pad(x, axis);
      case 5: return add(Expand{{x.size(2) == 1 ? 3 : 1, x.size(3) == 1 ? 2 : 1}}, {x});
      case 6: return through_other_type(x, axis);
      case 7: return add(Transpose{order}, {x});
      case 8: return reshape(x);
      case 9: return lookup(x, axis);
      case 10: return product(x);
      case 11: return with_epilogue(dense(x), x);
      case 12: return with_epilogue(transposed_conv(x), x);
      case 13: return in_channels_last(x, axis);
      case 14: return split_and_joined(x);
      case 15:
      case 16: return elementwise(x, axis);
      case 17:
      case 18: return slice(x, axis);
      case 19:
      case 20:
      case 21: return concat(x, axis);
      default: return with_epilogue(conv(x), x);
    }
  }

  /// A layer norm over the last axis, in the pieces that exporters write.
  Known norm_in_pieces(const Known& x) {
    using enum BinaryFunction;
    const Reduce mean = {Reduction::kMean, {3}};
    const Known centred = add(Binary{kSub}, {x, add(mean, {x})});
    const Known variance = add(mean, {add(Binary{kPow}, {centred, constant(floats({}, {2}))})});
    const Known deviation =
        add(Unary{{UnaryFunction::kSqrt}}, {add(Binary{}, {variance, constant(floats({}, {1}))})});
    const Known scaled = add(Binary{kMul}, {add(Binary{kDiv}, {centred, deviation}), numbers({x.size(3)})});
    return add(Binary{}, {scaled, numbers({x.size(3)})});
  }

  Known rounding_block(const Known& source) {
    using enum UnaryFunction;
    const Known x = one_in(2) ? conv(source) : source;
    // The ratio of two exponentials is only as exact as the difference of their arguments.
    if (x.bound > 100) return add(Unary{{kLeakyRelu, 0.1F}}, {x});
    const int64_t axis = any_axis();
    switch (below(10)) {
      case 0: return add(Softmax{axis}, {x});
      case 1: return add(Standardize{1 + below(3), 1}, {x});
      case 2: return norm_in_pieces(x);
      case 3: return pool(x, PoolKind::kAverage);
      case 4: return add(Reduce{Reduction::kMean, {2, 3}}, {x});
      case 5: return add(Resize{.scales = {1, 1, 2, 1.5}, .mode = ResizeMode::kLinear}, {x});
      case 6: return batch_norm(x, 0.5F);
      case 7: return add(Binary{BinaryFunction::kMul}, {x, add(Unary{{kSigmoid}}, {x})});
      default: return add(Unary{{any_of({kSigmoid, kTanh, kMish, kGelu, kHardSwish, kSoftplus})}}, {x});
    }
  }

  std::mt19937_64 random_;
  GraphWriter writer_;
  std::vector<Known> tensors_;
};

}  // namespace

GraphWriter random_graph(uint64_t seed, int64_t batch, Ending ending) {
  return Generator(seed).generate(batch, ending);
}

int64_t random_graph_count(int64_t usual) {
  const char* chosen = std::getenv("KILN_RANDOM_GRAPHS");
  return chosen != nullptr ? std::stoll(chosen) : usual;
}

Tensor whole_numbers(DataType type, const Shape& shape, uint64_t seed) {
  Tensor tensor = random_tensor(DataType::kFloat32, shape, seed);
  for (float& value : tensor.values<float>()) value = std::round(kLargestDrawn * value);
  return tensor.converted(type);
}

void expect_exact_results(const Backend& backend, const Plan& plan, const Graph& graph) {
  const std::unique_ptr<Program> program = backend.load(plan, backend.compile(plan, {}));
  const std::unique_ptr<Executor> executor = program->create_executor(1);
  for (const int64_t batch : {plan.max_batch, int64_t{1}}) {
    const Tensor input = whole_numbers(graph.inputs[0].type, at_batch(plan.inputs[0].shape, batch), batch);
    std::vector<Tensor> outputs;
    std::vector<void*> pointers(plan.outputs.size());
    for (size_t i = 0; i < pointers.size(); ++i) {
      pointers[i] = outputs.emplace_back(plan.outputs[i].type, at_batch(plan.outputs[i].shape, batch)).data();
    }
    executor->poison();
    executor->run(batch, std::vector{input.data()}, pointers);
    const std::vector<Tensor> expected = evaluate(graph, {&input, 1});
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(is_close(outputs[i], expected[i], 0)) << i;
  }
}

}  // namespace kiln::test
