#include <nlohmann/json.hpp>
#include <numeric>

#include "graph/evaluate.h"
#include "importers/import.h"
#include "support/support.h"

namespace kiln::test {
namespace {

using Floats = std::vector<float>;

std::string net(int channels, int height, int width) {
  return fmt::format("[net]\nchannels={}\nheight={}\nwidth={}\n", channels, height, width);
}

/// Version 0.2 counts the images seen in 64 bits, and 0.1 in 32.
std::string weights_file(const Floats& weights, int32_t minor = 2) {
  const int32_t header[] = {0, minor, 0, 1000, 0};
  return std::string(reinterpret_cast<const char*>(header), minor == 2 ? 20 : 16) +
         std::string(reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float));
}

Tensor counting(const Shape& shape) {
  Floats values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return floats(shape, values);
}

float logistic(float x) { return 1 / (1 + std::exp(-x)); }

class Darknet : public ::testing::Test {
 protected:
  ImportedModel import(const std::string& cfg, const std::string& weights) const {
    return import_model(folder.write("m.cfg", cfg), folder.write("m.weights", weights),
                        MissingWeights::kRefuse);
  }
  ImportedModel import(const std::string& cfg, MissingWeights missing = MissingWeights::kZeros) const {
    return import_model(folder.write("m.cfg", cfg), {}, missing);
  }

  /// Runs `layers` on a network of the input's size.
  Tensor run(const std::string& layers, const Tensor& input, const Floats& weights = {},
             const std::string& output = {}) const {
    const Shape& shape = input.shape();
    Graph graph = import(net(shape[1], shape[2], shape[3]) + layers, weights_file(weights)).graph;
    if (!output.empty()) graph.select_outputs({output});
    return evaluate(graph, {&input, 1})[0];
  }

  ::testing::AssertionResult is_refused(const std::string& layers, std::string_view part) const {
    return fails_with([&] { import(net(4, 8, 8) + layers); }, part);
  }

