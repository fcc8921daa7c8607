#include "graph/size_checks.h"

#include "graph/evaluate.h"
#include "graph/json_text.h"
#include "graph/ops/convolution.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/movement.h"
#include "support/support.h"

namespace kiln::test {
namespace {

/// The sum of a column and a row, both constant: `rows` times 64 KiB.
Graph outer_sum(int64_t rows) {
  Graph graph;
  const ValueId column = graph.add_constant(Tensor(DataType::kFloat32, {rows, 1}));
  const ValueId row = graph.add_constant(Tensor(DataType::kFloat32, {1 << 14}));
  graph.add_output(graph.add_node("sum", Binary{}, {column, row}));
  return graph;
}

TEST(SizeChecks, ComputedConstantsMayComeToTheLimit) {
  Graph within = outer_sum(1 << 15);
  infer_shapes(within, {});
  EXPECT_EQ(within.values.back().shape, (Shape{1 << 15, 1 << 14}));
  Graph beyond = outer_sum((1 << 15) + 100);
  EXPECT_TRUE(fails_with([&] { infer_shapes(beyond, {}); }, "'sum': with its 32868x16384 result"));
}

TEST(SizeChecks, AConstantThatIsOnlyBroadcastCostsNothing) {
  const Shape shape = {1 << 16, 1 << 16};
  Graph graph;
  const ValueId wide = graph.add_node("wide", Expand{shape}, {graph.add_constant(floats({}, {1}))});
  graph.add_output(graph.add_node("sum", Binary{}, {wide, wide}));
  infer_shapes(graph, {});
  EXPECT_EQ(graph.values.back().shape, shape);
}

TEST(SizeChecks, CountsOfOperationsDoNotOverflow) {
  EXPECT_EQ(bounded_product(6, 7), 42);
  EXPECT_EQ(bounded_product(6, 0), 0);
  constexpr int64_t kSide = 1 << 16;
  const Conv conv = {{.pads = {kSide - 1, kSide - 1, kSide - 1, kSide - 1}}};
  const TensorTypes inputs = {{DataType::kFloat32, {1, 1, 1, 1}}, {DataType::kFloat32, {1, 1, kSide, kSide}}};
  EXPECT_EQ(Op(conv).multiply_adds(inputs), int64_t{1} << 50);
}

TEST(JsonText, NestingIsLimitedOutsideStrings) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(64)).is_array());
  EXPECT_TRUE(fails_with([&] { parse_json(nested(65)); }, "nested more than 64 deep"));
  EXPECT_EQ(parse_json("\"\\\"" + nested(65) + "\"").get<std::string>(), '"' + nested(65));
  EXPECT_TRUE(fails_with([&] { parse_json(R"(["\\",)" + nested(64) + "]"); }, "nested more than 64 deep"));
}

TEST(JsonText, IntegersAreWholeAndInRange) {
  EXPECT_EQ(to_integers<int32_t>(parse_json("[-2147483648, 2147483647]")),
            (std::vector{INT32_MIN, INT32_MAX}));
  for (const char* text : {"1e30", "1.5", "2147483648", "18446744073709551615", "true", "[1]"})
    EXPECT_TRUE(fails_with([&] { to_integer<int32_t>(parse_json(text)); }, "where a whole number")) << text;
}

}  // namespace
}  // namespace kiln::test
