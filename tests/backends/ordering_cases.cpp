#include "backends/cases.h"
#include "graph/ops/convolution.h"
#include "graph/ops/gathering.h"
#include "graph/ops/movement.h"
#include "graph/ops/ordering.h"
#include "graph/ops/suppression.h"

namespace kiln::test {
namespace {

using Writer = GraphWriter&;

// A rounding that differs from the reference's would change a ranking, so what is ranked is made exactly.

ValueId scaled(Writer g, ValueId x, float factor) {
  return g.add(Binary{BinaryFunction::kMul}, {x, g.constant(floats({}, {factor}))});
}

/// Whole numbers from -limit to limit, with both zeros.
ValueId whole_numbers(Writer g, const Shape& shape, float limit) {
  return g.add(Unary{{UnaryFunction::kRound}}, {scaled(g, g.input(shape), limit)});
}

/// Quotients of small whole numbers, so that many are equal, infinite or NaN.
ValueId awkward_numbers(Writer g, const Shape& shape) {
  return g.add(Binary{BinaryFunction::kDiv}, {whole_numbers(g, shape, 2), whole_numbers(g, shape, 2)});
}

/// The harness's tolerance would hide a position that is off by one in thousands, but not its last digits.
void output_positions(Writer g, ValueId positions) {
  const ValueId base = g.constant(make_tensor<int64_t>({}, {64}));
  const ValueId rounded =
      g.add(Binary{BinaryFunction::kMul}, {g.add(Binary{BinaryFunction::kDiv}, {positions, base}), base});
  g.output(positions);
  g.output(g.add(Binary{BinaryFunction::kSub}, {positions, rounded}));
}

/// Centres and sides.
ValueId small_boxes(Writer g, int64_t samples, int64_t classes, int64_t count) {
  const Shape half = {samples, classes, count, 2};
  return g.add(Concat{3}, {whole_numbers(g, half, 64),
                           g.add(Unary{{UnaryFunction::kAbs}}, {whole_numbers(g, half, 32)})});
}

std::vector<Case> ranking_cases() {
  return {
      {"arg_max",
       [](Writer g) {
         const ValueId x = whole_numbers(g, {3, 21, 9, 35}, 4);
         g.output(g.add(TopIndices{1}, {x}));
         g.output(g.add(TopIndices{.axis = 1, .largest = false, .select_last_index = true}, {x}));
         g.output(g.add(TopIndices{.axis = 3, .select_last_index = true}, {x}));
         g.output(g.add(TopIndices{}, {g.input({2, 1000}, DataType::kFloat16)}));
         g.output(g.add(TopIndices{}, {g.input({2, 1})}));
         g.output(g.add(TopIndices{.select_last_index = true}, {whole_numbers(g, {2, 9, 333}, 64)}));
         g.output(g.add(TopIndices{.axis = 1, .largest = false}, {awkward_numbers(g, {2, 3, 70})}));
       }},
      {"top_of_awkward_numbers",
       [](Writer g) {
         const ValueId x = awkward_numbers(g, {2, 300, 5});
         g.output(g.add(TopIndices{1, 300}, {x}));
         g.output(g.add(TopIndices{1, 70, false}, {x}));
         g.output(g.add(TopIndices{2, 1}, {x}));
         g.output(g.add(TopIndices{2, 4, false, true}, {x}));
       }},
      {"top_of_integers",
       [](Writer g) {
         const ValueId x = g.input({2, 700});
         for (const auto& [type, limit] :
              {std::pair(DataType::kInt64, 0x1p60F), {DataType::kInt32, 0x1p30F}, {DataType::kInt8, 64}})
           g.output(
               g.add(TopIndices{1, 9, type != DataType::kInt32}, {g.add(Cast{type}, {scaled(g, x, limit)})}));
         g.output(g.add(TopIndices{1, 40}, {g.input({2, 700}, DataType::kInt64)}));
         g.output(g.add(TopIndices{}, {g.input({2, 700}, DataType::kBool)}));
       }},
      {"top_of_long_lines",
       [](Writer g) {
         output_positions(g, g.add(TopIndices{1, 300}, {g.input({2, 8400})}));
         output_positions(g, g.add(TopIndices{1, 100, false}, {whole_numbers(g, {2, 20011}, 8)}));
         output_positions(g, g.add(TopIndices{1, 7001}, {g.input({2, 9000}, DataType::kFloat16)}));
       }},
      {"top_of_views",
       [](Writer g) {
         const ValueId x = g.add(Transpose{{2, 0, 1}}, {g.input({3, 6, 50})});
         g.output(g.add(TopIndices{0, 5}, {g.add(Slice{{-1}, {0}, {0}, {-2}}, {x})}));
         const ValueId positions = g.add(TopIndices{2, 2}, {x});
         g.output(g.add(Concat{2}, {positions, g.add(TopIndices{2, 1, false}, {x})}));
         g.output(g.add(GatherElements{2}, {x, positions}));
       }},
      {"cumulative_sums",
       [](Writer g) {
         const ValueId x = g.conv(Conv{}, g.input({3, 8, 25, 34}), {12, 8, 1, 1});
         g.output(g.add(CumSum{1}, {x}));
         g.output(g.add(CumSum{.axis = 2, .exclusive = true}, {x}));
         g.output(g.add(CumSum{.axis = -1, .exclusive = true, .reverse = true}, {x}));
         g.output(g.add(CumSum{.axis = 1, .reverse = true}, {g.input({2, 5001}, DataType::kInt64)}));
         g.output(g.add(CumSum{1}, {g.input({2, 900}, DataType::kUint8)}));
         g.output(g.add(CumSum{1}, {g.input({2, 3}, DataType::kFloat16)}), DataType::kFloat16);
       }},
  };
}

std::vector<Case> suppression_cases() {
  return {
      {"suppress",
       [](Writer g) {
         const ValueId scores = whole_numbers(g, {3, 4, 150}, 16);
         const ValueId shared = g.add(Transpose{{0, 1, 3, 2}}, {whole_numbers(g, {3, 1, 4, 150}, 8)});
         g.output(g.add(Suppress{0.25F}, {shared, scores}));
         g.output(g.add(Suppress{.iou_threshold = 0.5F, .score_threshold = 15}, {shared, scores}));
         g.output(g.add(Suppress{.iou_threshold = 0.5F, .score_threshold = 16}, {shared, scores}));
         g.output(g.add(Suppress{.iou_threshold = 0.9F,
                                 .most_candidates = 100,
                                 .most_kept = 70,
                                 .side_offset = 1,
                                 .eta = 0.99F},
                        {whole_numbers(g, {3, 4, 150, 4}, 4), scores}));
       }},
      {"suppress_awkward_numbers",
       [](Writer g) {
         const ValueId boxes = awkward_numbers(g, {2, 1, 90, 4});
         const ValueId scores = awkward_numbers(g, {2, 3, 90});
         g.output(g.add(Suppress{}, {boxes, scores}));
         g.output(g.add(Suppress{.iou_threshold = 0.1F, .center_point_box = true}, {boxes, scores}));
         g.output(
             g.add(Suppress{0.3F}, {g.input({2, 1, 90, 4}, DataType::kFloat16),
                                    g.add(Transpose{{0, 2, 1}}, {g.input({2, 90, 3}, DataType::kFloat16)})}));
       }},
      {"suppress_into_rows",
       [](Writer g) {
         const ValueIds inputs = {whole_numbers(g, {1, 40, 4}, 8), g.input({1, 7, 40})};
         // Some classes are empty, and then all are full.
         for (const float least_score : {0.96F, -1.0F}) {
           g.output(g.add(NonMaxSuppression{5, 0.5F, least_score}, inputs));
           Graph& graph = g.graph();
           const ValueId count = graph.add_value(fmt::format("count{}", graph.nodes.size()));
           graph.nodes.back().outputs.push_back(count);
           g.output(count);
         }
       }},
      {"suppress_thousands",
       [](Writer g) {
         const ValueIds inputs = {small_boxes(g, 2, 1, 2500), whole_numbers(g, {2, 2, 2500}, 64)};
         output_positions(g, g.add(Suppress{.iou_threshold = 0.2F, .center_point_box = true}, inputs));
         output_positions(
             g, g.add(Suppress{.iou_threshold = 0.4F, .most_candidates = 1100, .center_point_box = true},
                      inputs));
       }},
  };
}

}  // namespace

std::vector<Case> ordering_cases() {
  std::vector<Case> cases = ranking_cases();
  std::ranges::move(suppression_cases(), std::back_inserter(cases));
  return cases;
}

}  // namespace kiln::test
