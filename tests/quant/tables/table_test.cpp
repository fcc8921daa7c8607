#include "quant/tables/table.h"

#include <bit>

#include "base/error.h"
#include "graph/ops/convolution.h"
#include "importers/import.h"
#include "support/support.h"

namespace kiln::test {
namespace {

using Scales = std::map<std::string, float>;
using Names = std::vector<std::string>;

constexpr std::string_view kHeader = "TRT-7000-EntropyCalibration2\n";

/// The first name gets the scale 1, the second 2, and so on.
std::string numbered(const Names& names, std::string_view header = kHeader) {
  std::string text(header);
  for (size_t i = 0; i < names.size(); ++i)
    text += fmt::format("{}: {:08x}\n", names[i], std::bit_cast<uint32_t>(static_cast<float>(i + 1)));
  return text;
}

/// TensorRT's names for layers of these types.
Names unnamed(const Names& types) {
  Names names;
  for (const std::string& type : types) {
    names.push_back(
        fmt::format("(Unnamed Layer* {}) [{}]_output{}", names.size(), type, type == "PluginV2" ? "_0" : ""));
  }
  return names;
}

/// An input and convolutions, one after the other.
Graph chain(const Names& names) {
  Graph graph = {.metadata = {{"format", "onnx"}}};
  const ValueId weights = graph.add_constant(floats({1, 1, 1, 1}, {1}), "weights");
  ValueId x = graph.add_input(names[0], {1, 1, 2, 2});
  for (const std::string& name : std::span(names).subspan(1)) x = graph.add_node(name, Conv{}, {x, weights});
  graph.add_output(x);
  return graph;
}

class Table : public ::testing::Test {
 protected:
  void import(std::string_view text) {
    model = import_model(folder.write("model", text), {}, MissingWeights::kZeros).graph;
  }
  Calibration read(std::string_view text) const { return read_table(folder.write("a.table", text), model); }
  Scales scales(std::string_view text) const { return read(text).scales; }
  ::testing::AssertionResult refuses(std::string_view text, std::string_view part) const {
    return fails_with([&] { read(text); }, part);
  }

