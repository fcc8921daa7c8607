#include "importers/onnx_cases.h"

#include <iostream>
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

/// So many of the 932 node cases of ONNX 1.12, which Debian 12 has, use only what is supported.
constexpr int kFewestPassing = 697;

constexpr std::string_view kLeftOut[] = {
    // These align the corners of an output of fractional size. Like ONNX Runtime, we align the real ones.
    "node/test_resize_downsample_scales_cubic_align_corners",
    "node/test_resize_downsample_scales_linear_align_corners",
};

fs::path cases_folder() {
  const char* folder = std::getenv("KILN_ONNX_TESTDATA");
  return folder != nullptr ? folder : "/usr/share/libonnx-testdata/data";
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
    const auto is_needed = [&](ValueId output) { return needed.contains(output); };
    if (std::ranges::none_of(node.outputs, is_needed) || node.op.as<ShapeOf>() != nullptr) continue;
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

/// Whether the message blames one of the model's operators, or a type.
bool refuses_by_name(const fs::path& path, const std::string& message) {
  const FileContents file = read_file(path);
  onnx::schema::Model model;
  KILN_CHECK(model.ParseFromArray(file.bytes.data(), static_cast<int>(file.bytes.size())));
  std::vector<std::string> names = {"its type is a sequence", "its type is an optional"};
  for (int element = 1; element <= onnx::schema::Tensor::Element_MAX; ++element)
    names.push_back(fmt::format("the element type {} ", onnx::schema::Tensor::Element_Name(element)));
  for (const onnx::schema::Node& node : model.graph().node()) {
    names.push_back(node.op_type() + " (");  // In the list of unknown operators.
    names.push_back(node.op_type() + " '");  // Before the attribute or output that is at fault.
  }
  const auto says = [&](const std::string& part) { return message.find(part) != std::string::npos; };
  return says("supported") && std::ranges::any_of(names, says);
}

/// Nothing if the importer refuses the model.
std::optional<OnnxCase> load_case(const std::string& name) {
  const fs::path path = cases_folder() / name / "model.onnx";
  OnnxCase loaded = {name};
  try {
    loaded.model = import_model(path, {}, MissingWeights::kRefuse);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::kInput) << error.what();
    EXPECT_TRUE(refuses_by_name(path, error.what())) << error.what();
    return std::nullopt;
  }
  const fs::path data = cases_folder() / name / "test_data_set_0";
  loaded.inputs = read_tensors(data, "input", loaded.model.graph.inputs.size());
  loaded.outputs = read_tensors(data, "output", loaded.model.graph.outputs.size());
  freeze_parameters(loaded.model.graph, loaded.inputs);
  return loaded;
}

::testing::AssertionResult gives_its_outputs(const OnnxCase& loaded, const RunOnnxCase& run) {
  const std::vector<Tensor> outputs = run(loaded);
  if (outputs.size() != loaded.outputs.size())
    return ::testing::AssertionFailure() << outputs.size() << " outputs";
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& expected = loaded.outputs[i];
    if (compute_type(outputs[i].type()) != compute_type(expected.type()))
      return ::testing::AssertionFailure() << "output " << i << " is " << to_string(outputs[i].type());
    ::testing::AssertionResult close =
        is_close(outputs[i], expected, is_float(expected.type()) ? kTolerance : 0);
    if (!close) return close << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

enum class Outcome { kPassed, kRefused, kLeftOut, kFailed };

Outcome check_case(const std::string& name, const RunOnnxCase& run) {
  if (std::ranges::count(kLeftOut, name) > 0) return Outcome::kLeftOut;
  SCOPED_TRACE(name);
  try {
    const std::optional<OnnxCase> loaded = load_case(name);
    if (!loaded) return Outcome::kRefused;
    const ::testing::AssertionResult result = gives_its_outputs(*loaded, run);
    if (result) return Outcome::kPassed;
    ADD_FAILURE() << result.message();
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
  return Outcome::kFailed;
}

/// Returns how many passed.
int64_t check_suite(const std::string& suite, const RunOnnxCase& run) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(cases_folder() / suite))
    names.push_back((suite / entry.path().filename()).string());
  std::vector<Outcome> outcomes(names.size());
  // On a GPU most of the time goes into compiling.
  ThreadPool().for_each(std::ssize(names),
                        [&](int64_t i, int /*thread*/) { outcomes[i] = check_case(names[i], run); });

  const auto count = [&](Outcome outcome) { return std::ranges::count(outcomes, outcome); };
  std::cout << fmt::format("Of {} {} cases, {} pass, {} are refused by name, {} are left out and {} fail.\n",
                           names.size(), suite, count(Outcome::kPassed), count(Outcome::kRefused),
                           count(Outcome::kLeftOut), count(Outcome::kFailed));
  return count(Outcome::kPassed);
}

}  // namespace

void expect_onnx_cases_pass(const RunOnnxCase& run) {
  if (!fs::is_directory(cases_folder())) GTEST_SKIP() << "libonnx-testdata is not installed";
  EXPECT_GE(check_suite("node", run), kFewestPassing);
  for (const char* suite : {"pytorch-converted", "pytorch-operator", "simple"})
    EXPECT_GT(check_suite(suite, run), 0);
}

}  // namespace kiln::test
