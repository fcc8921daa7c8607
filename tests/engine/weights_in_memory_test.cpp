// A loaded engine holds its weights once, and outlives its file.
#include <fstream>

#include "backends/harness.h"
#include "base/file.h"
#include "builder/builder.h"
#include "kiln/diff.h"
#include "kiln/verify.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

class WeightsInMemory : public ::testing::Test {
 protected:
  static constexpr int64_t kChannels = 512;
  static constexpr int64_t kLayerBytes = kChannels * kChannels * sizeof(float);

  /// Saves a chain of pointwise layers, and returns what it makes of `x`.
  Tensor save(int layers, bool has_open_size = false) const {
    GraphWriter writer;
    ValueId value = writer.input(x.shape());
    if (has_open_size) writer.graph().inputs[0].shape[3] = kOpenSize;
    const Conv relu = {.epilogue = {{UnaryFunction::kRelu}}};
    for (int i = 0; i < layers; ++i) value = writer.conv(relu, value, {kChannels, kChannels, 1, 1});
    writer.output(value);
    const Engine engine =
        build_engine(ImportedModel{writer.graph()}, {.device = "cpu", .shapes = {{"input0", x.shape()}}});
    engine.save(path);
    return Context(engine).run({&x, 1})[0];
  }

  const Tensor x = random_tensor(DataType::kFloat32, {1, kChannels, 2, 3}, 1);
  const TemporaryFolder folder;
  const fs::path path = folder / "model.engine";
};

TEST_F(WeightsInMemory, ARunNeverTouchesTheFile) {
  const Tensor expected = save(3);
  const Engine engine = Engine::load(path);
  Context context(engine);
  fs::resize_file(path, 0);
  EXPECT_TRUE(same_contents(context.run({&x, 1})[0], expected));
  EXPECT_TRUE(same_contents(Context(engine).run({&x, 1})[0], expected));
  EXPECT_EQ(engine.describe().layers.back().shape, x.shape());
}

TEST_F(WeightsInMemory, ComeBackFromAFileThatWasReplaced) {
  save(3);
  const FileContents original = read_file(path);
  const Engine engine = Engine::load(path);
  const Context context(engine);
  save(2);
  engine.save(path);
  EXPECT_TRUE(read_file(path).bytes == original.bytes);
}

TEST_F(WeightsInMemory, AFileThatWasOverwrittenIsAnError) {
  save(3);
  const Engine engine = Engine::load(path);
  const Context context(engine);
  std::fstream(path, std::ios::in | std::ios::out).seekp(kLayerBytes / 2) << "other weights";
  EXPECT_TRUE(fails_with([&] { engine.save(folder / "copy"); }, "model.engine: it was overwritten"));
  fs::resize_file(path, 0);
  EXPECT_TRUE(fails_with([&] { diff_engines(engine, engine); }, "model.engine: it was overwritten"));
  EXPECT_TRUE(fails_with([&] { verify_engine(engine); }, "model.engine: it was overwritten"));
}

TEST_F(WeightsInMemory, StayForAnEngineThatTakesOtherSizes) {
  save(3, true);
  const Tensor wider = random_tensor(DataType::kFloat32, {1, kChannels, 2, 5}, 2);
  const Tensor expected = Context(Engine::load(path)).run({&wider, 1})[0];
  Context context(Engine::load(path));
  fs::resize_file(path, 0);
  EXPECT_TRUE(same_contents(context.run({&wider, 1})[0], expected));
}

TEST_F(WeightsInMemory, AnEngineThatKeepsThemClosesItsFile) {
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  save(3, true);
  const auto before = open_files();
  const Engine engine = Engine::load(path);
  EXPECT_EQ(open_files(), before);
}

}  // namespace
}  // namespace kiln::test
