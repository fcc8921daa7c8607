// Each network is written by a function of its input's shape, as an exporter would freeze it. What is fitted
// from one shape to another must compute what that function writes for the other.
#include "backends/harness.h"
#include "builder/builder.h"
#include "builder/describe.h"
#include "builder/sizes/fit.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/ordering.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "support/support.h"

namespace kiln::test {
namespace {

constexpr int64_t kChannels = 4;

/// `x` is a map of features, [n, c, h, w].
struct Exporter : GraphWriter {
  explicit Exporter(const Shape& shape) : n(shape[0]), h(shape[2]), w(shape[3]), image(input(shape)) {
    graph().inputs[0].shape = shape;
    x = conv(Conv{}, image, {c, shape[1], 1, 1});
  }

  ValueId table(const std::string& name, const Shape& shape) {
    return graph().add_constant(random_tensor(DataType::kFloat32, shape, 7), name);
  }
  ValueId integers(const Ints& items) { return constant(make_tensor({std::ssize(items)}, items)); }
  ValueId halved(ValueId value) { return conv(Conv{{.strides = {2, 2}}}, value, {c, c, 1, 1}); }
  ValueId mean(ValueId value) { return add(Reduce{Reduction::kMean, {2, 3}}, {value}); }
  ValueId divided(ValueId value, int64_t divisor) {
    return add(Binary{BinaryFunction::kDiv}, {value, constant(floats({}, {static_cast<float>(divisor)}))});
  }
  /// Sets an attribute to the first `count` sizes of `x`, which the graph reads, and then `rest`.
  ValueId partly_frozen(const Op& op, ValueId value, const std::string& attribute, int64_t count,
                        const Ints& rest) {
    const ValueId items = add(Concat{0}, {add(ShapeOf{0, count}, {x}), integers(rest)});
    return graph().add_node("partly_frozen", op, {value}, {{attribute, items}});
  }

  int64_t n;
  int64_t c = kChannels;
  int64_t h;
  int64_t w;
  ValueId image;
  ValueId x = 0;
};

using Network = ValueId (*)(Exporter&);

Graph exported(Network network, const Shape& shape) {
  Exporter exporter(shape);
  exporter.output(network(exporter));
  return exporter.graph();
}

::testing::AssertionResult computes_like(const Graph& graph, Network network, const Shape& shape) {
  const std::vector<Tensor> inputs = {random_tensor(DataType::kFloat32, shape, 1)};
  return is_close(evaluate(graph, inputs)[0], evaluate(exported(network, shape), inputs)[0], 1e-6);
}

class Sizes : public ::testing::Test {
 protected:
  /// From a square whose side is also the number of channels, unless `own` is given.
  static void expect_resizes(Network network, const Shape& own = {1, 3, kChannels, kChannels},
                             const std::vector<Shape>& others = {{1, 3, 8, 2}, {1, 3, 6, 10}, {1, 3, 4, 8}}) {
    for (const Shape& shape : others) {
      Graph graph = exported(network, own);
      SCOPED_TRACE(to_string(shape) + "\n" + to_string(graph));
      fit_to_shapes(graph, {shape});
      verify(graph);
      EXPECT_EQ(graph.inputs[0].shape, shape);
      EXPECT_TRUE(computes_like(graph, network, shape));
    }
  }

  /// With swapped sides, unless the shapes are given.
  static ::testing::AssertionResult is_pinned(Network network, std::string_view message,
                                              const Shape& own = {1, 3, 4, 6},
                                              const Shape& requested = {1, 3, 6, 4}) {
    Graph graph = exported(network, own);
    return fails_with([&] { fit_to_shapes(graph, {requested}); }, message);
  }

