#include <nlohmann/json.hpp>
#include <thread>

#include "base/file.h"
#include "base/hash.h"
#include "base/thread_pool.h"
#include "builder/builder.h"
#include "engine/device.h"
#include "engine/random_graph.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "importers/onnx_cases.h"

namespace kiln::test {
namespace {

using nlohmann::json;

/// As for the back ends' own tests.
constexpr double kFp32Tolerance = 2e-4;
constexpr double kFp16Tolerance = 6e-3;

Engine build(const GraphWriter& writer, BuildOptions options = {.device = "cpu"}) {
  for (size_t i = 0; i < writer.input_shapes().size(); ++i) {
    options.shapes.emplace(writer.graph().inputs[i].name, writer.input_shapes()[i]);
  }
  return build_engine(ImportedModel{writer.graph()}, options);
}

/// A residual block and a classifier, for batches of up to 5. Its outputs are the features and the scores.
GraphWriter small_network() {
  GraphWriter writer;
  const Conv same = {{.pads = {1, 1, 1, 1}}};
  const ValueId stem = writer.conv(same, writer.input({5, 3, 9, 11}), {16, 3, 3, 3});
  const ValueId active = writer.add(Unary{{UnaryFunction::kSilu}}, {stem});
  const ValueId features = writer.add(Binary{}, {active, writer.conv(same, active, {16, 16, 3, 3})});
  const ValueId mean = writer.add(Reduce{Reduction::kMean, {2, 3}, false}, {features});
  writer.output(features);
  writer.output(writer.add(Softmax{}, {writer.add(Linear{}, {mean, writer.random({10, 16}, 0.25F)})}));
  return writer;
}

Tensor images(int64_t batch, uint64_t seed = 1) {
  return random_tensor(DataType::kFloat32, {batch, 3, 9, 11}, seed);
}

Tensor result_of(const Op& op, const std::vector<Tensor>& inputs) { return op.evaluate(inputs)[0]; }

Tensor sample_of(const Tensor& batch, int64_t slot) { return result_of(Slice{{slot}, {slot + 1}}, {batch}); }

void expect_reference_results(Context& context, const Graph& graph, const std::vector<Tensor>& inputs,
                              double tolerance) {
  const std::vector<Tensor> actual = context.run(inputs);
  const std::vector<Tensor> expected = evaluate(graph, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "output " << i;
}

// What holds on every device.

struct Setting {
  std::string name;
  std::string device;
  Precision precision;
};

void PrintTo(const Setting& setting, std::ostream* out) { *out << setting.name; }

class OnDevice : public ::testing::TestWithParam<Setting> {
 protected:
  void SetUp() override {
    try {
      find_build_device(options.device);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  const CapturedLog quiet;
  BuildOptions options = {.device = GetParam().device, .precision = GetParam().precision};
  const double tolerance = options.precision == Precision::kFp16 ? kFp16Tolerance : kFp32Tolerance;
};

TEST_P(OnDevice, ASavedEngineServesEveryBatch) {
  const TemporaryFolder folder;
  const GraphWriter network = small_network();
  build(network, options).save(folder / "e");
  const Engine engine = Engine::load(folder / "e");
  EXPECT_EQ(engine.max_batch(), 5);
  EXPECT_EQ(engine.outputs()[1].shape, (Shape{5, 10}));
  EXPECT_EQ(engine.outputs()[1].batch_axis, 0);
  Context context(engine);
  for (const int64_t batch : {5, 1, 3, 4, 2}) {
    expect_reference_results(context, network.graph(), {images(batch, batch)}, tolerance);
  }
  Context on_cpu(engine, {.device = "cpu"});
  expect_reference_results(on_cpu, network.graph(), {images(2)}, tolerance);
}

TEST_P(OnDevice, ASamplesBitsDependOnNeitherItsSlotNorItsNeighbours) {
  const Engine engine = build(small_network(), options);
  const Tensor sample = images(1);
  const std::vector<Tensor> alone = Context(engine, {.threads = 1}).run({&sample, 1});
  Context context(engine, {.threads = 3});
  for (int64_t slot = 0; slot < 5; ++slot) {
    // NaN would spread from a neighbour even through a weight of zero.
    Tensor batch = images(std::max<int64_t>(slot + 1, 3));
    std::ranges::fill(batch.values<float>(), NAN);
    std::ranges::copy(sample.values<float>(), &batch.values<float>()[slot * sample.size()]);
    const std::vector<Tensor> outputs = context.run({&batch, 1});
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(same_contents(sample_of(outputs[i], slot), alone[i]))
          << "slot " << slot << ", output " << i;
    }
  }
}

TEST_P(OnDevice, OneEngineServesManyThreads) {
  const Engine engine = build(small_network(), options);
  constexpr int kThreads = 6;
  constexpr int kRuns = 10;
  const auto input_of = [](int thread, int run) {
    return std::vector{images(1 + run % 5, thread * kRuns + run)};
  };
  std::vector<std::vector<Tensor>> results(kThreads);
  {
    // Their contexts are the engine's first, so they also race to load it.
    std::vector<std::jthread> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        Context context(engine, {.threads = 1 + thread % 2});
        for (int run = 0; run < kRuns; ++run)
          results[thread].push_back(context.run(input_of(thread, run))[0]);
      });
    }
  }
  Context context(engine);
  for (int thread = 0; thread < kThreads; ++thread) {
    for (int run = 0; run < kRuns; ++run) {
      EXPECT_TRUE(same_contents(results[thread][run], context.run(input_of(thread, run))[0]));
    }
  }
}

TEST_P(OnDevice, Fp16NhwcChangesOnlyTheFourDimensionalPorts) {
  const GraphWriter network = small_network();
  options.io = IoFormat::kFp16Nhwc;
  const Engine engine = build(network, options);
  EXPECT_EQ(engine.inputs()[0].name, "input0");
  EXPECT_EQ(engine.inputs()[0].shape, (Shape{5, 9, 11, 3}));

  const Op to_nhwc = Transpose{{0, 2, 3, 1}};
  const Tensor x = images(2).converted(DataType::kFloat16);
  const std::vector<Tensor> expected = evaluate(network.graph(), {&x, 1});
  const std::vector<Tensor> actual =
      Context(engine).run(std::vector{result_of(to_nhwc, {x}).converted(DataType::kFloat16)});
  EXPECT_EQ(actual[0].type(), DataType::kFloat16);
  EXPECT_TRUE(is_close(actual[0], result_of(to_nhwc, {expected[0]}), kFp16Tolerance));
  EXPECT_EQ(actual[1].type(), DataType::kFloat32);
  EXPECT_TRUE(is_close(actual[1], expected[1], tolerance));
}

TEST_P(OnDevice, TheSameInputsGiveTheSameBytes) {
  const TemporaryFolder folder;
  build(small_network(), options).save(folder / "first");
  build(small_network(), options).save(folder / "second");
  Engine::load(folder / "first").save(folder / "again");
  const FileContents first = read_file(folder / "first");
  EXPECT_TRUE(first.bytes == read_file(folder / "second").bytes);
  EXPECT_TRUE(first.bytes == read_file(folder / "again").bytes);
}

TEST_P(OnDevice, RandomGraphsMatchTheReference) {
  // Each graph costs a GPU its own kernels, which take a while to compile.
  const int64_t count = random_graph_count(options.device == "cpu" ? 500 : 60);
  ThreadPool().for_each(count, [&](int64_t seed, int /*thread*/) {
    if (HasFailure()) return;
    const Ending ending = seed % 3 == 0 ? Ending::kRounded : Ending::kExact;
    const GraphWriter writer = random_graph(seed, 4, ending);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_string(writer.graph())));
    const Engine engine = build(writer, options);
    const double rounding = engine.outputs()[0].type == DataType::kFloat16 ? kFp16Tolerance : tolerance;
    Context context(engine, {.threads = 2});
    TensorInfo input = engine.inputs()[0];
    do {
      expect_reference_results(context, writer.graph(), {whole_numbers(input.type, input.shape, seed)},
                               ending == Ending::kRounded ? rounding : kFp32Tolerance);
      input.shape[0] -= 3;
    } while (input.batch_axis && input.shape[0] > 0);
  });
}

