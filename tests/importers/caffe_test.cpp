// The file formats, the joining of layers, and bad input. tests/end_to_end/test_caffe.py has each layer's
// arithmetic.
#include "caffe/schema.pb.h"
#include "graph/evaluate.h"
#include "importers/import.h"
#include "support/support.h"

namespace kiln::test {
namespace {

namespace schema = caffe::schema;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

constexpr const char* kInput = "input: 'x' input_shape { dim: 1 dim: 2 dim: 1 dim: 1 }\n";

/// A layer called 'y', from x to y.
std::string layer(const std::string& type, const std::string& options = {}) {
  return fmt::format("layer {{ name: 'y' type: '{}' bottom: 'x' top: 'y' {} }}\n", type, options);
}

schema::Blob blob(const Shape& shape, const Floats& values) {
  schema::Blob result;
  result.mutable_shape()->mutable_dim()->Add(shape.begin(), shape.end());
  result.mutable_data()->Add(values.begin(), values.end());
  return result;
}

template <class T>
schema::Blob raw_blob(int type, const std::vector<T>& values) {
  schema::Blob result = blob({std::ssize(values)}, {});
  result.set_raw_data_type(type);
  result.set_raw_data(values.data(), values.size() * sizeof(T));
  return result;
}

std::string caffemodel(const std::vector<schema::Blob>& blobs, const std::string& name = "y") {
  schema::Net net;
  schema::Layer& weighted = *net.add_layers();
  weighted.set_name(name);
  for (const schema::Blob& each : blobs) *weighted.add_blobs() = each;
  return net.SerializeAsString();
}

Names names_of(const std::vector<Port>& ports) {
  Names names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

class Caffe : public ::testing::Test {
 protected:
  ImportedModel import(const std::string& prototxt, const std::string& weights = {},
                       MissingWeights missing = MissingWeights::kZeros,
                       const ImportOptions& options = {}) const {
    return import_model(folder.write("m.prototxt", prototxt),
                        weights.empty() ? "" : folder.write("m.caffemodel", weights), missing, options);
  }

  /// The first output, or the one named, for x = (3, -4).
  Floats run(const std::string& layers, const std::string& weights = {},
             const std::string& output = {}) const {
    Graph graph = import(kInput + layers, weights).graph;
    if (!output.empty()) graph.select_outputs({output});
    const Tensor x = floats({1, 2, 1, 1}, {3, -4});
    return to_vector<float>(evaluate(graph, {&x, 1})[0]);
  }

  ::testing::AssertionResult is_refused(const std::string& layers, std::string_view part,
                                        const std::string& weights = {}) const {
    return fails_with([&] { import(kInput + layers, weights); }, part);
  }

  TemporaryFolder folder;
};

TEST_F(Caffe, ReadsEveryFormOfProtobufText) {
  const Graph graph =
      import(
          "\xEF\xBB\xBF# A comment {\r\nname: \"net\"; input: [\"x\"], input_shape: < dim: [1, 2] >\r\n"
          "layer: { type: \"Power\" bottom: \"x\" top: \"a#\\\"\" '\\x41\\102\\t' # another\n"
          "  power_param{scale:-.5e1f shift : 1.} relu_param {} }")
          .graph;
  EXPECT_EQ(names_of(graph.outputs), Names{"a#\"AB\t"});
  const Tensor x = floats({1, 2}, {1, 2});
  EXPECT_EQ(to_vector<float>(evaluate(graph, {&x, 1})[0]), (Floats{-4, -9}));
}

TEST_F(Caffe, GivesTheLineOfBadText) {
  EXPECT_TRUE(is_refused("\nlayer {\n type: 'ReLU'", "line 3: 'layer' is never closed"));
  EXPECT_TRUE(is_refused("layer { name: 'a\n' }", "line 2: a string has no closing quote"));
  EXPECT_TRUE(is_refused("layer { name 'a' }", "line 2: expected ':' or '{' after 'name', but found '''"));
  EXPECT_TRUE(is_refused("layer {}\n}", "line 3: expected the name of a field, but found '}'"));
  EXPECT_TRUE(is_refused("layer { name:", "the file ends where a value for 'name' should be"));
  EXPECT_TRUE(
      is_refused(layer("Softmax", "\nsoftmax_param { axis: 1.5 }"), "'axis' on line 3 must be a whole"));
  EXPECT_TRUE(is_refused(layer("Softmax", "softmax_param { axis: 1\naxis: 2 }"), "twice, on lines 2 and 3"));
  EXPECT_TRUE(is_refused(layer("Softmax", "softmax_param: 1"), "must be a block"));
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "a {";
  EXPECT_TRUE(is_refused(deep, "nested more than 64 deep"));
}

TEST_F(Caffe, AnyCutOfItsFilesIsRefused) {
  const std::string text = layer("Scale", "scale_param { bias_term: true }");
  const std::string weights = caffemodel({blob({2}, {1, 2}), blob({2}, {3, 4})});
  for (size_t size = 0; size + 1 < text.size(); ++size)
    EXPECT_TRUE(is_refused(text.substr(0, size), "m.prototxt: ")) << size;
  for (size_t size = 1; size < weights.size(); ++size)
    EXPECT_TRUE(is_refused(text, "m.caffemodel: it is cut off", weights.substr(0, size))) << size;
}

TEST_F(Caffe, ReadsEachWayToDeclareInputs) {
  const auto shapes = [&](const std::string& inputs, const ImportOptions& options = {}) {
    std::vector<Shape> result;
    const std::string sum = "layer { type: 'Eltwise' bottom: 'a' bottom: 'b' top: 'y' }";
    for (const Port& port : import(inputs + sum, {}, MissingWeights::kZeros, options).graph.inputs)
      result.push_back(port.shape);
    return result;
  };
  const std::vector<Shape> expected = {{5, 2, 3, 4}, {5, 2, 3, 1}};
  EXPECT_EQ(shapes("input: 'a' input: 'b' input_dim: [5, 2, 3, 4, 5, 2, 3, 1]"), expected);
  EXPECT_EQ(shapes("input: 'a' input_shape { dim: [5, 2, 3, 4] } layer { type: 'Input' top: 'b'"
                   " top: 'unused' input_param { shape { dim: [5, 2, 3, 1] } } }"),
            expected);
  EXPECT_EQ(shapes("input: 'a' input: 'b'", {.shapes = {{"a", {5, 2}}, {"b", {5, 1}}}}),
            (std::vector<Shape>{{kOpenSize, 2}, {kOpenSize, 1}}));
  EXPECT_TRUE(fails_with([&] { shapes("input: 'a' input: 'b'"); }, "as in --shape a="));
  EXPECT_TRUE(fails_with([&] { shapes("input: 'a' input: 'b' input_dim: 1 "); }, "so 8, but has 1"));
}

TEST_F(Caffe, ReadsV1LayersAndTheirFourDimensionalBlobs) {
  schema::Net net;
  schema::V1Layer& product = *net.add_v1_layers();
  product.set_name("fc");
  for (const Floats& values : {Floats{1, 2, 3, 1, 0, 5}, Floats{10, 20, 30}}) {
    schema::Blob& old = *product.add_blobs();
    old.set_num(1);
    old.set_channels(1);
    old.set_height(values.size() == 6 ? 3 : 1);
    old.set_width(values.size() == 6 ? 2 : 3);
    old.mutable_data()->Add(values.begin(), values.end());
  }
  EXPECT_EQ(run("layers { name: 'fc' type: INNER_PRODUCT bottom: 'x' top: 'fc' blobs_lr: 1 weight_decay: 0"
                "  inner_product_param { num_output: 3 } }"
                "layers { name: 'drop' type: DROPOUT bottom: 'fc' top: 'fc' }"
                "layers { name: 'loss' type: SOFTMAX_LOSS bottom: 'fc' bottom: 'label' }",
                net.SerializeAsString()),
            (Floats{5, 25, 10}));
  EXPECT_TRUE(is_refused("layers { layer { type: 'conv' } }", "V0"));
}

TEST_F(Caffe, ReadsBlobsOfEveryType) {
  schema::Blob doubles = blob({2}, {});
  doubles.add_double_data(2);
  doubles.add_double_data(0.5);
  for (const schema::Blob& scale : {doubles, raw_blob<double>(0, {2, 0.5}), raw_blob<float>(1, {2, 0.5F}),
                                    raw_blob<uint16_t>(2, {0x4000, 0x3800}), blob({}, {2, 0.5F})}) {
    EXPECT_EQ(run(layer("Scale"), caffemodel({scale})), (Floats{6, -2}));
  }
  EXPECT_TRUE(is_refused(layer("Scale"), "raw data type 3", caffemodel({raw_blob<int32_t>(3, {1, 2})})));
}

TEST_F(Caffe, BatchNormAppliesItsFactorUnlessItIsNvcaffes) {
  const std::string norm = layer("BatchNorm", "batch_norm_param { eps: 1 }");
  const schema::Blob mean = blob({2}, {1, 4});
  const schema::Blob variance = blob({2}, {3, 15});
  const schema::Blob scale = blob({1, 2, 1, 1}, {2, 3});
  const schema::Blob bias = blob({2}, {10, 20});
  const schema::Blob two = blob({1}, {2});
  EXPECT_EQ(run(norm, caffemodel({blob({2}, {2, 8}), blob({2}, {6, 30}), two})), (Floats{1, -2}));
  EXPECT_EQ(run(norm, caffemodel({mean, variance, blob({1}, {0})})), (Floats{3, -4}));
  EXPECT_EQ(run(norm, caffemodel({mean, variance, two, scale, bias})), (Floats{12, 14}));
  EXPECT_EQ(run(norm, caffemodel({scale, bias, mean, variance, two})), (Floats{12, 14}));
}

TEST_F(Caffe, TheLastWriterOfABlobHasItsName) {
  const std::string layers =
      "layer { name: 'shift' type: 'Power' bottom: 'x' top: 'x' power_param { shift: 1 } }" +
      layer("Power", "power_param { scale: 2 }") +
      "layer { name: 'early' type: 'AbsVal' bottom: 'y' top: 'early' }"
      "layer { name: 'relu' type: 'ReLU' bottom: 'y' top: 'y' }";
  const Graph graph = import(kInput + layers).graph;
  EXPECT_EQ(names_of(graph.inputs), Names{"x"});
  EXPECT_EQ(names_of(graph.outputs), (Names{"early", "y"}));
  EXPECT_EQ(run(layers, {}, "early"), (Floats{8, 6}));
  EXPECT_EQ(run(layers, {}, "y"), (Floats{8, 0}));
  EXPECT_EQ(run(layers, {}, "y/raw"), (Floats{8, -6}));
  EXPECT_EQ(run(layers, {}, "shift"), (Floats{4, -3}));
}

TEST_F(Caffe, DeploysATrainingNetwork) {
  const CapturedLog log;
  const Graph graph =
      import(
          "state { stage: 'deploy' level: 1 }"
          "layer { type: 'Data' top: 'x' top: 'label' include { phase: TRAIN } data_param { source: 'a' } }"
          "layer { type: 'Data' top: 'x' top: 'label' include { phase: TEST } transform_param { scale: 2 } }"
          "layer { type: 'Python' bottom: 'x' top: 'x' exclude { phase: TEST } }"
          "layer { type: 'Python' bottom: 'x' top: 'x' include { stage: 'other' } include { min_level: 2 } }"
          "layer { type: 'Slice' bottom: 'x' top: 'y' top: 'rest' include { stage: 'deploy' } }"
          "layer { type: 'Silence' bottom: 'rest' }"
          "layer { name: 'score' type: 'Accuracy' bottom: 'y' bottom: 'label' top: 'score' }"
          "layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'y' bottom: 'label' top: 'loss' }"
          "layer { name: 'total' type: 'Power' bottom: 'loss' top: 'total' }",
          {}, MissingWeights::kRefuse, {.shapes = {{"", {1, 4}}}})
          .graph;
  EXPECT_EQ(names_of(graph.inputs), Names{"x"});
  EXPECT_EQ(names_of(graph.outputs), Names{"y"});
  EXPECT_TRUE(log.contains("left out: score, loss, total"));
  EXPECT_TRUE(log.contains("the input 'x' stands for the Data layer"));
  EXPECT_TRUE(fails_with([&] { import("net: 'train.prototxt' base_lr: 0.1"); }, "a solver's prototxt"));
}

TEST_F(Caffe, ListsAllUnsupportedTypesAtOnce) {
  EXPECT_TRUE(is_refused(layer("Python") + layer("ReLU") + layer("LSTM") + layer("Python"),
                         "not supported: LSTM ('y' on line 4); Python ('y' on line 2, and 1 more)"));
}

TEST_F(Caffe, RefusesParametersThatItDoesNotKnow) {
  EXPECT_TRUE(
      is_refused(layer("ReLU", "relu_param { engine: CUDNN relu6: true }\nquantization_param { bw: 8 }"),
                 "ReLU 'y': these parameters are not supported, and may change the result: "
                 "'relu6' (line 2), 'quantization_param' (line 3)"));
  EXPECT_TRUE(is_refused("compile_net: true " + layer("ReLU"), "'compile_net' (line 2)"));
  EXPECT_TRUE(is_refused(layer("Pooling", "pooling_param { pool: STOCHASTIC }"), "must be MAX or AVE"));
  EXPECT_TRUE(
      is_refused(layer("BatchNorm", "batch_norm_param { use_global_stats: false }"), "as in training"));
}

TEST_F(Caffe, NamesTheLayerThatMakesNoSense) {
  const auto convolution = [](const std::string& options) {
    return layer("Convolution", fmt::format("convolution_param {{ {} }}", options));
  };
  EXPECT_TRUE(is_refused(convolution("num_output: 1"), "line 2: Convolution 'y': 'kernel_size' is missing"));
  EXPECT_TRUE(is_refused(convolution("num_output: 0"), "must be at least 1"));
  EXPECT_TRUE(is_refused(convolution("num_output: 3 kernel_size: 1 group: 2"), "groups do not divide"));
  EXPECT_TRUE(is_refused(convolution("num_output: 1 kernel_size: 1 stride: 0"), "'stride' has 0"));
  EXPECT_TRUE(is_refused(convolution("num_output: 1 kernel_size: 3"), "too small for a window of 3"));
  EXPECT_TRUE(is_refused(convolution("num_output: 2000000000 kernel_size: 1"), "the limit is 4096 MiB"));
  EXPECT_TRUE(is_refused(layer("Eltwise"), "it has 1 of 'bottom', but needs 2"));
  EXPECT_TRUE(is_refused(layer("ReLU", "top: 'z'"), "takes at most 1"));
  EXPECT_TRUE(is_refused(layer("Concat", "bottom: 'z'"), "its bottom 'z' is neither an input nor"));
  EXPECT_TRUE(is_refused(layer("ReLU") + layer("TanH"), "its top 'y' exists already"));
  EXPECT_TRUE(
      is_refused(layer("Slice", "top: 'z' slice_param { slice_point: 2 }"), "slice points must rise"));
  EXPECT_TRUE(is_refused(layer("Crop", "bottom: 'x' crop_param { offset: 1 }"), "it cannot cut 1x2x1x1"));
}

TEST_F(Caffe, CropRefusesASizeAtWhichItWouldNotFit) {
  Graph graph = import("input: 'x' input: 'like' input_dim: [1, 1, 6, 6, 1, 1, 4, 4]" +
                       layer("Crop", "bottom: 'like' crop_param { offset: 2 }"))
                    .graph;
  const std::vector<Shape> shapes = {{1, 1, 5, 6}, {1, 1, 4, 4}};
  EXPECT_TRUE(fails_with([&] { infer_shapes(graph, shapes); }, "'y'"));
}

TEST_F(Caffe, NamesTheLayerWhoseBlobsDoNotSuit) {
  const std::string product = layer("InnerProduct", "inner_product_param { num_output: 3 bias_term: false }");
  const Floats six(6);
  EXPECT_TRUE(
      is_refused(product, "InnerProduct 'y': its weights must be 3x2, but", caffemodel({blob({2, 3}, six)})));
  EXPECT_TRUE(is_refused(product, "has 2 for it", caffemodel({blob({3, 2}, six), blob({1}, {0})})));
  EXPECT_TRUE(is_refused(product, "has no weights for this layer", caffemodel({blob({3, 2}, six)}, "other")));
  EXPECT_TRUE(
      is_refused(product, "layer 'y': a blob of 3x2 holds 1 numbers", caffemodel({blob({3, 2}, {0})})));
  EXPECT_TRUE(is_refused(product, "it looks like a Caffe prototxt", kInput + product));
}

TEST_F(Caffe, MakesUpWeightsOnlyWhenAsked) {
  const std::string text = kInput + layer("Scale");
  EXPECT_TRUE(fails_with([&] { import(text, {}, MissingWeights::kRefuse); }, "needs its caffemodel"));
  EXPECT_TRUE(import(text, {}, MissingWeights::kRandom).has_random_weights);
  const ImportedModel trained = import(text, caffemodel({blob({2}, {1, 2})}), MissingWeights::kRandom);
  EXPECT_FALSE(trained.has_random_weights);
  EXPECT_FALSE(trained.weights_hash.empty());
}

}  // namespace
}  // namespace kiln::test