  CapturedLog log;
};

ValueId shuffle_channels(Exporter& e) {
  const ValueId pairs = e.add(Reshape{{e.n * e.c / 2, 2, e.h * e.w}}, {e.x});
  const ValueId halves = e.add(Reshape{{2, -1, e.c / 2, e.h, e.w}}, {e.add(Transpose{{1, 0, 2}}, {pairs})});
  return e.add(Gather{}, {halves, e.constant(make_tensor<int64_t>({}, {1}))});
}

ValueId shuffle_pixels(Exporter& e) {
  const ValueId phases = e.add(Reshape{{e.n, 1, 2, 2, e.h, e.w}}, {e.x});
  return e.add(Reshape{{e.n, 1, 2 * e.h, 2 * e.w}}, {e.add(Transpose{{0, 1, 4, 2, 5, 3}}, {phases})});
}

ValueId space_to_depth(Exporter& e) {
  const ValueId blocks = e.add(Reshape{{e.n, e.c, e.h / 2, 2, e.w / 2, 2}}, {e.x});
  return e.add(Reshape{{e.n, 4 * e.c, e.h / 2, e.w / 2}}, {e.add(Transpose{{0, 1, 3, 5, 2, 4}}, {blocks})});
}

ValueId attend(Exporter& e) {
  const ValueId tokens = e.add(Reshape{{e.n, 2, e.c / 2, e.h * e.w}}, {e.x});
  const ValueId scores = e.add(MatMul{}, {e.add(Transpose{{0, 1, 3, 2}}, {tokens}), tokens});
  return e.add(Reshape{{e.n, e.c, e.h, e.w}}, {e.add(MatMul{}, {tokens, e.add(Softmax{}, {scores})})});
}

ValueId upsample_to_skip(Exporter& e) {
  return e.add(Binary{}, {e.x, e.add(Resize{.sizes = {e.n, e.c, e.h, e.w}}, {e.halved(e.x)})});
}

ValueId classify(Exporter& e) {
  return e.add(Linear{}, {e.add(Reshape{{e.n, -1}}, {e.x}), e.table("weights", {5, e.c * e.h * e.w})});
}

TEST_F(Sizes, OfAReshapeFollowTheOrderOfItsFactors) {
  for (const Network network : {shuffle_channels, shuffle_pixels, attend}) expect_resizes(network);
  EXPECT_TRUE(log.contains("exported for 1x3x4x4; re-derived the sizes in Reshape 'Reshape1' and 1 more"));
}

TEST_F(Sizes, AreRederivedAlthoughAMinusOneWouldMakeThemFit) {
  expect_resizes([](Exporter& e) { return e.add(Reshape{{1, -1, e.h, e.w}}, {e.x}); });
  expect_resizes([](Exporter& e) { return e.add(Reshape{{-1, e.h * e.w}}, {e.x}); });
}

TEST_F(Sizes, ThatAreTheModelsOwnChangeNothing) {
  Graph graph = exported(classify, {1, 3, 4, 6});
  const std::vector<Shape> shapes = {graph.inputs[0].shape};
  const std::string before = to_string(graph);
  fit_to_shapes(graph, shapes);
  EXPECT_EQ(to_string(graph), before);
  EXPECT_EQ(log.text(), "");
}

TEST_F(Sizes, OfACutAxisNeedWeightsThatTellTheFixedPiece) {
  expect_resizes([](Exporter& e) { return e.conv(Conv{}, space_to_depth(e), {3, 4 * e.c, 1, 1}); });
  EXPECT_TRUE(is_pinned(space_to_depth, "Reshape 'Reshape1': its target [1, 4, 2, 2, 3, 2] is frozen"));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Reshape{{1, e.c, e.w, e.h}}, {e.x});
      },
      "Reshape 'Reshape1': its target [1, 4, 6, 4] is frozen"));
}