INSTANTIATE_TEST_SUITE_P(All, OnDevice,
                         ::testing::Values(Setting{"CpuFp32", "cpu", Precision::kFp32},
                                           Setting{"CpuFp16", "cpu", Precision::kFp16},
                                           Setting{"CudaFp32", "cuda", Precision::kFp32},
                                           Setting{"CudaFp16", "cuda", Precision::kFp16}),
                         ::testing::PrintToStringParamName());

using InFp32 = OnDevice;

TEST_P(InFp32, OnnxCasesPass) {
  expect_onnx_cases_pass([&](const OnnxCase& each) {
    ImportedModel model = each.model;
    for (size_t i = 0; i < each.inputs.size(); ++i) model.graph.inputs[i].shape = each.inputs[i].shape();
    return Context(build_engine(model, options), {.threads = 1}).run(each.inputs);
  });
}

INSTANTIATE_TEST_SUITE_P(All, InFp32,
                         ::testing::Values(Setting{"Cpu", "cpu", Precision::kFp32},
                                           Setting{"Cuda", "cuda", Precision::kFp32}),
                         ::testing::PrintToStringParamName());

// The batch.

/// The results must be those that `model` gives for each sample alone, one after the other.
void expect_results_of_each_sample(const Engine& engine, const Graph& model, const Tensor& batch) {
  const std::vector<Tensor> actual = Context(engine).run({&batch, 1});
  std::vector<std::vector<Tensor>> parts(actual.size());
  for (int64_t slot = 0; slot < batch.shape()[0]; ++slot) {
    const std::vector<Tensor> alone = evaluate(model, std::vector{sample_of(batch, slot)});
    for (size_t i = 0; i < alone.size(); ++i) parts[i].push_back(alone[i]);
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(is_close(actual[i], result_of(Concat{0}, parts[i]), kFp32Tolerance)) << "output " << i;
  }
}

