// Damaged UFF graphs. What good ones compute is tested end to end, against NumPy.
#include "graph/evaluate.h"
#include "importers/tao/import.h"
#include "importers/uff/import.h"
#include "support/support.h"
#include "uff/schema.pb.h"

namespace kiln::test {
namespace {

namespace schema = uff::schema;

class UffFile : public ::testing::Test {
 protected:
  UffFile() { set(node("Input", "x"), "shape", {-1, 4, 4, 2}); }

  schema::Node& node(const std::string& operation, const std::string& id,
                     const std::vector<std::string>& inputs = {}) {
    schema::Node& added = *graph_.add_nodes();
    added.set_operation(operation);
    added.set_id(id);
    for (const std::string& input : inputs) added.add_inputs(input);
    return added;
  }
  static schema::Data& field(schema::Node& node, const std::string& name) {
    schema::Entry& entry = *node.add_fields();
    entry.set_key(name);
    return *entry.mutable_value();
  }
  static void set(schema::Node& node, const std::string& name, const Ints& values) {
    field(node, name).mutable_integers()->mutable_values()->Add(values.begin(), values.end());
  }
  void zeros(const std::string& id, const Shape& shape, size_t bytes) {
    schema::Node& constant = node("Const", id);
    set(constant, "shape", shape);
    field(constant, "values").set_blob(std::string(bytes, '\0'));
  }
  schema::Node& conv(const Ints& data_order) {
    zeros("w", {3, 3, 2, 2}, 144);
    schema::Node& layer = node("Conv", "conv", {"x", "w"});
    set(layer, "strides", {1, 1});
    schema::Orders& orders = *field(layer, "inputs_orders").mutable_orders();
    for (const Ints& places : {data_order, Ints{2, INT32_MAX, 1, 0}}) {
      schema::Order::Entry& entry = *orders.add_values()->add_entries();
      entry.set_key(-1);
      entry.mutable_places()->mutable_values()->Add(places.begin(), places.end());
    }
    return layer;
  }

  std::string bytes() const {
    schema::MetaGraph file;
    *file.add_graphs() = graph_;
    return "\x08\x01\x10\x01" + file.SerializeAsString();
  }
  static Graph import(const std::string& contents) {
    Graph graph = uff::read_model({"a.uff", contents}).graph;
    verify(graph);
    return graph;
  }
  ::testing::AssertionResult is_refused(std::string_view part) const {
    return fails_with([&] { import(bytes()); }, part);
  }