TEST_F(Sizes, OfOneGrowOnlyWhereTheModelLeavesRoom) {
  const Shape pixel = {1, 3, 1, 1};
  expect_resizes([](Exporter& e) { return e.add(Reshape{{1, e.c, -1}}, {e.x}); }, pixel);
  EXPECT_TRUE(is_pinned([](Exporter& e) { return e.add(Reshape{{1, e.c}}, {e.x}); }, "Reshape1", pixel));
  EXPECT_TRUE(is_pinned([](Exporter& e) { return e.add(Reshape{{-1, e.c}}, {e.x}); }, "Reshape1", pixel));
  EXPECT_TRUE(is_pinned([](Exporter& e) { return e.add(Squeeze{}, {e.x}); }, "Squeeze1", pixel));
  EXPECT_TRUE(is_pinned([](Exporter& e) { return e.add(Flatten{}, {e.x}); },
                        "the output 'Flatten1' is made for 4x1x1 features, and this size gives 4x6x4",
                        pixel));
}

TEST_F(Sizes, OfOneAreNotSqueezedByAccident) {
  Graph graph = exported([](Exporter& e) { return e.add(Squeeze{}, {e.x}); }, {1, 3, 4, 6});
  const std::vector<Shape> shapes = {{1, 3, 1, 6}};
  fit_to_shapes(graph, shapes);
  infer_shapes(graph, shapes);
  EXPECT_EQ(graph.values[graph.outputs[0].value].shape, (Shape{kChannels, 1, 6}));
}

TEST_F(Sizes, OfAResizeFollowItsInputOrAnEarlierTensor) {
  expect_resizes(upsample_to_skip);
  expect_resizes([](Exporter& e) {
    const ValueId large = e.add(Resize{.sizes = {1, e.c, 2 * e.h, 2 * e.w}}, {e.x});
    return e.add(Binary{}, {large, shuffle_pixels(e)});
  });
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Resize{.sizes = {1, e.c, 12, 12}}, {e.x});
      },
      "Resize 'Resize1': it may bring every map to the same number of rows"));
  expect_resizes(upsample_to_skip, {1, 3, 9, 9}, {{1, 3, 7, 13}, {1, 3, 8, 9}});
}

TEST_F(Sizes, OfAResizeWithTwoReadingsAreRefused) {
  EXPECT_TRUE(is_pinned(upsample_to_skip,
                        "Resize 'Resize2': its 4 rows may now mean 7 or 8; "
                        "the nearest sizes that work are 1x3x6x6 and 1x3x8x6",
                        {1, 3, 4, 6}, {1, 3, 7, 6}));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Resize{.sizes = {1, e.c, 7, 7}}, {e.x});
      },
      "its 7 rows may be a fixed number or follow the input"));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Resize{.sizes = {1, 3, 4, 6}}, {e.image});
      },
      "it may bring every picture to 4 rows"));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Resize{{1, 1, 1.8, 1}}, {e.halved(e.x)});
      },
      "its 9 rows may now mean 16 or 17", {1, 3, 9, 4}, {1, 3, 17, 4}));
}

TEST_F(Sizes, OfAnEnlargedPictureNeedASkipConnection) {
  static constexpr Network kEnlarge = [](Exporter& e) {
    return e.conv(Conv{}, e.add(Resize{.sizes = {1, 3, 2 * e.h, 2 * e.w}}, {e.image}), {e.c, 3, 1, 1});
  };
  expect_resizes([](Exporter& e) { return e.add(Binary{}, {kEnlarge(e), shuffle_pixels(e)}); });
  const Network joins_only_itself = [](Exporter& e) {
    const ValueId large = kEnlarge(e);
    return e.add(Binary{}, {large, e.add(Resize{{1, 1, 2, 2}}, {e.halved(large)})});
  };
  EXPECT_TRUE(
      is_pinned(joins_only_itself, "Resize 'Resize1': it may bring every picture to the same number"));
}

