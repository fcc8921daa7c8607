#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/hash.h"
#include "builder/builder.h"
#include "builder/describe.h"
#include "engine/engine_state.h"
#include "engine/random_graph.h"
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"

namespace kiln::test {
namespace {

using nlohmann::json;
using Positions = std::vector<size_t>;
using Names = std::vector<std::string>;

/// data -> left -> relu ---+-> joined -+-> last -> flat
/// data -> right -> alias -+           +-> part, the channels of right -> side
Graph branching_graph() {
  Graph graph;
  const auto add = [&](const std::string& name, const Op& op, const ValueIds& inputs) {
    const ValueId result = graph.add_node(name, op, inputs);
    graph.values[result].name = name + "_out";
    graph.nodes.back().source_layers = {name};
    return result;
  };
  const auto conv = [&](const std::string& name, ValueId x, int64_t from, int64_t to) {
    const auto random = [&](const Shape& shape) {
      return graph.add_constant(random_tensor(DataType::kFloat32, shape, graph.values.size()));
    };
    return add(name, Conv{}, {x, random({to, from, 1, 1}), random({to})});
  };
  const ValueId data = graph.add_input("data", {kOpenSize, 16, 3, 5});
  const ValueId left = add("relu", Unary{{UnaryFunction::kRelu}}, {conv("left", data, 16, 32)});
  const ValueId right = add("alias", Unary{}, {conv("right", data, 16, 16)});
  const ValueId joined = add("joined", Concat{}, {left, right});
  graph.add_output(add("flat", Reshape{{0, -1}}, {conv("last", joined, 48, 16)}));
  graph.add_output(conv("side", add("part", Slice{{32}, {48}, {1}}, {joined}), 16, 16));
  return graph;
}

BuildOptions batch_of_2() { return {.device = "cpu", .shapes = {{"data", {2, 16, 3, 5}}}}; }

Engine branching_engine() { return build_engine(ImportedModel{branching_graph()}, batch_of_2()); }

Names sources_of(const Description& description, std::string_view layer) {
  Names names;
  for (const size_t source : description.layers[description.layer_index(layer)].reads_layers)
    names.push_back(description.layers[source].name);
  return names;
}

std::map<std::string, int64_t> parts_of(const FileUsage& file) {
  std::map<std::string, int64_t> parts;
  int64_t sum = 0;
  for (const auto& [name, bytes] : file.parts) sum += parts[name] = bytes;
  EXPECT_EQ(sum, file.bytes);
  int64_t weights = 0;
  for (const WeightInfo& weight : file.weights) weights += weight.bytes;
  EXPECT_EQ(weights, parts.at("weights"));
  return parts;
}

TEST(Description, OfALayerHasItsTensorsAndTraffic) {
  for (const Description& description :
       {branching_engine().describe(), describe_graph(branching_graph(), batch_of_2())}) {
    const LayerInfo& last = description.layers[description.layer_index("last")];
    ASSERT_EQ(last.inputs.size(), 1);
    EXPECT_EQ(last.inputs[0].name, "joined_out");
    EXPECT_EQ(last.inputs[0].shape, (Shape{2, 48, 3, 5}));
    EXPECT_EQ(last.outputs.at(0).name, "last_out");
    EXPECT_EQ(last.outputs[0].layer, description.layer_index("last"));
    EXPECT_EQ(last.multiply_adds, 30 * 48 * 16);
    EXPECT_EQ(last.weight_bytes, 4 * (48 * 16 + 16));
    EXPECT_EQ(last.moved_bytes, 4 * 30 * (48 + 16) + last.weight_bytes);
  }
}

TEST(Description, OfAModelHasItsEdges) {
  const Description description = describe_graph(branching_graph(), batch_of_2());
  EXPECT_EQ(description.layers[description.layer_index("right")].reads_inputs, Positions{0});
  EXPECT_EQ(sources_of(description, "joined"), (Names{"relu", "alias"}));
  EXPECT_EQ(sources_of(description, "side"), Names{"part"});
  EXPECT_TRUE(description.file.parts.empty());
}

TEST(Description, OfAnEngineFollowsEdgesThroughViewsAndConcatenations) {
  const Description description = branching_engine().describe();
  EXPECT_EQ(sources_of(description, "last"), (Names{"left", "right"}));
  EXPECT_EQ(sources_of(description, "side"), Names{"right"});
  EXPECT_EQ(description.layers[0].reads_inputs, Positions{0});
  EXPECT_EQ(sources_of(description, "left"), Names{description.layers[0].name})
      << "the copy to channels-last";
}

TEST(Description, FindsTensorsAndLayersByTheModelsNames) {
  const Description description = branching_engine().describe();
  const auto tensor = [&](std::string_view name) {
    return description.tensors[description.tensor_index(name)];
  };
  const size_t left = description.layer_index("left");
  for (const char* name : {"relu", "relu_out", "left_out"})
    EXPECT_EQ(description.layer_index(name), left) << name;
  EXPECT_TRUE(tensor("left_out").is_fused);
  EXPECT_EQ(tensor("left_out").shape, (Shape{2, 32, 3, 5}));
  EXPECT_FALSE(tensor("relu_out").is_fused);
  EXPECT_EQ(tensor("left").name, "relu_out");
  EXPECT_EQ(tensor("alias_out").name, "right_out") << "a layer that does nothing is dropped";
  EXPECT_EQ(tensor("joined").shape, (Shape{2, 48, 3, 5}));
  EXPECT_EQ(tensor("flat_out").shape, (Shape{2, 240}));
  EXPECT_EQ(tensor("flat_out").layer, description.layer_index("last"));
  EXPECT_EQ(description.tensor_index("data"), 0);

  EXPECT_TRUE(fails_with([&] { description.layer_index("joined"); }, "no one layer computes 'joined'",
                         Fault::kCaller));
  EXPECT_TRUE(fails_with([&] { tensor("rigth_out"); },
                         "no tensor called 'rigth_out'; near to that: 'right_out'", Fault::kCaller));
  EXPECT_TRUE(fails_with([&] { description.layer_index(""); }, "no layer called ''", Fault::kCaller));
}

TEST(Description, FindsInputsAndOutputsByName) {
  const Engine engine = branching_engine();
  EXPECT_EQ(engine.input_index("data"), 0);
  EXPECT_EQ(engine.output_index("side_out"), 1);
  EXPECT_TRUE(fails_with([&] { engine.output_index("data"); },
                         "no output called 'data'; it has 'flat_out', 'side_out'", Fault::kCaller));
}

TEST(Description, HasABufferForAConcatenation) {
  const Description description = branching_engine().describe();
  const auto joined = std::ranges::find(description.arena.buffers, Names{"relu_out", "right_out"},
                                        &ArenaUsage::Buffer::tensors);
  ASSERT_NE(joined, description.arena.buffers.end());
  EXPECT_EQ(joined->bytes, 4 * 30 * 48);
  EXPECT_EQ(joined->first_layer, description.layer_index("left"));
  EXPECT_EQ(joined->last_layer, description.layer_index("side"));
}

/// Every element that an operand touches.
std::vector<std::pair<int, int64_t>> elements_of(const Operand& operand, int64_t batch) {
  const Shape shape = at_batch(operand.shape, batch);
  std::vector<std::pair<int, int64_t>> elements;
  if (operand.buffer < 0 || element_count(shape) == 0) return elements;
  Ints index(shape.size());
  do {
    int64_t position = operand.offset.at(batch);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      position += index[axis] * operand.strides[axis].at(batch);
    elements.emplace_back(operand.buffer, position);
  } while (next_index(index, shape));
  return elements;
}

void expect_every_edge(const Description& description, const Plan& plan) {
  std::map<std::pair<int, int64_t>, size_t> writers;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    std::set<size_t> expected;
    for (const Operand& input : plan.steps[i].inputs) {
      for (const auto& element : elements_of(input, plan.max_batch)) {
        if (const auto writer = writers.find(element); writer != writers.end())
          expected.insert(writer->second);
      }
    }
    EXPECT_TRUE(std::ranges::includes(description.layers[i].reads_layers, expected)) << plan.steps[i].name;
    for (const auto& element : elements_of(plan.steps[i].outputs[0], plan.max_batch)) writers[element] = i;
  }
}

void expect_sound_arena(const Description& description) {
  const ArenaUsage& arena = description.arena;
  int64_t peak = 0;
  for (size_t layer = 0; layer < description.layers.size(); ++layer) {
    std::map<int64_t, int64_t> live;
    for (const ArenaUsage::Buffer& buffer : arena.buffers) {
      if (buffer.first_layer > layer || layer > buffer.last_layer) continue;
      EXPECT_TRUE(live.emplace(buffer.offset, buffer.bytes).second);
    }
    int64_t end = 0;
    int64_t sum = 0;
    for (const auto& [offset, bytes] : live) {
      EXPECT_LE(std::exchange(end, offset + bytes), offset);
      sum += bytes;
    }
    EXPECT_LE(end, description.arena_bytes);
    EXPECT_TRUE(layer != arena.peak_layer || sum == arena.peak_bytes);
    peak = std::max(peak, sum);
  }
  EXPECT_EQ(arena.peak_bytes, peak);
  EXPECT_GE(arena.fragmentation_bytes, 0);
  EXPECT_EQ(arena.fragmentation_bytes % kArenaAlignment, 0);
  EXPECT_EQ(arena.peak_bytes + arena.alignment_bytes + arena.fragmentation_bytes, description.arena_bytes);
}

TEST(Description, OfTangledNetworksMatchesTheirMemory) {
  const CapturedLog notes;
  for (int64_t seed = 0; seed < random_graph_count(60); ++seed) {
    SCOPED_TRACE(seed);
    const GraphWriter writer = random_graph(seed, 1 + seed % 3);
    BuildOptions options = {.device = "cpu"};
    for (size_t i = 0; i < writer.input_shapes().size(); ++i)
      options.shapes.emplace(writer.graph().inputs[i].name, writer.input_shapes()[i]);
    const Engine engine = build_engine(ImportedModel{writer.graph()}, options);
    const Description description = engine.describe();
    expect_every_edge(description, state_of(engine)->planned().plan);
    expect_sound_arena(description);
  }
}

TEST(FileUsage, IsTheSameBeforeSavingAndAfterLoading) {
  const TemporaryFolder folder;
  const Engine engine = branching_engine();
  engine.save(folder / "e");
  const FileUsage file = engine.describe().file;
  EXPECT_EQ(file.bytes, std::filesystem::file_size(folder / "e"));
  EXPECT_EQ(parts_of(file), parts_of(Engine::load(folder / "e").describe().file));
  EXPECT_EQ(parts_of(file).at("weights"), 4 * (17 * 32 + 17 * 16 + 49 * 16 + 17 * 16));
  EXPECT_EQ(file.weights.at(0).layer, "left");
  EXPECT_EQ(file.weights[0].shape, (Shape{32, 16, 1, 1}));
}

/// An engine file as docs/engine-format.md lays it out.
std::string assemble(const std::string& description, const std::string& data) {
  const auto word = [](uint64_t number) { return std::string(reinterpret_cast<const char*>(&number), 8); };
  const size_t start = round_up(32 + std::ssize(description), 64);
  std::string file = std::string("KILNENG\0", 8) + word(1) + word(start + data.size() + 8) +
                     word(description.size()) + description;
  file.resize(start);
  file += data;
  return file + word(checksum(std::vector<std::string_view>{file}));
}

TEST(FileUsage, MeasuresAFileAsAnotherReleaseSpelledIt) {
  // It has 4 weights and 2 biases.
  const EngineContents contents = read_engine_file(source_path("tests/engine/data/version1.engine"));
  json description = json::parse(file_outline(contents).description);
  for (json& value : description["graph"]["values"]) {
    if (value.contains("constant")) value["constant"]["offset"] = 0;
  }
  const std::string recipe = R"( "rec\u0069pe" : {"note": "a \"quote, a } and a \\"},)";
  const std::string graph = "\n\"graph\": " + description["graph"].dump(2) +
                            ",\"input_shapes\":" + description["input_shapes"].dump() + ',';
  const std::string news = R"("news": [{"graph": 1}, 2],)";
  const std::string plan = "\"plans\": []\n}\n";
  const std::string text = '{' + recipe + graph + news + plan;

  const TemporaryFolder folder;
  const std::string bytes = assemble(text, std::string(64 + 100, '\0'));
  const FileUsage file = Engine::load(folder.write("e", bytes)).describe().file;
  const int64_t weights = 8;  // The larger of the two constants that now share their place.
  const std::map<std::string, int64_t> expected = {
      {"header", 32},
      {"recipe", 1 + recipe.size()},
      {"graph", graph.size()},
      {"plan", plan.size()},
      {"weights", weights},
      {"kernels", 0},
      {"padding", (64 - (32 + text.size()) % 64) % 64 + 64 - weights},
      {"checksum", 8},
      {"other", news.size() + 100}};
  EXPECT_EQ(parts_of(file), expected);
  EXPECT_EQ(file.bytes, bytes.size());
}

}  // namespace
}  // namespace kiln::test
