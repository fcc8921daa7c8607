#include <fmt/ranges.h>

#include <fstream>

#include "base/file.h"
#include "graph/evaluate.h"
#include "importers/onnx/operators.h"
#include "importers/onnx_cases.h"
#include "onnx/schema.pb.h"
#include "support/support.h"

namespace kiln::test {
namespace {

namespace schema = onnx::schema;

TEST(OnnxCases, PassWithTheReferenceCode) {
  expect_onnx_cases_pass([](const OnnxCase& each) { return evaluate(each.model.graph, each.inputs); });
}

/// Each operator that has limits has a row, and the others share one for each first letter.
std::string operator_table() {
  std::map<char, std::vector<std::string_view>> complete;
  std::string limited;
  for (const onnx::Rule& rule : onnx::all_rules()) {
    if (rule.limits.empty()) {
      complete[rule.op_type[0]].push_back(rule.op_type);
    } else {
      limited += fmt::format("| {} | {} |\n", rule.op_type, rule.limits);
    }
  }
  std::string table = "| Operators | Limits |\n|---|---|\n";
  for (const auto& [letter, names] : complete) table += fmt::format("| {} | |\n", fmt::join(names, ", "));
  return table + limited;
}

TEST(OnnxOperators, HaveOneRuleEach) {
  const std::span<const onnx::Rule> rules = onnx::all_rules();
  const auto repeated = std::ranges::adjacent_find(rules, {}, &onnx::Rule::op_type);
  EXPECT_TRUE(repeated == rules.end()) << repeated->op_type;
}

TEST(OnnxOperators, AreThoseOfTheDocs) {
  const std::filesystem::path path = source_path("docs/onnx.md");
  const std::string page(read_file(path).bytes);
  const size_t table = page.find("| Operators |");
  ASSERT_NE(table, std::string::npos);
  const std::string current = page.substr(0, table) + operator_table() +
                              page.substr(std::min(page.find("\n\n", table), page.size() - 1) + 1);
  if (std::getenv("KILN_UPDATE_DOCS") != nullptr) {
    std::ofstream(path) << current;
  } else {
    EXPECT_EQ(page, current) << "To write the table anew, run this test with KILN_UPDATE_DOCS=1.";
  }
}

/// A model from the input "x", of shape ?x2, to the output "y".
class Onnx : public ::testing::Test {
 protected:
  Onnx() {
    model.set_ir_version(8);
    model.add_opset_import()->set_version(13);
    schema::ValueInfo& input = *model.mutable_graph()->add_input();
    input.set_name("x");
    schema::TensorType& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(schema::Tensor::FLOAT);
    type.mutable_shape()->add_dim();
    type.mutable_shape()->add_dim()->set_dim_value(2);
    model.mutable_graph()->add_output()->set_name("y");
  }

  schema::Node& add_node(const std::string& type, const std::vector<std::string>& inputs,
                         const std::string& output) {
    schema::Node& node = *model.mutable_graph()->add_node();
    node.set_op_type(type);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(output);
    return node;
  }

  /// Makes y = x + w, and gives w, which has two floats and no data yet.
  schema::Tensor& add_sum() {
    add_node("Add", {"x", "w"}, "y");
    schema::Tensor& tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name("w");
    tensor.set_data_type(schema::Tensor::FLOAT);
    tensor.add_dims(2);
    return tensor;
  }

  static void set_entry(schema::Entry* entry, const std::string& key, const std::string& value) {
    entry->set_key(key);
    entry->set_value(value);
  }

  ImportedModel import_bytes(std::string_view bytes) const {
    return import_model(folder.write("models/m.onnx", bytes), {}, MissingWeights::kRefuse);
  }
  ImportedModel import() const { return import_bytes(model.SerializeAsString()); }
  ::testing::AssertionResult is_refused(std::string_view part) const {
    return fails_with([&] { import(); }, part);
  }
  std::vector<float> run(const std::vector<float>& x) const {
    return to_vector<float>(evaluate(import().graph, std::vector{floats({1, 2}, x)})[0]);
  }