TEST_F(Sizes, OfASpreadValueFollowTheTensorThatItJoins) {
  expect_resizes([](Exporter& e) {
    return e.add(Concat{1}, {e.x, e.add(Resize{.sizes = {1, e.c, e.h, e.w}}, {e.mean(e.x)})});
  });
  expect_resizes([](Exporter& e) {
    return e.add(Concat{1}, {e.add(Expand{{1, e.c, e.h, e.w}}, {e.mean(e.x)}), e.x});
  });
  expect_resizes([](Exporter& e) {
    return e.add(Concat{1}, {e.x, e.constant(Tensor(DataType::kFloat32, {1, 2, e.h, e.w}))});
  });
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Expand{{1, e.c, e.h, e.w}}, {e.mean(e.x)});
      },
      "Expand 'Expand2': its 4 rows may be a fixed number"));
}

TEST_F(Sizes, OfAWindowOverTheWholeMapGrowWithIt) {
  expect_resizes([](Exporter& e) {
    const ValueId pooled = e.add(Pool{PoolKind::kAverage, {e.h, e.w}, {.strides = {e.h, e.w}}}, {e.x});
    return e.add(Linear{}, {e.add(Reshape{{1, e.c}}, {pooled}), e.table("weights", {5, e.c})});
  });
  expect_resizes([](Exporter& e) { return e.add(Pool{PoolKind::kAverage, {1, e.w}}, {e.x}); });
  const Network halve = [](Exporter& e) { return e.add(Pool{{}, {2, 2}, {.strides = {2, 2}}}, {e.x}); };
  expect_resizes(halve);
  EXPECT_TRUE(is_pinned(halve, "Pool 'Pool1': its window of 2 over 2 rows", {1, 3, 2, 2}, {1, 3, 6, 6}));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Pool{PoolKind::kAverage, {e.h / 2, e.w / 2}, {.strides = {e.h / 2, e.w / 2}}}, {e.x});
      },
      "its window of 6 over 12 rows", {1, 3, 12, 12}, {1, 3, 24, 24}));
}

TEST_F(Sizes, OfBinsAreRefusedWhereOnlyAdaptivePoolingMakesThem) {
  const Network pyramid = [](Exporter& e) {
    const Ints window = {e.h / 2, e.w / 2};
    const ValueId bins = e.add(Pool{PoolKind::kAverage, window, {.strides = window}}, {e.x});
    const ValueId mixed = e.conv(Conv{}, bins, {e.c, e.c, 1, 1});
    return e.add(Binary{}, {e.x, e.add(Resize{.sizes = {1, e.c, e.h, e.w}}, {mixed})});
  };
  EXPECT_TRUE(is_pinned(pyramid, "its 2 rows come from Pool 'Pool1'", {1, 3, 4, 4}, {1, 3, 8, 8}));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Pool{PoolKind::kAverage, {1, 1}}, {e.x});
      },
      "its window of 1 over 4 rows"));
  expect_resizes([](Exporter& e) {
    const ValueId shortcut = e.add(Pool{PoolKind::kAverage, {2, 2}, {.strides = {2, 2}}}, {e.x});
    return e.add(Resize{.sizes = {1, e.c, e.h, e.w}}, {e.add(Binary{}, {shortcut, e.halved(e.x)})});
  });
  expect_resizes(
      [](Exporter& e) {
        return e.add(Pool{{}, {3, 3}, {.strides = {3, 3}}}, {e.x});
      },
      {1, 3, 12, 12}, {{1, 3, 24, 13}});
}

/// Two 3x3 convolutions of stride 2 with TensorFlow's SAME padding, in themselves or in a Pad.
template <bool kHasPad>
ValueId pad_same(Exporter& e) {
  ValueId y = e.x;
  for (const int64_t stride : {1, 2}) {
    const int64_t top = ceil_div(e.h, stride) % 2;
    const int64_t left = ceil_div(e.w, stride) % 2;
    if (kHasPad) y = e.add(Pad{{0, 0, top, left, 0, 0, 1, 1}}, {y});
    y = e.conv(Conv{{.strides = {2, 2}, .pads = kHasPad ? Ints() : Ints{top, left, 1, 1}}}, y,
               {e.c, e.c, 3, 3});
  }
  return y;
}

