// How the work of a build grows with the graph, for several forms of graph.
//
//     build_scaling                Times 300 layers of each form against 3,000. Fails above 12 times as long.
//     build_scaling FORM LAYERS    Builds one network, for a tool that counts instructions.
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
  std::string_view name;
  void (Network::*write)();

  Graph graph(size_t layers) const {
    Network network(layers);
    std::invoke(write, network);
    return network.graph();
  }
};

constexpr Form kForms[] = {{"chain", &Network::chain},         {"residual", &Network::residual},
                           {"dense", &Network::dense},         {"wide", &Network::wide},
                           {"hourglass", &Network::hourglass}, {"transformer", &Network::transformer},
                           {"folding", &Network::folding}};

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

/// How many times as long ten times the layers take.
double growth_in_time(const Form& form) {
  constexpr size_t kLayers = 300;
  constexpr int kRounds = 5;
  const Graph small = form.graph(kLayers);
  const Graph large = form.graph(10 * kLayers);
  // Noise only ever adds time, so the best of several rounds comes closest to the truth.
  double small_best = std::numeric_limits<double>::infinity();
  double large_best = small_best;
  for (int round = 0; round < kRounds; ++round) {
    small_best = std::min(small_best, seconds_for_a_layer(small, 10));
    large_best = std::min(large_best, seconds_for_a_layer(large, 1));
  }
  return 10 * large_best / small_best;
}

int time_all_forms() {
  constexpr double kMostGrowth = 12;
  double most = 0;
  for (const Form& form : kForms) {
    const double growth = growth_in_time(form);
    fmt::print("{}: {:.1f} times as long\n", form.name, growth);
    most = std::max(most, growth);
  }
  return most <= kMostGrowth ? 0 : 1;
}

int build_one(std::string_view name, size_t layers) {
  const Form* form = std::ranges::find(kForms, name, &Form::name);
  if (form == std::end(kForms)) fail("there is no form '{}'", name);
  const Graph graph = form->graph(layers);
  seconds_for_a_layer(graph, 1);
  fmt::print("{}\n", graph.nodes.size());
  return 0;
}

}  // namespace
}  // namespace kiln::test

int main(int argc, char** argv) try {
  if (argc == 1) return kiln::test::time_all_forms();
  if (argc != 3) kiln::fail("usage: build_scaling [FORM LAYERS]");
  return kiln::test::build_one(argv[1], std::stoul(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
