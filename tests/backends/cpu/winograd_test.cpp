// Winograd convolutions, in the forms that only the CPU back end has.
#include "backends/cpu/backend.h"
#include "backends/harness.h"
#include "graph/ops/movement.h"

namespace kiln::test {
namespace {

using enum UnaryFunction;

struct Layer {
  std::string name;
  Shape input;
  Shape weights;
  Conv conv;
  /// One of those that must take it.
  std::string tactic;
  /// Only where the output is as large as the input.
  bool has_skip = false;
  bool is_interleaved = false;
};

void PrintTo(const Layer& layer, std::ostream* out) { *out << layer.name; }

Window padded(int64_t pad, int64_t stride = 1) {
  return {.strides = {stride, stride}, .pads = {pad, pad, pad, pad}};
}

using Winograd = ::testing::TestWithParam<Layer>;

TEST_P(Winograd, MatchesTheReference) {
  const Layer& layer = GetParam();
  const Shape& in = layer.input;
  GraphWriter g;
  const ValueId x = layer.is_interleaved
                        ? g.add(Transpose{{0, 3, 1, 2}}, {g.input({in[0], in[2], in[3], in[1]})})
                        : g.input(in);
  std::optional<ValueId> skip;
  if (layer.has_skip) skip = g.input({in[0], layer.weights[0], in[2], in[3]});
  g.output(g.conv(layer.conv, x, layer.weights, skip));
  EXPECT_TRUE(expect_tactics_match_reference(*cpu::create_backend(), g, false).contains(layer.tactic));
}

const Layer kLayers[] = {
    {"SeveralSlicesAndStrips",
     {2, 150, 11, 6},
     {70, 150, 3, 3},
     {padded(1), 1, {{kSilu}, {kRelu}}},
     "winograd_6_lean",
     true},
    {"SeveralRounds", {5, 5, 35, 47}, {33, 5, 3, 3}, {padded(1), 1, {{kRelu}}}, "winograd_4_lean", true},
    {"TilesOfPaddingAlone", {2, 9, 3, 4}, {10, 9, 3, 3}, {{.pads = {9, 0, 2, 11}}}, "winograd_6"},
    {"Strided", {2, 40, 27, 24}, {24, 40, 3, 3}, {padded(1, 2), 1, {{kLeakyRelu, 0.1F}}}, "winograd_7"},
    {"StridedOneWay", {2, 12, 21, 13}, {16, 12, 3, 3}, {{.strides = {2, 1}}}, "winograd_5_lean"},
    {"Dilated",
     {2, 16, 13, 31},
     {20, 16, 3, 3},
     {{.dilations = {2, 3}, .pads = {2, 3, 2, 3}}, 1, {{kMish}}},
     "winograd_6",
     true},
    {"DilatedBeyondItsOutput",
     {2, 8, 4, 7},
     {8, 8, 3, 3},
     {{.dilations = {6, 6}, .pads = {6, 6, 6, 6}}},
     "winograd_4"},
    {"Groups", {2, 36, 10, 15}, {60, 12, 3, 3}, {padded(1), 3}, "winograd_5", true},
    {"NarrowGroups", {2, 18, 9, 12}, {24, 3, 3, 3}, {padded(1, 2), 6}, "winograd_5"},
    {"SevenBySeven", {2, 9, 7, 10}, {18, 9, 7, 7}, {padded(3)}, "winograd_2_lean"},
    {"OneRow", {2, 16, 5, 18}, {16, 16, 1, 3}, {{.pads = {0, 1, 0, 1}}}, "winograd_6"},
    {"OneColumn", {2, 16, 12, 5}, {16, 16, 5, 1}, {{.pads = {2, 0, 2, 0}}}, "winograd_4_lean"},
    {"FiveByFour", {2, 10, 11, 14}, {17, 10, 5, 4}, {padded(2)}, "winograd_5"},
    {"FirstLayer", {2, 3, 45, 271}, {72, 3, 7, 7}, {padded(3, 2), 1, {{kRelu}}}, "winograd_5"},
    {"InterleavedFirstLayer",
     {2, 3, 24, 37},
     {16, 3, 6, 6},
     {padded(2, 2), 1, {{kSilu}}},
     "winograd_6",
     false,
     true},
    {"GreyFirstLayer",
     {2, 1, 19, 22},
     {9, 1, 5, 8},
     {{.strides = {2, 2}, .pads = {13, 0, 1, 12}}},
     "winograd_5_lean"},
    {"WideFirstLayer", {2, 7, 17, 18}, {24, 7, 7, 5}, {padded(0, 2)}, "winograd_5"},
};

INSTANTIATE_TEST_SUITE_P(All, Winograd, ::testing::ValuesIn(kLayers), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln::test