TEST_F(Sizes, OfSamePaddingMustKeepTheirParity) {
  for (const Network network : {pad_same<false>, pad_same<true>}) {
    expect_resizes(network, {1, 3, 8, 8}, {{1, 3, 12, 4}});
    expect_resizes(network, {1, 3, 7, 10}, {{1, 3, 11, 6}});
    EXPECT_TRUE(is_pinned(network,
                          "its padding of 0 and 1 may be fixed, or TensorFlow's SAME, which is 1 and 1 for 7 "
                          "rows; the nearest sizes that work are 1x3x12x8 and 1x3x16x8",
                          {1, 3, 8, 8}, {1, 3, 14, 8}));
    // The evidence comes after the window that it puts in doubt.
    EXPECT_TRUE(is_pinned(network, "its padding of 1 and 1 may be fixed", {1, 3, 7, 7}, {1, 3, 8, 7}));
  }
  expect_resizes(
      [](Exporter& e) {
        return e.conv(Conv{{.strides = {2, 2}, .pads = {1, 1, 1, 1}}}, e.x, {e.c, e.c, 3, 3});
      },
      {1, 3, 7, 7});
}

TEST_F(Sizes, ThatAPadRoundsUpMustNeedAsMuch) {
  const Network network = [](Exporter& e) { return e.add(Pad{{0, 0, 0, 0, 0, 0, -e.h & 7, 0}}, {e.x}); };
  expect_resizes(network, {1, 3, 6, 4}, {{1, 3, 14, 5}});
  EXPECT_TRUE(is_pinned(network, "Pad 'Pad1': its padding of 2 may be fixed, or round 6 rows up to 8",
                        {1, 3, 6, 4}, {1, 3, 16, 4}));
  expect_resizes(
      [](Exporter& e) {
        return e.add(Pool{{}, {2, 2}}, {e.add(Pad{{0, 0, 0, 0, 0, 0, 1, 1}}, {e.x})});
      },
      {1, 3, 7, 7});
}

TEST_F(Sizes, OfATransposedConvolutionKeepItsPadding) {
  expect_resizes([](Exporter& e) {
    const ConvTranspose op = {.window = {.strides = {2, 2}}, .output_shape = {2 * e.h, 2 * e.w}};
    return e.conv(op, e.x, {e.c, 2, 3, 3});
  });
}

TEST_F(Sizes, OfASliceMoveWithTheEndsAndTheJoints) {
  expect_resizes([](Exporter& e) { return e.add(Slice{{1, 0}, {e.h, e.w}, {2, 3}, {2, 2}}, {e.x}); });
  expect_resizes([](Exporter& e) { return e.add(Slice{{1}, {-1}, {2}}, {e.x}); });
  expect_resizes([](Exporter& e) {
    return e.add(Concat{2},
                 {e.add(Slice{{-1}, {INT64_MAX}, {2}}, {e.x}), e.x, e.add(Slice{{0}, {1}, {2}}, {e.x})});
  });
  expect_resizes([](Exporter& e) {
    const ValueId patches = e.add(Reshape{{1, e.c, e.h * e.w}}, {e.x});
    const ValueId tokens = e.add(Softmax{}, {e.add(Concat{2}, {e.table("token", {1, e.c, 1}), patches})});
    const ValueId token = e.add(Gather{2}, {tokens, e.integers({0})});
    const ValueId rest = e.add(Slice{{1}, {1 + e.h * e.w}, {2}}, {tokens});
    return e.add(Reshape{{1, e.c, e.h, e.w}}, {e.add(Binary{}, {rest, token})});
  });
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Slice{{0}, {e.h / 2}, {2}}, {e.x});
      },
      "Slice 'Slice1': its end 2 among 4 rows"));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Slice{{e.w / 2}, {INT64_MAX}, {3}}, {e.x});
      },
      "its start 3 among 6 columns"));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(Gather{2}, {e.x, e.integers({e.h - 1})});
      },
      "it picks fixed positions out of 4 rows"));
}

