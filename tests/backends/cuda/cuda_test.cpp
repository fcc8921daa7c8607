#include <cstdlib>

#include "backends/cuda/compiler.h"
#include "backends/harness.h"
#include "base/file.h"
#include "engine/device.h"
#include "engine/planner.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/reduction.h"
#include "passes/passes.h"

namespace kiln::test {
namespace {

const Window kSame3 = {.pads = {1, 1, 1, 1}};

Plan plan_in_fp16(GraphWriter writer, const Backend& backend) {
  infer_shapes(writer.graph(), writer.input_shapes());
  assign_fp16(writer.graph());
  return make_plan(lower_for_batches(writer.graph(), writer.input_shapes(), true), backend);
}

/// Short layers of every family, so that many overlap and the arena is reused at once.
GraphWriter residual_network(const Shape& input) {
  GraphWriter g;
  ValueId x = g.conv(Conv{kSame3}, g.input(input), {32, 3, 3, 3});
  for (int block = 0; block < 3; ++block) {
    ValueId y = g.conv(Conv{.epilogue = {{UnaryFunction::kTanh}}}, x, {64, 32, 1, 1});
    y = g.conv(Conv{kSame3, 64}, y, {64, 1, 3, 3});
    y = g.add(Pool{PoolKind::kAverage, {3, 3}, kSame3}, {y});
    x = g.conv(Conv{kSame3}, y, {32, 64, 3, 3}, x);
  }
  g.output(g.conv(Conv{}, x, {5, 32, 1, 1}));
  return g;
}

/// A plan on the GPU, with one input and one output.
class Runner {
 public:
  explicit Runner(const GraphWriter& writer)
      : backend_(create_backend(find_build_device("cuda"))),
        plan_(plan_in_fp16(writer, *backend_)),
        program_(backend_->load(plan_, backend_->compile(plan_, {}))),
        executor_(program_->create_executor(0)) {}

  Tensor run(const Tensor& input) {
    const int64_t batch = input.shape()[0];
    Tensor output(plan_.outputs[0].type, at_batch(plan_.outputs[0].shape, batch));
    const void* const inputs[] = {input.data()};
    void* const outputs[] = {output.data()};
    executor_->run(batch, inputs, outputs);
    return output;
  }

 private:
  std::unique_ptr<Backend> backend_;
  Plan plan_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Executor> executor_;
};

class CudaDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const std::string reason = obstacle([] { find_build_device("cuda"); }); !reason.empty())
      GTEST_SKIP() << reason;
  }
};

// Replaying one input would hide a kernel that reads too early, since the old values would be right.
TEST_F(CudaDevice, OverlappingKernelsGiveTheSameBitsForAlternatingInputs) {
  for (const Shape& shape : {Shape{1, 3, 24, 24}, Shape{3, 3, 120, 136}}) {
    Runner runner(residual_network(shape));
    const Tensor inputs[] = {random_tensor(DataType::kFloat32, shape, 1),
                             random_tensor(DataType::kFloat32, shape, 2)};
    const Tensor expected[] = {runner.run(inputs[0]), runner.run(inputs[1])};
    ASSERT_FALSE(same_contents(expected[0], expected[1]));
    for (int i = 0; i < 1000; ++i)
      ASSERT_TRUE(same_contents(runner.run(inputs[i % 2]), expected[i % 2])) << "run " << i;
  }
}

TEST_F(CudaDevice, TensorsMayHaveMoreElementsThanAnIntCounts) {
  // 2^31 + 2^25 features between the layers. Each sample is one value all over, and so is its result.
  const Shape shape = {65, 1, 512, 512};
  const auto network = [](const Shape& input) {
    GraphWriter g;
    const ValueId features = g.conv(Conv{}, g.input(input), {128, 1, 1, 1});
    const ValueId pooled = g.add(Pool{PoolKind::kMax, {2, 2}, {.strides = {2, 2}}},
                                 {g.conv(Conv{}, features, {128, 128, 1, 1})});
    g.output(g.add(Reduce{Reduction::kMin, {2, 3}}, {pooled}));
    return g;
  };
  const Tensor small = random_tensor(DataType::kFloat32, {shape[0], 1, 1, 1}, 0);
  const auto spread = [&](const Shape& size) {
    Tensor tensor(DataType::kFloat32, size);
    copy_strided(small, 0, {1, 0, 0, 0}, tensor);
    return tensor;
  };
  const Tensor reference_input = spread({shape[0], 1, 2, 2});
  const Tensor expected = evaluate(network(reference_input.shape()).graph(), {&reference_input, 1})[0];
  std::optional<Runner> runner;
  const std::string reason = obstacle([&] { runner.emplace(network(shape)); });
  if (reason.starts_with("cannot allocate")) GTEST_SKIP() << reason;
  ASSERT_EQ(reason, "");
  EXPECT_TRUE(is_close(runner->run(spread(shape)), expected, 6e-3));
}

