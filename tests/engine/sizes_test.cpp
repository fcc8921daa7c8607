// Sizes that are not known when an engine is built: those of a run's inputs, and those that depend on data.
#include <thread>

#include "backends/harness.h"
#include "builder/builder.h"
#include "engine/device.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "graph/ops/trim.h"

namespace kiln::test {
namespace {

class OnEachDevice : public ::testing::TestWithParam<std::string>, protected GraphWriter {
 protected:
  void SetUp() override {
    if (const std::string reason = obstacle([] { find_build_device(GetParam()); }); !reason.empty())
      GTEST_SKIP() << reason;
  }

  /// By way of a file.
  Engine build() {
    BuildOptions options = {.device = GetParam()};
    for (size_t i = 0; i < input_shapes().size(); ++i)
      options.shapes[graph().inputs[i].name] = input_shapes()[i];
    const TemporaryFolder folder;
    build_engine(ImportedModel{graph()}, options).save(folder / "e");
    return Engine::load(folder / "e");
  }
};

class OpenSizes : public OnEachDevice {
 protected:
  /// Down and up again, so that only even sizes work.
  OpenSizes() {
    const ValueId x = input({3, 4, 8, 8});
    graph().inputs[0].shape = {kOpenSize, 4, kOpenSize, kOpenSize};
    const ValueId half = conv(Conv{{.strides = {2, 2}, .pads = {1, 1, 1, 1}}}, x, {8, 4, 3, 3});
    output(add(Concat{}, {x, add(Resize{.scales = {1, 1, 2, 2}}, {half})}));
  }

  void expect_right_at(Context& context, const Shape& shape) {
    const Tensor x = random_tensor(DataType::kFloat32, shape, 1);
    EXPECT_TRUE(is_close(context.run({&x, 1})[0], evaluate(graph(), {&x, 1})[0], 2e-4)) << to_string(shape);
  }
};

TEST_P(OpenSizes, ArePlannedOnceOnFirstUse) {
  const Engine engine = build();
  EXPECT_EQ(engine.inputs()[0].open_axes, (std::vector{2, 3}));
  Context context(engine);
  {
    const CapturedLog log;
    expect_right_at(context, {2, 4, 6, 12});
    EXPECT_TRUE(log.contains("planning the engine for 2x4x6x12"));
  }
  const CapturedLog log;
  for (const Shape& shape : {Shape{1, 4, 8, 8}, {3, 4, 6, 12}, {1, 4, 6, 12}})
    expect_right_at(context, shape);
  Context other(engine);
  expect_right_at(other, {2, 4, 6, 12});
  EXPECT_EQ(log.text(), "");
}

TEST_P(OpenSizes, ServeManyThreadsAndMoreSizesThanAreKept) {
  const Engine engine = build();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&] {
      Context context(engine, {.threads = 1});
      for (int64_t i = 0; i < 12; ++i) expect_right_at(context, {1, 4, 2, 2 + i % 10 * 2});
    });
  }
}

TEST_P(OpenSizes, AreRefusedWithTheCauseAndLeaveTheContextUsable) {
  Context context(build());
  const auto refuses = [&](const Shape& shape, std::string_view part) {
    return fails_with([&] { context.run(std::vector{Tensor(DataType::kFloat32, shape)}); }, part);
  };
  EXPECT_TRUE(refuses({1, 4, 7, 8}, "cannot run at 1x4x7x8: Concat"));
  EXPECT_TRUE(refuses({1, 5, 8, 8}, "must be float32 1x4x?x? but is float32 1x5x8x8"));
  EXPECT_TRUE(refuses({4, 4, 6, 6}, "runs batches of 1 to 3, not 4"));
  EXPECT_TRUE(refuses({1, 4, 0, 8}, "cannot run at 1x4x0x8"));
  expect_right_at(context, {1, 4, 4, 4});
}

/// Picks the rows of a table that the first few of five numbers name.
class CountedRows : public OnEachDevice {
 protected:
  CountedRows() {
    const ValueId numbers = add(Reshape{{5}}, {input({1, 5}, DataType::kInt64)});
    const ValueId count = add(Reshape{{}}, {input({1}, DataType::kInt64)});
    rows = add(Gather{}, {constant(floats({3, 2}, {1, 2, 3, 4, 5, 6})), add(Trim{}, {numbers, count})});
  }

  static std::vector<Tensor> inputs(int64_t count) {
    return {make_tensor<int64_t>({1, 5}, {2, 0, 1, 1, 1}), make_tensor<int64_t>({1}, {count})};
  }

  ValueId rows = 0;
};

TEST_P(CountedRows, ComeOutAtTheirTrueSize) {
  output(add(Transpose{}, {rows}));
  output(add(Reshape{{-1}}, {rows}));
  output(add(Reduce{Reduction::kSum, {1}, false}, {rows}));
  const Engine engine = build();
  ASSERT_EQ(engine.outputs().size(), 3);
  EXPECT_EQ(engine.outputs()[0].shape, (Shape{2, 5}));
  EXPECT_EQ(engine.outputs()[0].counted_axis, 1);

  Context context(engine);
  const std::vector<Tensor> two = context.run(inputs(2));
  EXPECT_EQ(context.run(inputs(0))[0].shape(), (Shape{2, 0}));
  EXPECT_TRUE(is_close(context.run(inputs(5))[2], floats({5}, {11, 3, 7, 7, 7}), 0));
  EXPECT_TRUE(is_close(two[0], floats({2, 2}, {5, 1, 6, 2}), 0));
  EXPECT_TRUE(is_close(two[1], floats({4}, {5, 6, 1, 2}), 0));
  EXPECT_TRUE(is_close(two[2], floats({2}, {11, 3}), 0));
  EXPECT_TRUE(fails_with([&] { context.enqueue({}, {}, nullptr); }, "depends on the data", Fault::kCaller));
}

TEST_P(CountedRows, AreRefusedWhereThePaddingWouldShow) {
  for (const Op& op : std::vector<Op>{Reduce{Reduction::kSum, {0}}, Softmax{0}, ShapeOf{},
                                      Slice{{-2}, {INT64_MAX}}, Pad{{0, 0, 1, 0}}}) {
    graph().outputs.clear();
    output(add(op, {rows}));
    EXPECT_TRUE(fails_with([&] { build(); }, "depends on the data")) << op.name();
  }
}

const auto kDevices = ::testing::Values("cpu", "cuda");
const auto kNameOf = [](const auto& info) { return info.param == "cpu" ? "Cpu" : "Cuda"; };
INSTANTIATE_TEST_SUITE_P(All, OpenSizes, kDevices, kNameOf);
INSTANTIATE_TEST_SUITE_P(All, CountedRows, kDevices, kNameOf);

}  // namespace
}  // namespace kiln::test