ValueId second_part(Exporter& e, const Split& op, ValueId value) {
  e.add(op, {value});
  return e.graph().nodes.back().outputs.emplace_back(e.graph().add_value("second"));
}

TEST_F(Sizes, OfASplitAreThoseOfThePartsThatWereJoined) {
  expect_resizes([](Exporter& e) {
    const Reshape flat = {{1, e.c, -1}};
    const ValueId levels = e.add(Concat{2}, {e.add(flat, {e.x}), e.add(flat, {e.halved(e.x)})});
    const ValueId coarse = second_part(e, {2, {e.h * e.w, e.h * e.w / 4}}, e.add(Softmax{}, {levels}));
    return e.add(Reshape{{1, e.c, e.h / 2, e.w / 2}}, {coarse});
  });
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return second_part(e, {2, {1, e.h - 1}}, e.x);
      },
      "Split 'Split1': its parts [1, 3] are frozen"));
}

TEST_F(Sizes, OfJoinedHeadsKeepTheirRows) {
  expect_resizes([](Exporter& e) {
    const auto head = [&](ValueId map) { return e.add(Flatten{}, {e.add(Transpose{{0, 2, 3, 1}}, {map})}); };
    const ValueId heads = e.add(Concat{1}, {head(e.x), head(e.halved(e.x))});
    return e.add(Softmax{}, {e.add(Reshape{{1, e.h * e.w * 5 / 2, e.c / 2}}, {heads})});
  });
}

TEST_F(Sizes, ArePinnedByWeightsAlthoughTheAreaIsEqual) {
  EXPECT_TRUE(is_pinned(classify,
                        "Linear 'Linear2': its weights are made for 4x4x6 features, and this size gives "
                        "4x6x4; no size near 1x3x6x4 works, but the model's own does: 1x3x4x6"));
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        return e.add(MatMul{}, {e.add(Flatten{2}, {e.x}), e.table("weights", {e.h * e.w, 2})});
      },
      "MatMul 'MatMul2': its weights are made for 4x6 features"));
}

TEST_F(Sizes, ArePinnedByAConstantThatVariesAlongThem) {
  const Network with_grid = [](Exporter& e) {
    const ValueId grid = e.add(Transpose{{0, 2, 1}}, {e.table("grid", {1, e.h * e.w, e.c})});
    return e.add(Binary{}, {e.add(Reshape{{1, e.c, -1}}, {e.x}), grid});
  };
  EXPECT_TRUE(is_pinned(with_grid, "it uses the constant 'grid' (1x24x4), made for the model's own size"));
  EXPECT_TRUE(is_pinned(with_grid, "the nearest size that works is 1x3x4x6", {1, 3, 4, 6}, {1, 3, 8, 8}));
  EXPECT_TRUE(is_pinned([](Exporter& e) { return e.table("priors", {e.h * e.w, 4}); }, "'priors' (24x4)"));
  expect_resizes(
      [](Exporter& e) {
        return e.add(Binary{}, {e.x, e.table("rows", {e.h, 1})});
      },
      {1, 3, 4, 4}, {{1, 3, 4, 9}});
}

