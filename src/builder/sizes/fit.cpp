#include "builder/sizes/fit.h"

#include <fmt/format.h>

#include <ranges>

#include "base/log.h"
#include "builder/sizes/nearest.h"
#include "builder/sizes/walk.h"
#include "engine/batch.h"
#include "graph/evaluate.h"

namespace kiln {
namespace {

using sizes::Edit;
using sizes::Shapes;

/// The message, if `action` refuses its input.
template <class Action>
std::optional<std::string> refusal(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput) throw;
    return error.what();
  }
}

std::string describe(const Graph& graph, const Shapes& shapes) {
  if (shapes.size() == 1) return to_string(shapes[0]);
  std::vector<std::string> items;
  for (size_t i = 0; i < shapes.size(); ++i)
    items.push_back(fmt::format("{}={}", graph.inputs[i].name, to_string(shapes[i])));
  return fmt::format("{}", fmt::join(items, " "));
}

/// kOpenSize if the model has no batch, too.
int64_t declared_batch(const Graph& graph) {
  return !graph.inputs.empty() && carries_batch(graph, 0) ? graph.inputs[0].shape[0] : kOpenSize;
}

/// The shapes that the model declares, with those requested where it leaves them open.
Shapes own_shapes(const Graph& graph, Shapes requested) {
  for (size_t i = 0; i < requested.size(); ++i) {
    for (size_t axis = 0; axis < requested[i].size(); ++axis) {
      if (const int64_t size = graph.inputs[i].shape[axis]; size != kOpenSize) requested[i][axis] = size;
    }
  }
  return requested;
}

bool leaves_sizes_open(const Graph& graph) {
  return std::ranges::any_of(graph.inputs, [](const Port& port) {
    return std::ranges::count(port.shape | std::views::drop(1), kOpenSize) > 0;
  });
}

Shapes at_own_batch(const Graph& graph, const Shapes& shapes) {
  return declared_batch(graph) == kOpenSize ? shapes : with_batch(graph, shapes, declared_batch(graph));
}

/// Tries one graph at many sizes.
class Fitter {
 public:
  explicit Fitter(const Graph& graph) : graph_(graph), as_written_(graph) {}

  /// What the graph needs for these sizes, at its own batch.
  std::vector<Edit> edits_for(const Shapes& requested) {
    Shapes shapes = at_own_batch(graph_, requested);
    if (own_shapes(graph_, shapes) == shapes) {
      infer_some_shapes(as_written_, shapes);
      return {};
    }
    const auto try_own_sizes = [&] { return refusal([&] { specialize_for(own_shapes(graph_, shapes)); }); };
    std::optional<std::string> cause = try_own_sizes();
    if (cause) {
      // Some models declare an open batch, and work for one sample only.
      shapes = at_own_batch(graph_, with_batch(graph_, shapes, 1));
      cause = try_own_sizes();
    }
    if (!cause) return sizes::Walk(graph_, declared_, sizes::Change::kSizes).run(shapes);
    if (leaves_sizes_open(graph_)) fail("at the sizes that it declares: {}", *cause);
    // Sizes at which the model does not work are placeholders, and nothing was frozen for them.
    infer_some_shapes(as_written_, shapes);
    return {};
  }

 private:
  void specialize_for(const Shapes& shapes) {
    if (shapes == declared_shapes_) return;
    Graph specialized = graph_;
    specialize(specialized, shapes);
    declared_ = std::move(specialized);
    declared_shapes_ = shapes;
  }

  const Graph& graph_;
  Graph as_written_;
  Graph declared_;
  Shapes declared_shapes_;
};

[[noreturn]] void refuse_sizes(const Graph& graph, Fitter& fitter, const Shapes& shapes,
                               const std::string& cause) {
  const auto works = [&](const Shapes& trial) { return !refusal([&] { fitter.edits_for(trial); }); };
  std::vector<std::string> nearest;
  for (const Shapes& found : sizes::nearest_shapes(graph, shapes, works))
    nearest.push_back(describe(graph, found));
  if (nearest.size() > 1) fail("{}; the nearest sizes that work are {}", cause, fmt::join(nearest, " and "));
  if (!nearest.empty()) fail("{}; the nearest size that works is {}", cause, nearest[0]);
  const Shapes own = own_shapes(graph, shapes);
  if (own == at_own_batch(graph, shapes) || !works(own)) fail("{}", cause);
  fail("{}; no size near {} works, but the model's own does: {}", cause, describe(graph, shapes),
       describe(graph, own));
}

void declare(Graph& graph, const Shapes& shapes) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      if (int64_t& size = graph.inputs[i].shape[axis]; size != kOpenSize) size = shapes[i][axis];
    }
  }
}

/// Returns a description of what it changed.
std::string carry_out(const std::vector<Edit>& edits, Graph& graph) {
  std::string description = sizes::describe_edits(edits, graph);
  sizes::apply_edits(edits, graph);
  return description;
}

std::string fit_sizes(Graph& graph, const Shapes& shapes) {
  Fitter fitter(graph);
  std::vector<Edit> edits;
  if (const auto cause = refusal([&] { edits = fitter.edits_for(shapes); }))
    refuse_sizes(graph, fitter, shapes, *cause);
  declare(graph, at_own_batch(graph, shapes));
  return carry_out(edits, graph);
}

/// Turns a model that is made for several samples into one for a single sample.
std::string fit_batch(Graph& graph, const Shapes& shapes) {
  const int64_t own = declared_batch(graph);
  if (own <= 1 || own == shapes[0][0]) return {};
  const Shapes single = with_batch(graph, shapes, 1);
  Graph declared = graph;
  specialize(declared, at_own_batch(graph, shapes));
  std::vector<Edit> edits;
  const auto cause =
      refusal([&] { edits = sizes::Walk(graph, declared, sizes::Change::kBatch).run(single); });
  if (!cause) {
    declare(graph, single);
    return carry_out(edits, graph);
  }
  // The engine knows the operators by their decompositions, and may yet prove the graph right as it is.
  const Shapes several = with_batch(graph, shapes, own == 2 ? 3 : 2);
  if (refusal([&] { lower_for_batches(graph, several, false); }))
    fail("the model is made for a batch of {} and cannot take {}: {}", own, shapes[0][0], *cause);
  return {};
}

}  // namespace

void fit_to_shapes(Graph& graph, const std::vector<Shape>& shapes) {
  const std::string own = describe(graph, own_shapes(graph, shapes));
  std::string changed = fit_sizes(graph, shapes);
  const std::string for_batch = fit_batch(graph, shapes);
  if (!for_batch.empty() && for_batch != changed)
    changed += changed.empty() ? for_batch : "; and for the batch, " + for_batch;
  if (!changed.empty()) log_note("the model was exported for {}; re-derived the sizes in {}", own, changed);
}

void infer_some_shapes(Graph& graph, const std::vector<Shape>& shapes) {
  try {
    infer_shapes(graph, shapes);
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput || shapes.empty() || !carries_batch(graph, 0)) throw;
    infer_shapes(graph, with_batch(graph, shapes, std::max<int64_t>(declared_batch(graph), 1)));
  }
}

}  // namespace kiln