 private:
  schema::Graph graph_;
};

TEST_F(UffFile, WithoutMarksTheUnreadNodesAreOutputs) {
  node("Flatten", "flat", {"copy:0"});
  node("Identity", "copy", {"x"});
  const Graph graph = import(bytes());
  ASSERT_EQ(graph.outputs.size(), 1);
  EXPECT_EQ(graph.outputs[0].name, "flat");
  EXPECT_EQ(graph.inputs[0].shape, (Shape{kOpenSize, 4, 4, 2}));
}

TEST_F(UffFile, NodesThatNoOutputNeedsMayBeUnsupported) {
  node("_Assert", "check", {"x"});
  node("Flatten", "flat", {"x"});
  node("MarkOutput", "mark", {"flat"});
  EXPECT_EQ(import(bytes()).nodes.size(), 1);
}

TEST_F(UffFile, DeepChainsNeedNoDeepStack) {
  constexpr int kDepth = 100'000;
  for (int i = kDepth; i > 0; --i) node("Identity", std::to_string(i), {i > 1 ? std::to_string(i - 1) : "x"});
  EXPECT_EQ(import(bytes()).nodes.size(), kDepth);
}

TEST_F(UffFile, UnsupportedOperationsAreListedAtOnce) {
  node("_Glaze", "a", {"x"});
  node("_Anneal", "b", {"a"});
  node("_Glaze", "c", {"b"});
  EXPECT_TRUE(
      is_refused("a.uff: these operations are not supported: _Anneal (1 node, 'b'); _Glaze (2 nodes"));
}

TEST_F(UffFile, Cycle) {
  node("Concat", "a", {"x", "b"});
  node("Identity", "b", {"a"});
  node("MarkOutput", "mark", {"a"});
  EXPECT_TRUE(is_refused("Identity 'b': it is part of a cycle"));
}

TEST_F(UffFile, UnknownInput) {
  node("Identity", "a", {"ghost"});
  EXPECT_TRUE(is_refused("Identity 'a': its input 'ghost' is not in the graph"));
}

TEST_F(UffFile, UnknownOutput) {
  node("Identity", "a", {"x:1"});
  EXPECT_TRUE(is_refused("Identity 'a': 'x' has no output 1"));
}

TEST_F(UffFile, RepeatedId) {
  node("Identity", "x");
  EXPECT_TRUE(is_refused("two nodes have the id 'x'"));
}

TEST_F(UffFile, TooFewInputs) {
  node("Conv", "conv", {"x"});
  EXPECT_TRUE(is_refused("Conv 'conv': it needs 2 inputs but has 1"));
}

TEST_F(UffFile, MissingData) {
  field(node("Const", "w"), "values").set_reference("weights_w");
  EXPECT_TRUE(is_refused("Const 'w': its data 'weights_w' is missing"));
}

TEST_F(UffFile, ConstantOfTheWrongLength) {
  zeros("w", {1 << 20, 1 << 10}, 8);
  node("Identity", "a", {"w"});
  EXPECT_TRUE(is_refused("needs 4294967296 bytes, but it has 8"));
}

TEST_F(UffFile, BadFunctions) {
  schema::Node& unary = node("Unary", "a", {"x"});
  EXPECT_TRUE(is_refused("Unary 'a': it lacks the field 'func'"));
  schema::Data& function = field(unary, "func");
  function.set_integer(1);
  EXPECT_TRUE(is_refused("its field 'func' must hold text"));
  function.set_text("glaze");
  EXPECT_TRUE(is_refused("the function 'glaze' is not supported"));
  function.set_text("pow");
  EXPECT_TRUE(is_refused("left out the exponent"));
}

TEST_F(UffFile, DescendingOrder) {
  conv({0, 3, INT32_MIN, 1});
  EXPECT_TRUE(is_refused("is not a supported order of 4 axes"));
}

TEST_F(UffFile, AnyChangedByteGivesAGraphOrAnInputError) {
  conv({0, 2, INT32_MAX, 1});
  set(node("Concat", "join", {"conv", "conv"}), "axis", {3});
  node("MarkOutput", "mark", {"join"});
  const std::string good = bytes();
  int refused = 0;
  for (size_t place = 0; place < good.size(); ++place) {
    for (const int bit : {0x01, 0x04, 0x80}) {
      std::string changed = good;
      changed[place] = static_cast<char>(changed[place] ^ bit);
      try {
        Graph graph = import(changed);
        infer_shapes(graph, std::vector<Shape>(graph.inputs.size(), {1, 4, 4, 2}));
      } catch (const Error& error) {
        EXPECT_EQ(error.fault(), Fault::kInput) << error.what();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(EtltFile, IsToldFromOtherFilesThatStartWithZeros) {
  const Tensor numbers = random_tensor(DataType::kFloat32, {64}, 1);
  const std::string noise(static_cast<const char*>(numbers.data()), numbers.byte_size());
  const std::string zero(4, '\0');
  EXPECT_TRUE(tao::recognises(zero + noise));
  EXPECT_TRUE(tao::recognises(std::string("\x05\0\0\0Input", 9) + noise));
  EXPECT_FALSE(tao::recognises(std::string(256, '\0')));
  const std::string darknet_header = zero + std::string("\x02\0\0\0", 4) + zero + zero + zero;
  EXPECT_FALSE(tao::recognises(darknet_header + noise));
}

}  // namespace
}  // namespace kiln::test