class Batch : public ::testing::Test, protected GraphWriter {
 protected:
  /// Builds `y` for batches of up to 4, of a model whose own batch is `declared`.
  Engine build_for_four(ValueId y, int64_t declared = kOpenSize) {
    GraphWriter writer = *static_cast<GraphWriter*>(this);
    writer.output(y);
    writer.graph().inputs[0].shape[0] = declared;
    model = writer.graph();
    return build(writer);
  }

  static Tensor rows(int64_t batch) { return random_tensor(DataType::kFloat32, {batch, 6}, batch); }

  void expect_every_batch_works(const Engine& engine) const {
    Context context(engine);
    for (int64_t batch = 1; batch <= 4; ++batch)
      expect_reference_results(context, model, {rows(batch)}, kFp32Tolerance);
  }

  const CapturedLog log;
  const ValueId x = input({4, 6});
  Graph model;
};

TEST_F(Batch, IsTracedOntoAnyAxisAndThroughShapeArithmetic) {
  const ValueId columns = add(Transpose{}, {add(Reshape{{-1, 3}}, {x})});
  const ValueId ones =
      graph().add_node("ones", Expand{}, {constant(floats({}, {1}))}, {{"shape", add(ShapeOf{}, {columns})}});
  const Engine engine = build_for_four(add(Binary{}, {columns, ones}));
  EXPECT_EQ(engine.outputs()[0].shape, (Shape{3, 8}));
  EXPECT_EQ(engine.outputs()[0].batch_axis, 1);
  expect_every_batch_works(engine);
  EXPECT_EQ(log.text(), "");
}

TEST_F(Batch, IsTracedThroughAModelForOneSampleThatKeepsSamplesApart) {
  expect_every_batch_works(build_for_four(add(Softmax{}, {add(Reshape{{-1, 2, 3}}, {x})}), 1));
  EXPECT_EQ(log.text(), "");
}

TEST_F(Batch, IsTracedPastTheOnesThatAnExporterWroteIn) {
  const ValueId image = add(Resize{.sizes = {1, 2, 6}}, {add(Reshape{{1, 2, 3}}, {x})});
  const ValueId pairs_first = add(Transpose{}, {add(Reshape{{3, 2}}, {x})});
  const ValueId shuffled = add(Reshape{{1, 3}}, {add(Slice{{1}, {2}}, {pairs_first})});
  const ValueId with_token = add(Concat{1}, {random({1, 1, 3}), add(Reshape{{1, 2, 3}}, {x})});
  for (const ValueId y : {image, shuffled, with_token, add(Softmax{}, {add(Reshape{{1, -1}}, {x})}),
                          add(Expand{{1, 2, 6}}, {add(Unsqueeze{{1}}, {x})})}) {
    const Engine engine = build_for_four(y, 1);
    expect_results_of_each_sample(engine, model, rows(3));
    EXPECT_EQ(log.text(), "");
  }
}

