#include "importers/caffe/network.h"

#include "graph/size_checks.h"
#include "importers/caffe/layer_kinds.h"

namespace kiln::caffe {
namespace {

bool is_open(int64_t size) { return size < 1; }

class Network {
 public:
  Network(const Deployment& deployment, Weights& weights) : deployment_(deployment), weights_(weights) {
    for (const LayerText& layer : deployment.layers) blob_names_.insert(layer.tops.begin(), layer.tops.end());
  }

  void add_input(const InputText& input, const ImportOptions& options) {
    Shape declared = input.shape;
    if (declared.empty() || std::any_of(declared.begin() + 1, declared.end(), is_open)) {
      auto given = options.shapes.find(input.name);
      if (given == options.shapes.end() && deployment_.inputs.size() == 1) given = options.shapes.find("");
      if (given == options.shapes.end() || given->second.empty())
        fail("the prototxt does not give its shape; give one, as in --shape {}=1x3x224x224", input.name);
      declared = given->second;
      declared[0] = kOpenSize;
    }
    if (declared.size() > kMaxRank)
      fail("it has {} dimensions, and the limit is {}", declared.size(), kMaxRank);
    if (is_open(declared[0])) declared[0] = kOpenSize;
    const ValueId value = graph_.add_input(input.name, declared);
    declared[0] = std::max<int64_t>(declared[0], 1);
    element_count(declared);
    graph_.values[value].shape = std::move(declared);
    blobs_[input.name] = value;
    blob_names_.insert(input.name);
  }

  void add_layer(const LayerText& text) {
    const LayerKind& kind = *find_layer_kind(text.type);
    require_count("bottom", text.bottoms.size(), kind.bottoms);
    require_count("top", text.tops.size(), {1, kind.most_tops});
    Layer layer(text, read_bottoms(text), graph_, weights_);
    const size_t first_node = graph_.nodes.size();
    ValueIds results = kind.convert(layer);
    refuse_unread_fields(*text.block);
    check_node_count(graph_.nodes.size(), "nodes");

    results.resize(text.tops.size());
    for (size_t i = 0; i < results.size(); ++i) {
      // A layer that changes nothing still needs a value to carry its top's name.
      if (std::ranges::count(layer.bottoms(), results[i]) > 0) results[i] = layer.unary({}, results[i]);
      write_top(text, text.tops[i], results[i]);
    }
    for (Node& node : std::span(graph_.nodes).subspan(first_node)) {
      if (std::ranges::count(results, node.outputs[0]) > 0) node.name = text.name;
    }
  }

  Graph finish() {
    // Of the layers that write a blob in place, the last has its name. An input keeps its own.
    std::map<ValueId, std::string> in_order;
    for (const auto& [name, value] : blobs_) in_order[value] = name;
    for (const auto& [value, name] : in_order) {
      if (std::ranges::count(graph_.inputs, name, &Port::name) == 0) graph_.values[value].name = name;
      if (!read_.contains(value) && !deployment_.silenced.contains(name)) graph_.add_output(value);
    }
    // These were the shapes at the prototxt's size, which need not be the engine's.
    for (Value& value : graph_.values) {
      if (!value.constant) value.shape.clear();
    }
    return std::move(graph_);
  }

 private:
  static void require_count(std::string_view what, size_t count, Arity arity) {
    if (count < arity.least) fail("it has {} of '{}', but needs {}", count, what, arity.least);
    if (count > arity.most) fail("it has {} of '{}', but takes at most {}", count, what, arity.most);
  }

  ValueIds read_bottoms(const LayerText& text) {
    ValueIds values;
    for (const std::string& name : text.bottoms) {
      const auto blob = blobs_.find(name);
      if (blob == blobs_.end()) fail("its bottom '{}' is neither an input nor an earlier layer's top", name);
      values.push_back(blob->second);
      read_.insert(blob->second);
    }
    return values;
  }

  void write_top(const LayerText& text, const std::string& top, ValueId value) {
    if (blobs_.contains(top) && std::ranges::count(text.bottoms, top) == 0)
      fail("its top '{}' exists already, and is not one of its bottoms", top);
    blobs_[top] = value;
    // The name that stays if a later layer overwrites the blob.
    graph_.values[value].name = blob_names_.contains(text.name) ? text.name + "/raw" : text.name;
  }

  const Deployment& deployment_;
  Weights& weights_;
  Graph graph_;
  std::set<std::string> blob_names_;
  /// What each blob holds by now.
  std::map<std::string, ValueId> blobs_;
  std::set<ValueId> read_;
};

}  // namespace

Graph build_graph(const Deployment& deployment, const ImportOptions& options, Weights& weights) {
  check_support(deployment.layers);
  Network network(deployment, weights);
  for (const InputText& input : deployment.inputs)
    with_subject(fmt::format("input '{}'", input.name), [&] { network.add_input(input, options); });
  for (const LayerText& layer : deployment.layers)
    with_subject(layer.subject(), [&] { network.add_layer(layer); });
  return network.finish();
}

}  // namespace kiln::caffe