  TemporaryFolder folder;
  schema::Model model;
};

TEST_F(Onnx, KeepsPortsAndMetadata) {
  add_node("Relu", {"x"}, "y");
  set_entry(model.add_metadata_props(), "names", "{0: 'cat'}");
  const ImportedModel imported = import();
  EXPECT_EQ(imported.graph.inputs[0].name, "x");
  EXPECT_EQ(imported.graph.inputs[0].shape, (Shape{kOpenSize, 2}));
  EXPECT_EQ(imported.graph.outputs[0].name, "y");
  EXPECT_EQ(imported.graph.metadata.at("format"), "onnx");
  EXPECT_EQ(imported.graph.metadata.at("onnx.names"), "{0: 'cat'}");
  EXPECT_EQ(imported.model_hash.size(), 32);
  EXPECT_EQ(imported.weights_hash, "");
}

TEST_F(Onnx, SortsNodes) {
  add_node("Neg", {"a"}, "y");
  add_node("Relu", {"x"}, "a");
  EXPECT_EQ(run({-1, 2}), (std::vector<float>{0, -2}));
}

TEST_F(Onnx, ListsAllUnsupportedOperatorsAtOnce) {
  add_node("LSTM", {"x"}, "a").set_name("memory");
  add_node("Loop", {"a"}, "b");
  add_node("Loop", {"b"}, "c");
  add_node("Relu", {"c"}, "y").set_domain("vendor");
  EXPECT_TRUE(
      is_refused("m.onnx: these operators are not supported: LSTM (1 node, 'memory'); Loop (2 nodes, "
                 "such as 'b'); vendor.Relu (1 node, 'y')"));
}

TEST_F(Onnx, RefusesAnUnknownAttribute) {
  schema::Attribute& attribute = *add_node("Relu", {"x"}, "y").add_attribute();
  attribute.set_name("slope");
  attribute.set_type(schema::Attribute::FLOAT);
  EXPECT_TRUE(is_refused("Relu 'y': the attribute 'slope' is not supported"));
}

TEST_F(Onnx, RefusesBrokenWiring) {
  EXPECT_TRUE(is_refused("output 'y': nothing produces the tensor 'y'"));
  schema::Node& node = add_node("Add", {"x"}, "y");
  EXPECT_TRUE(is_refused("Add 'y': it needs 2 inputs but has 1"));
  node.add_input("y");
  EXPECT_TRUE(is_refused("Add 'y': its inputs depend on a cycle"));
  node.set_input(1, "x");
  add_node("Relu", {"x"}, "y");
  EXPECT_TRUE(is_refused("the tensor 'y' has two sources"));
}

TEST_F(Onnx, SpeaksOfOpsetsThatItDoesNotKnow) {
  add_node("Relu", {"x"}, "y");
  model.mutable_opset_import(0)->set_version(0);
  EXPECT_TRUE(is_refused("its opset is 0, and the oldest that is supported is 1"));
  model.mutable_opset_import(0)->set_version(99);
  const CapturedLog log;
  import();
  EXPECT_TRUE(log.contains("its opset is 99"));
}

TEST_F(Onnx, RefusesFunctionsThatNeverEnd) {
  const auto define = [&](int number, int callee) {
    schema::Function& function = *model.add_functions();
    function.set_name(fmt::format("f{}", number));
    for (int call = 0; call < 2; ++call) {
      schema::Node& node = *function.add_node();
      node.set_op_type(fmt::format("f{}", callee));
      node.set_name(std::string(1000, 'n'));
    }
  };
  model.mutable_graph()->add_node()->set_op_type("f0");
  define(0, 0);
  EXPECT_TRUE(is_refused("the function 'f0' calls itself"));
  model.clear_functions();
  for (int number = 0; number < 50; ++number) define(number, number + 1);
  model.add_functions()->set_name("f50");
  EXPECT_TRUE(is_refused("its functions expand to more than 64 MiB"));
}

TEST_F(Onnx, ChecksTheSizeOfWeights) {
  schema::Tensor& weights = add_sum();
  weights.add_float_data(1);
  EXPECT_TRUE(is_refused("initializer 'w': its shape is 2 but it has 1 values"));
  weights.set_raw_data("12345");
  EXPECT_TRUE(is_refused("initializer 'w': its shape 2 needs 8 bytes but it has 5"));
}

TEST_F(Onnx, ReadsExternalDataOnlyFromItsOwnFolder) {
  const float stored[] = {0, 10, 20};
  const std::string_view bytes(reinterpret_cast<const char*>(stored), sizeof(stored));
  schema::Tensor& weights = add_sum();
  weights.set_data_location(1);
  set_entry(weights.add_external_data(), "location", "w.bin");
  set_entry(weights.add_external_data(), "offset", "4");
  EXPECT_TRUE(is_refused("its external data 'w.bin' is not a file beside the model"));
  folder.write("models/w.bin", bytes.substr(0, 8));
  EXPECT_TRUE(is_refused("it is 8 bytes at offset 4 of 'w.bin', which has only 8"));
  folder.write("models/w.bin", bytes);
  EXPECT_EQ(run({1, 2}), (std::vector<float>{11, 22}));
  EXPECT_EQ(import().weights_hash.size(), 32);

  folder.write("w.bin", bytes);
  weights.mutable_external_data(0)->set_value("../w.bin");
  EXPECT_TRUE(is_refused("lies outside the model's folder"));
}

TEST_F(Onnx, EveryCutIsReported) {
  add_sum().set_raw_data("12345678");
  const std::string bytes = model.SerializeAsString();
  for (size_t size = 3; size < bytes.size(); ++size) {
    EXPECT_TRUE(fails_with([&] { import_bytes(bytes.substr(0, size)); }, "cut off")) << size;
  }
}

TEST_F(Onnx, TakesNoWeightsFile) {
  const auto path = folder.write("m.onnx", model.SerializeAsString());
  EXPECT_TRUE(fails_with([&] { import_model(path, "w.weights", MissingWeights::kRefuse); },
                         "w.weights: no weights file is needed"));
}

TEST(ModelFile, OfAnotherKindIsNamed) {
  const TemporaryFolder folder;
  const auto is_refused = [&](const std::filesystem::path& path, std::string_view part) {
    return fails_with([&] { import_model(path, {}, MissingWeights::kZeros); }, part);
  };
  EXPECT_TRUE(is_refused(folder / "absent", "absent: cannot open: No such file"));
  EXPECT_TRUE(is_refused(folder.path(), "is a folder"));
  EXPECT_TRUE(is_refused(folder.write("empty", ""), "empty: the file is empty"));
  EXPECT_TRUE(
      is_refused(folder.write("a.onnx", "hello"), "a.onnx: this is not an ONNX model or a Darknet cfg"));
  EXPECT_TRUE(is_refused(folder.write("a.onnx", "\x89PNG\r\n"), "it looks like a PNG image"));
  EXPECT_TRUE(is_refused(folder.write("a.onnx", "version https://git-lfs.github.com"), "git lfs pull"));
  EXPECT_TRUE(is_refused(folder.write("a.onnx", "\n<!DOCTYPE html>"), "the download may have failed"));
  EXPECT_TRUE(is_refused(folder.write("a.onnx", std::string(64, '\0')), "nothing but zeros"));
}

}  // namespace
}  // namespace kiln::test