  TemporaryFolder folder;
};

constexpr double kTolerance = 1e-6;
constexpr const char* kOneFilter = "[convolutional]\nactivation=linear\n";

TEST_F(Darknet, ConvolutionReadsBiasesAndThenFilters) {
  // The first filter sums its window, and the second takes the centre.
  const Floats weights = {100, 200, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0};
  const Tensor y = run("[convolutional]\nfilters=2\nsize=3\nstride=2\npad=1\nactivation=linear\n",
                       counting({1, 1, 3, 3}), weights);
  EXPECT_TRUE(is_close(y, floats({1, 2, 2, 2}, {108, 112, 120, 124, 200, 202, 206, 208}), 0));
}

TEST_F(Darknet, BatchNormReadsScalesMeansAndVariances) {
  const Tensor y = run("[convolutional]\nbatch_normalize=1\nactivation=leaky\n", floats({1, 1, 1, 2}, {1, 4}),
                       {0.5F, 3, 12, 0.25F, 5});
  const auto normalized = [](float x) { return 3 * (5 * x - 12) / std::sqrt(0.25F + 1e-5F) + 0.5F; };
  EXPECT_TRUE(is_close(y, floats({1, 1, 1, 2}, {0.1F * normalized(1), normalized(4)}), kTolerance));
}

TEST_F(Darknet, GroupsSplitTheChannels) {
  const Tensor y = run("[convolutional]\nfilters=2\ngroups=2\nactivation=linear\n", counting({1, 4, 1, 1}),
                       {0, 0, 1, 10, 100, 1000});
  EXPECT_TRUE(is_close(y, floats({1, 2, 1, 1}, {10, 3200}), 0));
}

TEST_F(Darknet, Activations) {
  const float x = -1.5F;
  const std::pair<std::string, float> expected[] = {
      {"", logistic(x)},
      {"activation=relu", 0},
      {"activation=swish", x * logistic(x)},
      {"activation=mish", x * std::tanh(std::log1p(std::exp(x)))}};
  for (const auto& [option, y] : expected) {
    const Tensor actual = run("[convolutional]\n" + option, floats({1, 1, 1, 1}, {x}), {0, 1});
    EXPECT_TRUE(is_close(actual, floats({1, 1, 1, 1}, {y}), kTolerance)) << option;
  }
}

TEST_F(Darknet, MaxPoolPadsAtTheEndAndPaddingNeverWins) {
  const Tensor y = run("[maxpool]\nsize=2\nstride=1\n", floats({1, 1, 2, 2}, {-1, -2, -3, -4}));
  EXPECT_TRUE(is_close(y, floats({1, 1, 2, 2}, {-1, -2, -3, -4}), 0));
  EXPECT_TRUE(
      is_close(run("[maxpool]\nstride=2\n", counting({1, 1, 3, 3})), floats({1, 1, 2, 2}, {4, 5, 7, 8}), 0));
}

TEST_F(Darknet, RouteTakesItsGroupOfEachLayer) {
  const Tensor y =
      run("[dropout]\n[upsample]\nstride=1\nscale=10\n[route]\nlayers=-1, 0\ngroups=2\ngroup_id=1\n",
          counting({1, 4, 1, 1}));
  EXPECT_TRUE(is_close(y, floats({1, 4, 1, 1}, {20, 30, 2, 3}), 0));
}

TEST_F(Darknet, ShortcutAddsAnEarlierLayer) {
  const Tensor y = run("[dropout]\n[upsample]\nstride=1\nscale=10\n[shortcut]\nfrom=-2\nactivation=relu\n",
                       floats({1, 2, 1, 1}, {-1, 2}));
  EXPECT_TRUE(is_close(y, floats({1, 2, 1, 1}, {0, 22}), 0));
}

TEST_F(Darknet, UpsampleRepeatsPixels) {
  EXPECT_TRUE(is_close(run("[upsample]\n", counting({1, 1, 1, 2})),
                       floats({1, 1, 2, 4}, {0, 0, 1, 1, 0, 0, 1, 1}), 0));
}

TEST_F(Darknet, ReorgReadsItsInputAsOneLargerPlane) {
  // 4x2x2 is read as a plane of 4x4, and each output channel takes one phase of that.
  const Floats expected = {0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15};
  EXPECT_TRUE(
      is_close(run("[reorg]\nstride=2\n", counting({1, 4, 2, 2})), floats({1, 16, 1, 1}, expected), 0));
}

TEST_F(Darknet, ClassifierEnding) {
  const Tensor y = run("[avgpool]\n[connected]\noutput=2\nactivation=linear\n[softmax]\n",
                       counting({1, 2, 1, 2}), {1, 0, 2, 0, 0, 2});
  // The means are 0.5 and 2.5, so the scores are 2 and 5.
  EXPECT_TRUE(is_close(y, floats({1, 2, 1, 1}, {logistic(-3), logistic(3)}), kTolerance));
}

TEST_F(Darknet, YoloGivesRawValuesUnlessItsOwnTensorIsChosen) {
  const std::string layers = "[dropout]\n[yolo]\nclasses=1\nanchors=3,4\nscale_x_y=1.2\n";
  const Tensor x = counting({1, 6, 1, 1});
  EXPECT_TRUE(is_close(run(layers, x), x, 0));
  const Floats activated = {0.5F, 1.2F * logistic(1) - 0.1F, 2, 3, logistic(4), logistic(5)};
  EXPECT_TRUE(is_close(run(layers, x, {}, "yolo_2"), floats(x.shape(), activated), kTolerance));
}

TEST_F(Darknet, RegionTakesASoftmaxOverItsClasses) {
  const Tensor y =
      run("[dropout]\n[region]\nclasses=2\nanchors=3,4\nsoftmax=1\n", counting({1, 7, 1, 1}), {}, "region_2");
  const Floats activated = {0.5F, logistic(1), 2, 3, logistic(4), logistic(-1), logistic(1)};
  EXPECT_TRUE(is_close(y, floats({1, 7, 1, 1}, activated), kTolerance));
}

TEST_F(Darknet, DescribesItsPortsHeadsAndLabels) {
  folder.write("m.names", "cat\r\ntraffic light\n\n");
  const Graph graph =
      import(net(3, 32, 64) +
             "[convolutional]\nfilters=14\n"
             "[yolo]\nclasses=2\nnum=3\nmask=2,0\nanchors=1,2, 3,4, 5,6\nnew_coords=1\nscale_x_y=2\n"
             "[route]\nlayers=-2\n[convolutional]\nfilters=7\n"
             "[region]\nclasses=2\nanchors=0.5,1.5\nsoftmax=1\n")
          .graph;
  EXPECT_EQ(graph.inputs[0].name, "data");
  EXPECT_EQ(graph.inputs[0].shape, (Shape{kOpenSize, 3, 32, 64}));
  ASSERT_EQ(graph.outputs.size(), 2);
  EXPECT_EQ(graph.outputs[0].name, "conv_1");
  EXPECT_EQ(graph.outputs[1].name, "conv_4");
  EXPECT_EQ(graph.metadata.at("format"), "darknet");
  EXPECT_EQ(graph.metadata.at("labels"), "cat\ntraffic light");
  EXPECT_EQ(nlohmann::json::parse(graph.metadata.at("yolo_heads")), nlohmann::json::parse(R"([
    {"output": "conv_1", "classes": 2, "anchors": [[5, 6], [1, 2]], "anchor_unit": "pixels",
     "scale_xy": 2, "new_coords": true, "softmax": false},
    {"output": "conv_4", "classes": 2, "anchors": [[0.5, 1.5]], "anchor_unit": "cells",
     "scale_xy": 1, "new_coords": false, "softmax": true}])"));
}

TEST_F(Darknet, ReadsOldHeadersCommentsAndWindowsText) {
  const std::string cfg =
      "\xEF\xBB\xBF# A comment\r\n" + net(1, 1, 1) + "; another\r\n[conv]\r\n activation = linear # why\r\n";
  const Graph graph = import(cfg, weights_file({1, 2}, 1)).graph;
  EXPECT_EQ(to_vector<float>(evaluate(graph, std::vector{floats({1, 1, 1, 1}, {5})})[0]), Floats{11});
}

TEST_F(Darknet, RandomWeightsRepeatAndKeepADeepNetworkInRange) {
  std::string cfg = net(8, 4, 4) + "[dropout]\n";
  for (int i = 0; i < 25; ++i) {
    cfg +=
        "[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\npad=1\nactivation=leaky\n[shortcut]\nfrom=-"
        "2\n";
  }
  const Tensor x = random_tensor(DataType::kFloat32, {1, 8, 4, 4}, 1);
  const Tensor y = evaluate(import(cfg, MissingWeights::kRandom).graph, {&x, 1})[0];
  EXPECT_TRUE(same_contents(y, evaluate(import(cfg, MissingWeights::kRandom).graph, {&x, 1})[0]));
  const float largest = std::ranges::max(y.values<float>());
  EXPECT_GT(largest, 0.1F);
  EXPECT_LT(largest, 1000.0F);
}

TEST_F(Darknet, WeightsMustFitTheCfg) {
  const std::string cfg = net(1, 1, 1) + kOneFilter + kOneFilter;
  const auto refuses = [&](const std::string& weights, std::string_view part) {
    return fails_with([&] { import(cfg, weights); }, part);
  };
  EXPECT_TRUE(refuses("", "m.weights: the file is empty"));
  EXPECT_TRUE(refuses(weights_file({1, 2, 3}), "m.weights: it has 32 bytes and ends within conv_2"));
  EXPECT_TRUE(refuses(weights_file({1, 2, 3, 4, 5}), "m.cfg needs only 36, up to the end of conv_2"));
  EXPECT_TRUE(refuses(cfg, "header of Darknet weights; it looks like a Darknet cfg"));
  EXPECT_TRUE(fails_with([&] { import(cfg, MissingWeights::kRefuse); }, "needs its weights file"));
  EXPECT_TRUE(fails_with([&] { import(weights_file({1})); }, "give the cfg first, then the weights"));
}

TEST_F(Darknet, WarnsOfBrokenWeightsAndUnknownOptions) {
  const CapturedLog log;
  import(net(1, 1, 1) + kOneFilter + "filtres=2\nstopbackward=1\n", weights_file({0, NAN}));
  EXPECT_TRUE(log.contains("ignored: 'filtres' in [convolutional] (line 7)\n")) << log.text();
  EXPECT_TRUE(log.contains("conv_1 has weights that are not finite")) << log.text();
}

TEST_F(Darknet, ListsAllThatIsUnsupportedAtOnce) {
  EXPECT_TRUE(is_refused("[lstm]\n[convolutional]\nactivation=loggy\nxnor=1\n[lstm]\n",
                         "not supported: [lstm] (lines 5, 9); activation=loggy (line 7); xnor=1 (line 8)"));
}

TEST_F(Darknet, ErrorsNameTheLineAndTheLayer) {
  EXPECT_TRUE(is_refused("", "it has no layers"));
  EXPECT_TRUE(is_refused("[convolutional]\nfilt", "m.cfg: line 6: expected [section] or key=value"));
  EXPECT_TRUE(is_refused("[convolutional]\nsize=three\n", "conv_1: 'size' on line 6 has 'three'"));
  EXPECT_TRUE(is_refused("[convolutional]\nstride=0\n", "'stride' on line 6 is 0, but must be at least 1"));
  EXPECT_TRUE(is_refused("[convolutional]\ngroups=3\n", "3 groups do not divide 4 input channels"));
  EXPECT_TRUE(is_refused("[dropout]\n[route]\nlayers=-2\n", "line 6: route_2: it refers to layer -2"));
  EXPECT_TRUE(is_refused("[dropout]\n[upsample]\n[shortcut]\nfrom=0\n", "cannot add 1x4x8x8 to 1x4x16x16"));
  EXPECT_TRUE(
      is_refused("[yolo]\nclasses=3\nanchors=1,2\n", "need filters=8 in the layer before, which has 4"));
  EXPECT_TRUE(
      fails_with([&] { import("[net]\nwidth=8\n[dropout]\n"); }, "line 1: [net]: 'height' is missing"));
}

}  // namespace
}  // namespace kiln::test