TEST_F(Sizes, ArePinnedByNumbersThatLookLikeThem) {
  constexpr Binary kDivide = {BinaryFunction::kDiv};
  EXPECT_TRUE(is_pinned(
      [](Exporter& e) {
        const ValueId area = e.constant(floats({}, {static_cast<float>(e.h * e.w)}));
        return e.add(Binary{BinaryFunction::kDiv}, {e.add(Reduce{.axes = {2, 3}}, {e.x}), area});
      },
      "its constant 24 may stand for the number of positions", {1, 3, 4, 6}, {1, 3, 8, 8}));
  Exporter e({1, 3, 4, 64});
  const ValueId best = e.add(TopIndices{.k = 2}, {e.add(Flatten{2}, {e.x})});
  e.output(e.add(kDivide, {e.x, e.constant(floats({}, {64}))}));
  e.output(e.add(kDivide, {best, e.integers({64})}));
  for (const auto& [output, message] : {std::pair("Binary3", "its constant 64 may stand for the size"),
                                        std::pair("Binary4", "it computes with positions")}) {
    Graph graph = e.graph();
    graph.select_outputs({output});
    EXPECT_TRUE(fails_with([&] { fit_to_shapes(graph, {{1, 3, 4, 32}}); }, message));
  }
}

TEST_F(Sizes, ArePinnedByADivisorWhereverItStands) {
  const Network networks[] = {
      [](Exporter& e) {
        return e.divided(e.add(Reduce{.axes = {2, 3}}, {e.x}), e.h * e.w - 1);
      },
      [](Exporter& e) {
        return e.divided(e.add(Reduce{.axes = {3}}, {e.add(Reduce{.axes = {2}}, {e.x})}), e.h * e.w);
      },
      [](Exporter& e) {
        const ValueId sums = e.add(Flatten{}, {e.add(Reduce{.axes = {2, 3}}, {e.x})});
        return e.divided(e.add(Unary{{UnaryFunction::kAbs}}, {sums}), e.h * e.w);
      },
      [](Exporter& e) { return e.divided(e.x, e.h * e.w); },
      [](Exporter& e) { return e.divided(e.halved(e.x), e.h / 2); },
      [](Exporter& e) {
        const ValueId rows = e.add(Cast{}, {e.integers({e.h})});
        return e.add(Binary{BinaryFunction::kMul}, {e.x, e.add(Unary{{UnaryFunction::kReciprocal}}, {rows})});
      },
  };
  for (const Network network : networks) {
    for (const Shape& shape : {Shape{1, 3, 40, 40}, Shape{1, 3, 40, 22}}) {
      EXPECT_TRUE(is_pinned(network, "may stand for", {1, 3, 20, 22}, shape));
      EXPECT_TRUE(is_pinned(network, "works is 1x3x20x", {1, 3, 20, 22}, shape));
    }
  }
  expect_resizes([](Exporter& e) { return e.divided(e.divided(e.divided(e.x, 2), 6), 8); }, {1, 3, 6, 8});
  expect_resizes([](Exporter& e) { return e.divided(e.image, 255); }, {1, 3, 255, 2});
}

TEST_F(Sizes, ThatDoNotMatchAreNotBroadcast) {
  const Network network = [](Exporter& e) {
    return e.add(Binary{}, {e.x, e.add(Resize{{1, 1, 2, 2}}, {e.halved(e.x)})});
  };
  EXPECT_TRUE(is_pinned(network, "its inputs do not match: 1 columns against 2", {1, 3, 4, 4}, {1, 3, 4, 1}));
}

TEST_F(Sizes, ThatTheModelComputesAreTrusted) {
  expect_resizes([](Exporter& e) {
    const ValueId size = e.add(ShapeOf{}, {e.x});
    const ValueId table = e.table("embedding", {1, e.c, 3, 3});
    return e.add(Binary{}, {e.x, e.graph().add_node("stretched", Resize{}, {table}, {{"sizes", size}})});
  });
}

TEST_F(Sizes, ThatAreOpenStayOpen) {
  const Network network = [](Exporter& e) {
    const ValueId larger = e.partly_frozen(Resize{}, e.halved(e.x), "sizes", 3, {e.w});
    return e.partly_frozen(Reshape{}, larger, "shape", 3, {e.w, 1});
  };
  Graph graph = exported(network, {1, 3, 4, 4});
  graph.inputs[0].shape = {kOpenSize, 3, kOpenSize, 4};
  fit_to_shapes(graph, {{2, 3, 4, 6}});
  verify(graph);
  EXPECT_EQ(graph.inputs[0].shape, (Shape{kOpenSize, 3, kOpenSize, 6}));
  for (const Shape& shape : {Shape{2, 3, 4, 6}, Shape{3, 3, 9, 6}})
    EXPECT_TRUE(computes_like(graph, network, shape));
}