TEST_F(CudaDevice, RunningOutOfMemoryIsAnError) {
  GraphWriter g;
  for (int i = 0; i < 8; ++i) g.output(g.conv(Conv{}, g.input({7, 4, 1 << 14, 1 << 14}), {4, 4, 1, 1}));
  EXPECT_TRUE(fails_with([&] { Runner{g}; }, "MiB on the", Fault::kSystem));
}

/// Has a cache folder of its own.
class CudaCompiler : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const char* old = std::getenv("XDG_CACHE_HOME")) old_cache_ = old;
    setenv("XDG_CACHE_HOME", folder_.path().c_str(), 1);
    if (const std::string reason = obstacle(cuda::compiler_version); !reason.empty()) GTEST_SKIP() << reason;
  }
  void TearDown() override { setenv("XDG_CACHE_HOME", old_cache_.c_str(), 1); }

  static MachineCode compile(const MachineCode& known = {}) {
    const cuda::Kernel kernel = {"empty", "extern \"C\" __global__ void empty() {}"};
    return cuda::compile_kernels({&kernel, 1}, 75, known);
  }
  std::filesystem::path entry(const MachineCode& code) const {
    return folder_ / "tensorkiln/kernels" / ("nvrtc-" + cuda::compiler_version()) / code.begin()->first;
  }

  TemporaryFolder folder_;
  std::string old_cache_;
};

TEST_F(CudaCompiler, TakesKernelsFromTheCacheAndReplacesDamagedOnes) {
  const MachineCode code = compile();
  const std::string whole(read_file(entry(code)).bytes);
  const auto written = std::filesystem::last_write_time(entry(code));
  EXPECT_EQ(compile(), code);
  EXPECT_EQ(std::filesystem::last_write_time(entry(code)), written);
  for (const size_t size : {size_t{0}, size_t{10}, whole.size() - 1}) {
    write_file(entry(code), whole.substr(0, size));
    EXPECT_EQ(compile(), code);
    EXPECT_EQ(read_file(entry(code)).bytes, whole);
  }
}

TEST_F(CudaCompiler, WarnsOfACacheThatCannotBeWritten) {
  folder_.write("tensorkiln", "a file where the folder should be");
  const CapturedLog log;
  EXPECT_TRUE(compile().begin()->second.starts_with("\177ELF"));
  EXPECT_TRUE(log.contains("compiled kernels are not cached"));
}

TEST_F(CudaCompiler, KeepsOnlyTheKnownKernelsThatItNeeds) {
  const MachineCode known = {{compile().begin()->first, "from an engine"}};
  MachineCode more = known;
  more["another"] = "unused";
  EXPECT_EQ(compile(more), known);
}

TEST_F(CudaCompiler, CompilesKernelsWithWideIndices) {
  const std::unique_ptr<Backend> backend = create_backend(find_build_device("sm_90"));
  GraphWriter g = residual_network({64, 3, 1024, 1024});
  const ValueId x = g.input({64, 1 << 13, 1 << 12});
  g.output(g.add(MatMul{}, {g.add(Reduce{Reduction::kMax, {1}}, {x}), g.input({64, 1 << 12, 1 << 13})}));
  EXPECT_GE(backend->compile(plan_in_fp16(g, *backend), {}).size(), 7);
}

TEST(CudaTargets, AnUnknownArchitectureIsRefusedWithTheKnownOnes) {
  EXPECT_TRUE(fails_with([] { find_build_device("sm_61"); }, "sm_75, sm_80", Fault::kCaller));
}

}  // namespace
}  // namespace kiln::test
