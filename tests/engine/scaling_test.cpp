// The work of making a plan grows in step with the graph, whatever its form.
#include <ctime>

#include "backends/harness.h"
#include "builder/builder.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"

namespace kiln::test {
namespace {

constexpr int64_t kChannels = 8;
const Unary kRelu = {{UnaryFunction::kRelu}};

/// Writes networks of about so many layers.
class Network : public GraphWriter {
 public:
  explicit Network(size_t layers) : layers_(layers) {}

  void chain() {
    repeat([&](ValueId y) { return add(kRelu, {pointwise(y)}); });
  }

  void residual() {
    repeat([&](ValueId y) { return add(Binary{}, {y, pointwise(add(kRelu, {pointwise(y)}))}); });
  }

  /// Blocks in which each layer reads all of those before it.
  void dense() {
    repeat([&](ValueId y) {
      ValueIds parts = {y};
      while (parts.size() < 6) parts.push_back(joined(parts));
      return joined(parts);
    });
  }

  /// Branches whose results all live until the end.
  void wide() {
    ValueIds branches;
    while (has_room()) branches.push_back(pointwise(pointwise(x_)));
    ValueId sum = x_;
    for (const ValueId branch : branches) sum = add(Binary{BinaryFunction::kMax}, {sum, branch});
    output(sum);
    output(add(Concat{}, branches));
  }

  /// Each layer of the first half is read again by its mirror image in the second.
  void hourglass() {
    ValueIds skips = {x_};
    while (has_room()) skips.push_back(pointwise(skips.back()));
    ValueId y = skips.back();
    for (; !skips.empty(); skips.pop_back()) y = joined({y, skips.back()});
    output(y);
  }

  void transformer() {
    const auto linear = [&](ValueId y) { return add(MatMul{}, {y, random({kChannels, kChannels})}); };
    const auto heads = [&](ValueId y, const Ints& order) {
      return add(Transpose{order}, {add(Reshape{{0, 0, 2, -1}}, {linear(y)})});
    };
    x_ = add(Reshape{{0, -1, kChannels}}, {x_});
    repeat([&](ValueId y) {
      const ValueId normal = add(Standardize{}, {y});
      const ValueId scores = add(MatMul{}, {heads(normal, {0, 2, 1, 3}), heads(normal, {0, 2, 3, 1})});
      const ValueId mixed = add(MatMul{}, {add(Softmax{}, {scores}), heads(normal, {0, 2, 1, 3})});
      const ValueId tokens = add(Reshape{{0, 0, -1}}, {add(Transpose{{0, 2, 1, 3}}, {mixed})});
      return add(Binary{}, {y, linear(add(kRelu, {linear(tokens)}))});
    });
  }

  /// All of it folds into one layer, which inherits every name.
  void folding() {
    x_ = pointwise(x_);
    repeat([&](ValueId y) { return add(Unary{}, {add(Binary{}, {y, random({kChannels, 1, 1})})}); });
  }

 private:
  bool has_room() const { return graph().nodes.size() < layers_; }
  ValueId pointwise(ValueId y) { return conv(Conv{}, y, {kChannels, kChannels, 1, 1}); }
  ValueId joined(const ValueIds& parts) {
    return conv(Conv{}, add(Concat{}, parts), {kChannels, kChannels * std::ssize(parts), 1, 1});
  }

  void repeat(const std::function<ValueId(ValueId)>& block) {
    ValueId y = x_;
    while (has_room()) y = block(y);
    output(y);
  }

  size_t layers_;
  ValueId x_ = input({4, kChannels, 4, 4});
};

struct Form {
  std::string name;
  void (Network::*write)();
};

void PrintTo(const Form& form, std::ostream* out) { *out << form.name; }

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// The processor time of each layer, when `copies` of the network are built. The engines are all kept, so
/// that ten small ones fill the caches and the heap as one large one does.
double seconds_for_a_layer(const Graph& graph, int copies) {
  std::vector<ImportedModel> models(copies, ImportedModel{graph});
  std::vector<Engine> engines;
  engines.reserve(copies);
  const double start = thread_seconds();
  for (ImportedModel& model : models)
    engines.push_back(build_engine(std::move(model), {.device = "cpu", .max_batch = 4}));
  return (thread_seconds() - start) / copies / static_cast<double>(graph.nodes.size());
}

using Scaling = ::testing::TestWithParam<Form>;

TEST_P(Scaling, TenTimesTheLayersTakeAtMostTwelveTimesAsLong) {
  constexpr double kMostGrowth = 12;
  constexpr int kMostRounds = 15;
  const char* chosen = std::getenv("KILN_SCALING_LAYERS");
  const size_t layers = chosen != nullptr ? std::stoul(chosen) : 300;
  Network small(layers);
  Network large(10 * layers);
  std::invoke(GetParam().write, small);
  std::invoke(GetParam().write, large);

  // Noise only ever adds time, so the best of several rounds comes closest to the truth.
  double small_best = std::numeric_limits<double>::infinity();
  double large_best = small_best;
  for (int round = 0; round < kMostRounds; ++round) {
    small_best = std::min(small_best, seconds_for_a_layer(small.graph(), 10));
    large_best = std::min(large_best, seconds_for_a_layer(large.graph(), 1));
    if (round >= 2 && 10 * large_best <= kMostGrowth * small_best) break;
  }
  const double growth = 10 * large_best / small_best;
  fmt::print("{:.1f} times as long, at {:.0f} us a layer\n", growth, 1e6 * large_best);
  EXPECT_LE(growth, kMostGrowth);
}

INSTANTIATE_TEST_SUITE_P(All, Scaling,
                         ::testing::Values(Form{"Chain", &Network::chain},
                                           Form{"Residual", &Network::residual},
                                           Form{"Dense", &Network::dense}, Form{"Wide", &Network::wide},
                                           Form{"Hourglass", &Network::hourglass},
                                           Form{"Transformer", &Network::transformer},
                                           Form{"Folding", &Network::folding}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln::test