TEST_F(Batch, SaysWhenAnOutputHasLostItsAxis) {
  const Engine engine = build_for_four(add(Squeeze{}, {x}), 1);
  EXPECT_TRUE(
      log.contains("has no batch axis, so the samples follow each other along its first, with 6 each"));
  expect_results_of_each_sample(engine, model, rows(3));
}

TEST_F(Batch, IsLoopedWhereAModelForOneSampleWouldMixSamples) {
  const ValueId pairs = add(Reshape{{3, 2}}, {x});
  for (const ValueId y : {add(Softmax{.axis = 0}, {x}), add(Concat{0}, {x, x}), add(Reduce{}, {x}),
                          add(Transpose{}, {pairs}), add(Slice{{1}, {3}}, {pairs})}) {
    const CapturedLog said;
    const Engine engine = build_for_four(y, 1);
    EXPECT_TRUE(said.contains("the engine runs one sample after another")) << to_string(model);
    expect_results_of_each_sample(engine, model, rows(3));
  }
}

TEST(RandomGraphs, ForOneSampleGiveEachSampleOfABatchItsOwnResults) {
  const CapturedLog quiet;
  for (int64_t seed = 0; seed < random_graph_count(500) && !HasFailure(); ++seed) {
    GraphWriter writer = random_graph(seed, 1);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_string(writer.graph())));
    writer.graph().inputs[0].shape[0] = 1;
    const Engine engine = build(writer, {.device = "cpu", .max_batch = 3});
    const TensorInfo& input = engine.inputs()[0];
    expect_results_of_each_sample(engine, writer.graph(), whole_numbers(input.type, input.shape, seed));
  }
}

TEST_F(Batch, HasAPlanForEachSizeWhereTheModelLooksAtPlacesInIt) {
  const ValueId last = constant(make_tensor<int64_t>({2}, {-1, 0}));
  const ValueId first_two = add(Reduce{.axes = {0}}, {add(Slice{{0}, {2}}, {x})});
  const ValueId as_row = add(Unsqueeze{{0}}, {add(Transpose{}, {x})});
  for (const ValueId y :
       {first_two, add(Gather{}, {x, last}), add(Pad{{1, 0, -1, 0}}, {x}),
        conv(Conv{{.pads = {1, 1}}}, as_row, {2, 6, 3}), add(Concat{0}, {x, random({1, 6})})}) {
    const CapturedLog said;
    Context context(build_for_four(y));
    EXPECT_TRUE(said.contains("each batch smaller than 4 will need a plan of its own, because"))
        << to_string(model);
    expect_reference_results(context, model, {rows(4)}, kFp32Tolerance);
    expect_reference_results(context, model, {rows(3)}, kFp32Tolerance);
  }
}

TEST_F(Batch, OfSeveralThatAModelFixesIsTheOnlyOneThatRuns) {
  Context context(build_for_four(add(Softmax{0}, {x}), 4));
  EXPECT_TRUE(fails_with([&] { context.run(std::vector{rows(1)}); }, "runs only a batch of 4, not 1"));
}

TEST_F(Batch, OfSeveralThatAModelFixesCannotChange) {
  EXPECT_TRUE(fails_with([&] { build_for_four(add(Softmax{0}, {x}), 2); },
                         "the model is made for a batch of 2 and cannot take 4: Softmax 'Softmax0'"));
}

TEST_F(Batch, LeavesAloneAnInputThatAllSamplesShare) {
  const ValueId offsets = input({6});
  graph().inputs[1].shape = {6};
  Context context(build_for_four(add(Binary{}, {x, offsets})));
  expect_reference_results(context, model, {rows(2), floats({6}, {1, 2, 3, 4, 5, 6})}, 0);
}

// The builder and the context.

TEST(Builder, TakesAnotherSizeAndOtherOutputs) {
  const Engine engine =
      build(small_network(),
            {.device = "cpu", .max_batch = 2, .shapes = {{"input0", {1, 3, 20, 7}}}, .outputs = {"Unary1"}});
  ASSERT_EQ(engine.outputs().size(), 1);
  EXPECT_EQ(engine.outputs()[0].name, "Unary1");
  EXPECT_EQ(engine.outputs()[0].shape, (Shape{2, 16, 20, 7}));
  const json recipe = json::parse(engine.describe().recipe);
  EXPECT_EQ(recipe.at("shapes"), json::parse(R"({"input0": [2, 3, 20, 7]})"));
  EXPECT_EQ(recipe.at("outputs"), json::array({"Unary1"}));
  EXPECT_EQ(recipe.at("target"), "cpu");
  EXPECT_EQ(recipe.at("precision"), "fp32");
}