  Graph model = chain({"x", "a", "b", "c", "d"});
  TemporaryFolder folder;
  CapturedLog log;
};

TEST_F(Table, ReadsEveryVersionWhateverItsLineEnds) {
  for (const std::string_view text : {
           "1\nx: 3f000000\na: 3e800000\n",
           "TRT-5105-EntropyCalibration2\na: 3e800000\nx: 3f000000",
           "\xEF\xBB\xBFTRT-100300-MinMaxCalibration\r\nx: 3F000000\r\n\r\na: 3e800000 \r\n\r\n",
           "\n \nx: 3f000000\na: 3e800000\n",
           "\xEF\xBB\xBF\r\n{\"tensor_scales\": {\r\n\"x\": 63.5,\r\n\"a\": 31.75}}",
       })
    EXPECT_EQ(scales(text), (Scales{{"x", 0.5}, {"a", 0.25}})) << text;
  EXPECT_TRUE(log.contains("ONNX names; matched 2 tensors from 2 entries; 2 of 4 layers"));
}

TEST_F(Table, NamesTheFileAndLineOfAFault) {
  EXPECT_TRUE(refuses("1\r\n\r\nx: 3f000000\r\na 3f000000\r\n", "a.table: line 4: expected 'NAME: SCALE'"));
  EXPECT_TRUE(refuses("1\nx: 0.5\n", "line 2: the scale of 'x' is '0.5'"));
  EXPECT_TRUE(refuses("1\nx: 03f000000\n", "line 2: the scale of 'x'"));
  EXPECT_TRUE(refuses("1\nx: 3f000000\nTRT-8001-EntropyCalibration2\n", "line 3: 'TRT-8001-Entropy"));
  EXPECT_TRUE(refuses("1\nkiln:float a%0: 3f800000\n", "line 2: 'a%0' has a '%'"));
  EXPECT_TRUE(refuses("[net]\n", "line 1: this is not a calibration table"));
  EXPECT_TRUE(refuses("\xFF\xFE\x31", "UTF-16"));
  EXPECT_TRUE(refuses(kHeader, "it lists no tensors"));
  EXPECT_TRUE(refuses("{\"tensor_scales\": {\n\"x\": 1,,\n}}", "a.table: line 2: its JSON is malformed"));
  EXPECT_TRUE(refuses("{\"tensor_scales\": {\n\n\"x\": 1", "line 3: its JSON is cut off"));
  EXPECT_TRUE(refuses(R"({"tensor_scales": {"x": "1"}})", "the range of 'x' is of type string"));
  EXPECT_TRUE(refuses(R"({"tensor_scales": {"x": 1e999}})", "too large"));
  EXPECT_TRUE(refuses(R"({"scales": {}})", "not TAO's cal.json"));
}

TEST_F(Table, LeavesOutScalesThatMeanNothing) {
  const Scales only_input = {{"x", 1}};
  for (const char* bits : {"0", "bf800000", "7fc00000", "7f800000", "7f000000", "30810204", "3c01"})
    EXPECT_EQ(scales(fmt::format("1\nx: 3f800000\na: {}", bits)), only_input) << bits;
  for (const char* range : {"0", "-1", "NaN", "-Infinity", "null", "1e300"})
    EXPECT_EQ(scales(fmt::format(R"({{"tensor_scales": {{"x": 127, "a": {}}}}})", range)), only_input)
        << range;
  EXPECT_TRUE(log.contains("ignoring the scales of 'a'"));
  EXPECT_TRUE(refuses("1\nx: 0\na: 0\n", "none of its scales is usable"));
}

TEST_F(Table, TakesTheLastUsableScaleOfARepeatedName) {
  EXPECT_EQ(scales("1\na: 3f800000\na: 3f800000\na: 0\n"), (Scales{{"a", 1}}));
  EXPECT_FALSE(log.contains("replaces"));
  EXPECT_EQ(scales(numbered({"a", "b", "a"})), (Scales{{"a", 3}, {"b", 2}}));
  EXPECT_TRUE(log.contains("line 4 replaces the scale that line 2 gave 'a'"));
}

TEST_F(Table, WritesTensorRtsText) {
  EXPECT_EQ(table_text({{{"x", 1.0F / 127}, {"a: b", 2}}, {"conv 1"}}, "MinMaxCalibration"),
            "TRT-8601-MinMaxCalibration\na: b: 40000000\nx: 3c010204\nkiln:float conv 1: 3f800000\n");
}

TEST_F(Table, ReadsBackWhatItWroteUnderAnyNames) {
  const Names names = {"in put:0", "in put", "a: 3f800000", "two\nlines\r", " padded ",     "100%0A",
                       "TRT-1",    "{",      "b copy",      "kiln:float b", "\xE5\xB1\xA4", {'\0', '\xFF'}};
  model = chain(names);
  Calibration written = {.float_layers = {names.begin(), names.end()}};
  written.float_layers.insert("");
  for (const std::string& name : names)
    written.scales[name] = 0.1F / static_cast<float>(written.scales.size() + 1);
  written.scales.erase("in put");
  const std::string text = table_text(written, "EntropyCalibration2");
  EXPECT_EQ(std::ranges::count(text, '\n'), 1 + written.scales.size() + written.float_layers.size());
  EXPECT_EQ(read(text).scales, written.scales);
  EXPECT_EQ(read(text).float_layers, written.float_layers);
  EXPECT_EQ(table_hash(read(text)), table_hash(written));
  EXPECT_NE(table_hash({written.scales}), table_hash(written));
}

TEST_F(Table, AddsOrDropsTensorFlowsOutputNumber) {
  EXPECT_EQ(scales(numbered({"x:0", "a", "a:0", "b:0", "b"})), (Scales{{"x", 1}, {"a", 2}, {"b", 5}}));
  model = chain({"x:0", "a:0"});
  EXPECT_EQ(scales(numbered({"x", "a"})), (Scales{{"x:0", 1}, {"a:0", 2}}));
}

TEST_F(Table, PassesOverWhatTensorRtsParsersAdd) {
  EXPECT_EQ(scales(numbered({"weights", "weights_output", "ONNXTRT_Broadcast_3_output",
                             "(Unnamed Layer* 7) [Shuffle]_output", "a", "a copy", "b copy"})),
            (Scales{{"a", 5}, {"b", 7}}));
  EXPECT_FALSE(log.contains("ignoring"));
}

TEST_F(Table, MayLackLayersOrHaveMoreButNotBoth) {
  EXPECT_EQ(scales(numbered({"b"})).size(), 1);
  EXPECT_EQ(scales(numbered({"x", "a", "b", "c", "p", "q", "r", "s"})).size(), 4);
  EXPECT_TRUE(log.contains("ignoring 'p', 'q', 'r' and 1 more"));
  EXPECT_TRUE(refuses(numbered({"x", "a", "p", "q"}),
                      "a.table: this table is of another network: it has 'p', 'q', which the model does not; "
                      "the model has 'b', 'c', 'd'"));
  EXPECT_TRUE(refuses(numbered({"x", "(Unnamed ITensor* 1)"}), "it has '(Unnamed ITensor* 1)'"));
}

TEST_F(Table, FindsTheStagesOfACaffeBlobThatIsWrittenInPlace) {
  import(R"(input: "data" input_shape { dim: 1 dim: 1 dim: 4 dim: 4 }
    layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" convolution_param { num_output: 2 kernel_size: 1 } }
    layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" }
    layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
    layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" }
    layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "out" inner_product_param { num_output: 2 } }
    layer { name: "last" type: "ReLU" bottom: "out" top: "out" })");
  const Scales expected = {{"data", 1}, {"conv/raw", 2}, {"scale", 3}, {"conv", 4}, {"fc", 5}, {"out", 6}};
  const Names layers = unnamed({"Convolution", "Scale", "Activation", "Fully Connected"});
  EXPECT_EQ(scales(numbered({"data", layers[0], layers[1], "conv", layers[3], "out"})), expected);
  EXPECT_EQ(scales(numbered({"data", "(Unnamed ITensor* 1)", "(Unnamed ITensor* 2)", "conv",
                             "(Unnamed ITensor* 4)", "out"})),
            expected);
  // Once one position is wrong, none can be trusted.
  EXPECT_EQ(scales(numbered({"data", "(Unnamed ITensor* 2)", "conv", "(Unnamed ITensor* 5)", "out"})),
            (Scales{{"data", 1}, {"conv", 3}, {"out", 5}}));
  EXPECT_TRUE(refuses(numbered({"data", layers[0], layers[1]}), "another network"));
}

class DarknetTable : public Table {
 protected:
  DarknetTable() { import_with("leaky"); }