TEST_F(Sizes, ThatAreOpenGetSuggestionsToo) {
  Exporter e({1, 3, 4, 4});
  e.output(e.add(Concat{1}, {e.x, e.add(Resize{{1, 1, 4, 4}}, {e.halved(e.halved(e.x))})}));
  e.graph().inputs[0].shape = {1, 3, kOpenSize, kOpenSize};
  EXPECT_TRUE(fails_with(
      [&] {
        fit_to_shapes(e.graph(), {{1, 3, 10, 21}});
      },
      "the nearest sizes that work are 1x3x8x20 and 1x3x12x24"));
}

ValueId prepend_token(Exporter& e) {
  const ValueId patches = e.add(Reshape{{e.n, e.c, -1}}, {e.x});
  return e.add(Concat{2}, {e.add(Expand{{e.n, e.c, 1}}, {e.table("token", {1, e.c, 1})}), patches});
}

TEST_F(Sizes, OfTheBatchChangeWhereTheSamplesStayApart) {
  for (const Network network : {shuffle_channels, shuffle_pixels, attend, upsample_to_skip, prepend_token}) {
    for (const int64_t largest : {1, 5}) {
      const BuildOptions options = {.device = "cpu", .shapes = {{"", {largest, 3, 6, 2}}}};
      Context context(build_engine({exported(network, {kChannels, 3, 4, 4})}, options));
      for (const int64_t batch : {int64_t{1}, largest}) {
        const std::vector<Tensor> inputs = {random_tensor(DataType::kFloat32, {batch, 3, 6, 2}, 1)};
        const Tensor expected = evaluate(exported(network, inputs[0].shape()), inputs)[0];
        EXPECT_TRUE(is_close(context.run(inputs)[0], expected, 1e-4));
      }
    }
  }
}

TEST_F(Sizes, OfTheBatchArePinnedWhereTheSamplesMix) {
  const Network mixers[] = {
      [](Exporter& e) { return e.add(Softmax{.axis = 0}, {e.x}); },
      [](Exporter& e) {
        return e.add(Binary{}, {e.x, e.add(Reduce{.axes = {0}}, {e.x})});
      },
      [](Exporter& e) {
        return e.add(Slice{{-1}, {INT64_MIN}, {0}, {-1}}, {e.x});
      },
      [](Exporter& e) {
        return e.add(Binary{}, {e.x, e.table("offsets", {e.n, 1, 1, 1})});
      },
      [](Exporter& e) {
        return e.add(Reshape{{2, 2, -1}}, {e.x});
      },
      [](Exporter& e) { return e.add(Transpose{}, {e.x}); },
  };
  for (const Network network : mixers) {
    for (const int64_t batch : {1, 8}) {
      EXPECT_TRUE(is_pinned(network, fmt::format("made for a batch of 4 and cannot take {}: ", batch),
                            {4, 3, 2, 2}, {batch, 3, 2, 2}));
    }
  }
}

TEST_F(Sizes, AreDescribedAsTheyAreBuilt) {
  const BuildOptions options = {.device = "cpu", .max_batch = 3, .shapes = {{"", {1, 3, 6, 10}}}};
  const Graph graph = exported(shuffle_pixels, {1, 3, 4, 4});
  EXPECT_EQ(describe_graph(graph, options).outputs[0].shape, (Shape{3, 1, 12, 20}));
  EXPECT_EQ(build_engine({graph}, options).outputs()[0].shape, (Shape{3, 1, 12, 20}));
}

}  // namespace
}  // namespace kiln::test