TEST(Builder, SaysWhatIsWrongWithTheOptions) {
  ImportedModel model = {small_network().graph()};
  const auto refuses = [&](BuildOptions options, std::string_view part, Fault fault = Fault::kInput) {
    if (options.device == "auto") options.device = "cpu";
    return fails_with([&] { build_engine(model, options); }, part, fault);
  };
  EXPECT_TRUE(refuses({.device = "tpu"}, "'tpu' is not a device", Fault::kCaller));
  EXPECT_TRUE(refuses({.max_batch = -1}, "the batch cannot be -1", Fault::kCaller));
  EXPECT_TRUE(refuses({.max_batch = 1LL << 40}, "is too large"));
  EXPECT_TRUE(refuses({.shapes = {{"x", {1}}}}, "there is no input called 'x'; the inputs are 'input0'"));
  EXPECT_TRUE(refuses({.shapes = {{"", {3, 9, 9}}}}, "its shape needs 4 sizes"));
  EXPECT_TRUE(refuses({.shapes = {{"", {1, 4, 9, 9}}}},
                      "Conv 'Conv0': the input has 4 channels but the weights expect 3"));
  EXPECT_TRUE(refuses({.outputs = {"z"}}, "there is no tensor called 'z'"));
  model.graph.inputs[0].shape[2] = kOpenSize;
  EXPECT_TRUE(refuses({}, "give them with --shape input0=1x3x?x11"));
}

TEST(Context, SaysWhatIsWrongWithTheInputs) {
  Context context(build(small_network()));
  const auto refuses = [&](const std::vector<Tensor>& inputs, std::string_view part,
                           Fault fault = Fault::kInput) {
    return fails_with([&] { context.run(inputs); }, part, fault);
  };
  EXPECT_TRUE(refuses({}, "the engine has 1 inputs, not 0", Fault::kCaller));
  EXPECT_TRUE(refuses({Tensor()}, "the input 'input0' is missing", Fault::kCaller));
  EXPECT_TRUE(refuses({images(6)}, "the engine runs batches of 1 to 5, not 6"));
  EXPECT_TRUE(refuses({images(0)}, "the engine runs batches of 1 to 5, not 0"));
  EXPECT_TRUE(
      refuses({images(2).reshaped({2, 3, 11, 9})}, "must be float32 2x3x9x11 but is float32 2x3x11x9"));
  EXPECT_TRUE(refuses({images(2).converted(DataType::kUint8)}, "but is uint8 2x3x9x11"));
}

TEST(Context, ReusesOutputsUnlessTheyAreItsInputs) {
  GraphWriter writer;
  writer.output(writer.add(Slice{{-1}, {INT64_MIN}, {1}, {-1}}, {writer.input({1, 3})}));
  Context context(build(writer));
  const std::vector inputs = {floats({1, 3}, {1, 2, 3})};
  std::vector<Tensor> outputs = inputs;
  context.run(inputs, outputs);
  EXPECT_TRUE(is_close(inputs[0], floats({1, 3}, {1, 2, 3}), 0));
  EXPECT_TRUE(is_close(outputs[0], floats({1, 3}, {3, 2, 1}), 0));
  const Tensor first = outputs[0];
  context.run(inputs, outputs);
  EXPECT_EQ(outputs[0].data(), first.data());
}

TEST(Context, TimesTheWholeAndEachLayer) {
  const Engine engine = build(small_network());
  const BenchmarkResult result = Context(engine).benchmark({.batch = 2, .seconds = 0.01, .profile = true});
  EXPECT_GT(result.min_ms, 0);
  EXPECT_LE(result.min_ms, result.median_ms);
  EXPECT_LE(result.median_ms, result.max_ms);
  ASSERT_EQ(result.layers.size(), engine.describe().layers.size());
  EXPECT_EQ(result.layers.back().info.shape[0], 2);
}

}  // namespace
}  // namespace kiln::test