  void import_with(std::string_view activation) {
    import(
        fmt::format("[net]\nwidth=8\nheight=8\nchannels=3\n"
                    "[convolutional]\nbatch_normalize=1\nactivation={}\n"  // 1
                    "[maxpool]\nstride=2\n"                                // 2
                    "[route]\nlayers=-1\n"                                 // 3
                    "[upsample]\n"                                         // 4
                    "[shortcut]\nfrom=0\n"                                 // 5
                    "[route]\nlayers=-1,0\n"                               // 6
                    "[convolutional]\nfilters=6\nactivation=linear\n"      // 7
                    "[yolo]\nclasses=1\nanchors=1,1\n",                    // 8
                    activation));
  }
};

TEST_F(DarknetTable, FollowsDeepStream5) {
  Names names =
      unnamed({"Convolution", "Scale", "Activation", "Pooling", "Concatenation", "Constant", "Constant",
               "Matrix Multiply", "Matrix Multiply", "ElementWise", "Concatenation", "Convolution"});
  names.insert(names.end(), {"yolo_8", "data"});
  const Scales expected = {{"conv_1/raw", 1}, {"conv_1/bn", 2},  {"conv_1", 3},      {"maxpool_2", 4},
                           {"route_3", 5},    {"upsample_4", 9}, {"shortcut_5", 10}, {"route_6", 11},
                           {"conv_7", 12},    {"data", 14}};
  EXPECT_EQ(scales(numbered(names)), expected);
  EXPECT_TRUE(log.contains("DeepStream 5 YOLO names"));
  names.emplace_back("yolo_9");
  EXPECT_TRUE(refuses(numbered(names), "another network: it has 'yolo_9'"));
}

TEST_F(DarknetTable, FollowsDeepStream4AndItsDivision) {
  Names names = unnamed({"Constant", "ElementWise", "Convolution", "Scale", "PluginV2", "Pooling", "Constant",
                         "Constant", "Matrix Multiply", "Matrix Multiply", "ElementWise", "Concatenation",
                         "Convolution"});
  names.emplace_back("data");
  Scales expected = {{"data", 2},        {"conv_1/raw", 3}, {"conv_1/bn", 4},
                     {"conv_1", 5},      {"maxpool_2", 6},  {"upsample_4", 10},
                     {"shortcut_5", 11}, {"route_6", 12},   {"conv_7", 13}};
  EXPECT_EQ(scales(numbered(names)), expected);
  names[0] = names[1] = "yolo_8";
  expected["data"] = 14.0F / 255;
  EXPECT_EQ(scales(numbered(names)), expected);
}

TEST_F(DarknetTable, TellsTheOldNumberingsApartByTheInputsRange) {
  const std::string tensors = numbered({"(Unnamed ITensor* 4)", "(Unnamed ITensor* 11) copy"}, "1\n");
  EXPECT_EQ(scales(tensors + "data: 3c000000"),
            (Scales{{"data", 1.0F / 128}, {"maxpool_2", 1}, {"conv_7", 2}}));
  EXPECT_EQ(scales(tensors + "data: 40000000"),
            (Scales{{"data", 2.0F / 255}, {"conv_1/bn", 1}, {"shortcut_5", 2}}));
  EXPECT_EQ(scales(tensors + "(Unnamed ITensor* 1): 40008102"),
            (Scales{{"conv_1/bn", 1}, {"shortcut_5", 2}}));
  EXPECT_TRUE(refuses(tensors + "(Unnamed ITensor* 13): 40000000", "another network"));
}

TEST_F(DarknetTable, FollowsYolov3OnnxAndItsFork) {
  const std::string leaky =
      numbered({"000_net", "001_convolutional", "001_convolutional_bn", "001_convolutional_lrelu",
                "002_maxpool", "004_upsample", "005_shortcut", "006_route", "007_convolutional",
                "(Unnamed Layer* 8) [PluginV2IOExt]_output_0"});
  const Scales expected = {{"data", 1},       {"conv_1/raw", 2}, {"conv_1/bn", 3},
                           {"conv_1", 4},     {"maxpool_2", 5},  {"upsample_4", 6},
                           {"shortcut_5", 7}, {"route_6", 8},    {"conv_7", 9}};
  EXPECT_EQ(scales(leaky), expected);
  EXPECT_TRUE(refuses(leaky + "002_convolutional: 3f800000", "it has '002_convolutional'"));
  import_with("mish");
  EXPECT_EQ(
      scales(numbered({"001_convolutional_softplus", "001_convolutional_mish", "001_convolutional_tanh"})),
      (Scales{{"conv_1", 2}}));
  EXPECT_TRUE(refuses(leaky, "it has '001_convolutional_lrelu'"));
  EXPECT_FALSE(log.contains("ignoring"));
}

TEST_F(DarknetTable, HoldsItsOwnNamesToTheirPositionsToo) {
  EXPECT_EQ(scales(numbered({"data", "conv_1", "route_6"})),
            (Scales{{"data", 1}, {"conv_1", 2}, {"route_6", 3}}));
  EXPECT_TRUE(refuses(numbered({"data", "conv_1", "route_6", "conv_2"}), "it has 'conv_2'"));
}

TEST_F(DarknetTable, CountsLayersWhoseInputOnlyPassesNumbersOn) {
  import(
      "[net]\nwidth=8\nheight=8\nchannels=3\n[conv]\n[route]\nlayers=-1\n[maxpool]\n[route]\nlayers=-1,0\n["
      "conv]\n");
  EXPECT_EQ(scales(numbered({"conv_1"})).size(), 1);
  EXPECT_TRUE(log.contains("1 of 2 layers"));
}

}  // namespace
}  // namespace kiln::test
