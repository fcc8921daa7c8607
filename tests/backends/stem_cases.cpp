// First layers with the steps that can share their kernel, and the poolings and upsamplings that have kernels
// of their own.
#include "backends/cases.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"

namespace kiln::test {
namespace {

using enum UnaryFunction;

Window square(int64_t stride, int64_t pad) {
  return {.strides = {stride, stride}, .pads = {pad, pad, pad, pad}};
}

Pool max_pool(int64_t size, int64_t stride, int64_t pad) {
  return {PoolKind::kMax, {size, size}, square(stride, pad)};
}

struct Stem {
  std::string name;
  Shape input;
  Shape weights;
  Conv conv;
  /// What follows the convolution.
  std::optional<Op> next;
  /// Whether the caller's tensor is channels-last FP16, not planar FP32.
  bool is_interleaved = false;
  int zero_point = 0;
  bool is_symmetric = true;
};

void write(GraphWriter& g, const Stem& stem, bool is_int8) {
  const Shape& shape = stem.input;
  ValueId x = stem.is_interleaved
                  ? g.add(Transpose{{0, 3, 1, 2}},
                          {g.input({shape[0], shape[2], shape[3], shape[1]}, DataType::kFloat16)})
                  : g.input(shape);
  const Quantization result = {0.0317F, stem.zero_point};
  if (is_int8) {
    x = g.rounded(x, {0x1p-7F, stem.zero_point});
    x = g.rounded(g.int8_conv(stem.conv, x, stem.weights, {}, stem.is_symmetric), result);
  } else {
    x = g.conv(stem.conv, x, stem.weights);
  }
  if (stem.next) x = g.add(*stem.next, {x});
  if (is_int8) return g.output(stem.next ? g.rounded(x, result) : x);
  g.output(g.add(Transpose{{0, 2, 3, 1}}, {x}), DataType::kFloat16);
}

}  // namespace

std::vector<Case> stem_cases() {
  const Conv leaky = {square(1, 1), 1, {{kLeakyRelu, 0.1F}}};
  const Stem stems[] = {
      {"OverlappingMaxima", {2, 3, 61, 70}, {64, 3, 7, 7}, {square(2, 3)}, max_pool(3, 2, 1), true},
      {"BandsOfMaxima", {2, 3, 69, 37}, {16, 3, 3, 3}, leaky, max_pool(2, 2, 0), false, -21},
      {"MaximaOfSilu",
       {1, 3, 70, 36},
       {24, 3, 3, 3},
       {square(2, 0), 1, {{kSilu}}},
       max_pool(3, 2, 0),
       false,
       9,
       false},
      {"ManyFilters", {2, 4, 19, 35}, {80, 4, 3, 2}, {{{2, 1}, {1, 2}, {1, 0, 1, 3}}}, {}, true, 30},
      {"FullCells", {2, 16, 21, 18}, {32, 16, 3, 3}, leaky, max_pool(2, 2, 0), true, 7},
      {"LongStrides", {2, 3, 45, 52}, {40, 3, 5, 5}, {square(4, 1)}, {}, true},
      {"WideMaxima", {3, 2, 45, 61}, {144, 2, 1, 1}, {}, max_pool(5, 1, 2)},
      {"Upsampled", {3, 40, 9, 7}, {144, 40, 3, 3}, leaky, Resize{.scales = {1, 1, 2, 3}}, true, 4},
      {"Rounds", {7, 1, 330, 418}, {8, 1, 2, 2}, {square(1, 0)}, max_pool(2, 2, 0)},
  };
  std::vector<Case> cases;
  for (const Stem& stem : stems) {
    for (const bool is_int8 : {false, true})
      cases.push_back(
          {(is_int8 ? "Int8Stem" : "Stem") + stem.name, [=](GraphWriter& g) { write(g, stem, is_int8); }});
  }
  return cases;
}

}  // namespace kiln::test
