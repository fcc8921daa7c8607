#include "importers/onnx_cases.h"

#include <atomic>
#include <ranges>
#include <set>

#include "base/thread_pool.h"
#include "graph/ops/reshaping.h"
#include "importers/onnx/tensors.h"
#include "onnx/schema.pb.h"
#include "support/support.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

/// What ONNX's own runner allows.
constexpr double kTolerance = 1e-3;

/// So many cases of ONNX 1.12, which Debian 12 has, use only what is supported.
constexpr int kFewestSupported = 584;

constexpr std::string_view kLeftOut[] = {
    // Pooling takes only floats.
    "node/test_maxpool_2d_uint8",
    // These align the corners of an output of fractional size. Like ONNX Runtime, we align the real ones.
    "node/test_resize_downsample_scales_cubic_align_corners",
    "node/test_resize_downsample_scales_linear_align_corners",
};

fs::path cases_folder() {
  const char* folder = std::getenv("KILN_ONNX_TESTDATA");
  return folder != nullptr ? folder : "/usr/share/libonnx-testdata/data";
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(cases_folder() / suite)) {
      names.push_back((suite / entry.path().filename()).string());
    }
  }
  return names;
}

std::vector<Tensor> read_tensors(const fs::path& folder, std::string_view kind, size_t count) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < count; ++i) {
    const FileContents file = read_file(folder / fmt::format("{}_{}.pb", kind, i));
    onnx::schema::Tensor stored;
    KILN_CHECK(stored.ParseFromArray(file.bytes.data(), static_cast<int>(file.bytes.size())));
    tensors.push_back(onnx::TensorReader(folder).read(stored));
  }
  return tensors;
}

/// Makes constants of the inputs whose contents some parameter depends on.
void freeze_parameters(Graph& graph, std::vector<Tensor>& inputs) {
  std::set<ValueId> needed;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (const Parameter& parameter : node.parameters) needed.insert(parameter.value);
    if (!needed.contains(node.outputs[0]) || node.op.as<ShapeOf>() != nullptr) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
  }
  for (auto i = std::ssize(inputs); i-- > 0;) {
    if (!needed.contains(graph.inputs[i].value)) continue;
    Value& value = graph.values[graph.inputs[i].value];
    value.type = compute_type(inputs[i].type());
    value.shape = inputs[i].shape();
    value.constant = inputs[i];
    graph.inputs.erase(graph.inputs.begin() + i);
    inputs.erase(inputs.begin() + i);
  }
}

/// Nothing if the importer refuses the model.
std::optional<OnnxCase> load_case(const std::string& name) {
  OnnxCase loaded = {name};
  try {
    loaded.model = import_model(cases_folder() / name / "model.onnx", {}, MissingWeights::kRefuse);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::kInput) << error.what();
    EXPECT_NE(std::string_view(error.what()).find("supported"), std::string_view::npos) << error.what();
    return std::nullopt;
  }
  const fs::path data = cases_folder() / name / "test_data_set_0";
  loaded.inputs = read_tensors(data, "input", loaded.model.graph.inputs.size());
  loaded.outputs = read_tensors(data, "output", loaded.model.graph.outputs.size());
  freeze_parameters(loaded.model.graph, loaded.inputs);
  return loaded;
}

void expect_case_passes(const OnnxCase& loaded, const RunOnnxCase& run) {
  const std::vector<Tensor> outputs = run(loaded);
  ASSERT_EQ(outputs.size(), loaded.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& expected = loaded.outputs[i];
    EXPECT_EQ(to_string(compute_type(outputs[i].type())), to_string(compute_type(expected.type())));
    EXPECT_TRUE(is_close(outputs[i], expected, is_float(expected.type()) ? kTolerance : 0)) << "output " << i;
  }
}

}  // namespace

void expect_onnx_cases_pass(const RunOnnxCase& run) {
  if (!fs::is_directory(cases_folder())) GTEST_SKIP() << "libonnx-testdata is not installed";
  std::atomic<int> supported = 0;
  const std::vector<std::string> names = case_names();
  // On a GPU most of the time goes into compiling.
  ThreadPool().for_each(std::ssize(names), [&](int64_t index, int /*thread*/) {
    if (std::ranges::count(kLeftOut, names[index]) > 0) return;
    SCOPED_TRACE(names[index]);
    try {
      const std::optional<OnnxCase> loaded = load_case(names[index]);
      if (!loaded) return;
      ++supported;
      expect_case_passes(*loaded, run);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  });
  EXPECT_GE(supported, kFewestSupported);
}

}  // namespace kiln::test
