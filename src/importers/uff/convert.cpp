#include "importers/uff/convert.h"

#include <fmt/format.h>

#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include "base/log.h"
#include "importers/uff/inputs.h"
#include "importers/uff/operations.h"

namespace kiln::uff {
namespace {

using Records = std::vector<const Record*>;

bool is_input(const Record* record) { return record->operation == "Input"; }
bool is_output_mark(const Record* record) { return record->operation == "MarkOutput"; }

/// A node, and one of its outputs if the reference has the form "id:1".
struct Source {
  const Record* record;
  std::optional<size_t> output;
};

/// The records by id.
class Index {
 public:
  explicit Index(const std::vector<Record>& records) {
    for (const Record& record : records) {
      if (record.id.empty()) fail("a node of the kind '{}' has no id", record.operation);
      if (!records_.emplace(record.id, &record).second) fail("two nodes have the id '{}'", record.id);
    }
  }

  /// What a node reads. Graph surgery leaves stray inputs on nodes that read none.
  std::vector<Source> sources(const Record& record) const {
    const Operation* operation = find_operation(record.operation);
    if (is_input(&record) || (operation != nullptr && operation->inputs.most == 0)) return {};
    std::vector<Source> found;
    for (const std::string_view reference : record.inputs) {
      const std::optional<Source> source = find(reference);
      if (!source) fail("{}: its input '{}' is not in the graph", record.subject(), reference);
      found.push_back(*source);
    }
    return found;
  }

 private:
  std::optional<Source> find(std::string_view reference) const {
    if (const auto whole = records_.find(reference); whole != records_.end()) return Source{whole->second};
    const size_t colon = reference.rfind(':');
    const auto node = records_.find(reference.substr(0, colon));
    if (node == records_.end()) return std::nullopt;
    size_t output = 0;
    const auto [end, error] = std::from_chars(reference.begin() + colon + 1, reference.end(), output);
    if (error != std::errc() || end != reference.end()) return std::nullopt;
    return Source{node->second, output};
  }

  std::unordered_map<std::string_view, const Record*> records_;
};

/// The MarkOutput nodes or, in a file that left the choice to TensorRT's caller, the nodes that none reads.
Records last_records(const std::vector<Record>& records, const Index& index) {
  Records last;
  for (const Record& record : records) {
    if (is_output_mark(&record)) last.push_back(&record);
  }
  if (!last.empty()) return last;
  std::unordered_set<const Record*> read;
  for (const Record& record : records) {
    for (const Source& source : index.sources(record)) read.insert(source.record);
  }
  for (const Record& record : records) {
    if (!read.contains(&record) && !is_input(&record) && record.operation != "Const") last.push_back(&record);
  }
  return last;
}

/// What `last` need, each after its sources. There is no recursion, since a graph may be deep.
Records sort_records(const Records& last, const Index& index) {
  enum class State { kNew, kWaiting, kDone };
  std::unordered_map<const Record*, State> states;
  Records sorted;
  for (Records pending(last.rbegin(), last.rend()); !pending.empty();) {
    const Record* record = pending.back();
    State& state = states[record];
    if (state != State::kNew) {
      if (std::exchange(state, State::kDone) == State::kWaiting) sorted.push_back(record);
      pending.pop_back();
      continue;
    }
    state = State::kWaiting;
    const std::vector<Source> sources = index.sources(*record);
    for (size_t i = sources.size(); i-- > 0;) {
      if (states[sources[i].record] == State::kWaiting)
        fail("{}: it is part of a cycle in the graph", record->subject());
      pending.push_back(sources[i].record);
    }
  }
  return sorted;
}

void check_operations(const Records& records) {
  std::map<std::string_view, Records> unsupported;
  for (const Record* record : records) {
    if (!is_input(record) && !is_output_mark(record) && find_operation(record->operation) == nullptr)
      unsupported[record->operation].push_back(record);
  }
  std::vector<std::string> items;
  for (const auto& [operation, nodes] : unsupported) {
    const std::string count = nodes.size() == 1 ? "1 node," : fmt::format("{} nodes, such as", nodes.size());
    items.push_back(fmt::format("{} ({} '{}')", operation, count, nodes[0]->id));
  }
  if (!items.empty()) fail("these operations are not supported: {}", fmt::join(items, "; "));
}

/// As TensorRT names them: "NMS", "NMS_1".
std::string output_name(const Record& record, size_t output) {
  return output == 0 ? std::string(record.id) : fmt::format("{}_{}", record.id, output);
}

class GraphConverter {
 public:
  GraphConverter(const std::vector<Record>& records, const std::map<std::string, Shape>& shapes)
      : index_(records),
        last_(last_records(records, index_)),
        sorted_(sort_records(last_, index_)),
        shapes_(shapes) {}

  Graph convert() && {
    check_operations(sorted_);
    for (const Record* record : sorted_) {
      with_subject(record->subject(), [&] {
        if (is_input(record)) {
          add_input(*record);
        } else if (!is_output_mark(record)) {
          add_layer(*record);
        }
      });
    }
    for (const Record* record : last_) {
      const std::vector<Source> sources =
          is_output_mark(record) ? index_.sources(*record) : std::vector<Source>{{record}};
      for (const Source& source : sources) with_subject(record->subject(), [&] { add_outputs(source); });
    }
    graph_.remove_unused();
    return std::move(graph_);
  }

 private:
  struct Result {
    ValueIds values;
    bool is_channels_last = false;
  };

  const Result& result_of(const Source& source) const {
    const auto found = results_.find(source.record);
    if (found == results_.end() || source.output.value_or(0) >= found->second.values.size())
      fail("'{}' has no output {}", source.record->id, source.output.value_or(0));
    return found->second;
  }

  std::optional<Shape> requested_shape(const Record& input) const {
    auto found = shapes_.find(std::string(input.id));
    if (found == shapes_.end() && std::ranges::count_if(sorted_, is_input) == 1) found = shapes_.find("");
    return found != shapes_.end() ? std::optional(found->second) : std::nullopt;
  }

  void add_input(const Record& record) {
    const InputForm form = input_form(record, sorted_, requested_shape(record));
    ValueId value = graph_.add_input(std::string(record.id), form.shape, record.data_type());
    if (form.is_fed_planar) {
      log_note("the input '{}' is taken as NCHW, as its shape says, although the network is NHWC", record.id);
      value = Layer(record, {}, false, graph_).transposed(value, {0, 2, 3, 1});
    }
    results_[&record] = {{value}, form.is_channels_last};
  }

  void add_layer(const Record& record) {
    const Operation& operation = *find_operation(record.operation);
    const auto [least, most] = operation.inputs;
    ValueIds inputs;
    bool is_channels_last = false;
    for (const Source& source : index_.sources(record)) {
      const Result& result = result_of(source);
      // SSD joins all the outputs of its anchor plugin by naming the plugin once.
      if (most == SIZE_MAX && !source.output) {
        inputs.insert(inputs.end(), result.values.begin(), result.values.end());
      } else {
        inputs.push_back(result.values[source.output.value_or(0)]);
      }
      is_channels_last = is_channels_last || result.is_channels_last;
    }
    if (inputs.size() < least) fail("it needs {} inputs but has {}", least, inputs.size());
    if (inputs.size() > most) fail("it takes at most {} inputs but has {}", most, inputs.size());

    Layer layer(record, std::move(inputs), is_channels_last, graph_);
    const ValueIds outputs = operation.convert(layer);
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::string& name = graph_.values[outputs[i]].name;
      if (name.empty()) name = output_name(record, i);
    }
    if (operation.channels == Channels::kByOrder) is_channels_last = record.order(0).is_channels_last();
    results_[&record] = {outputs, is_channels_last && operation.channels != Channels::kUnknown};
  }

  void add_outputs(const Source& source) {
    const ValueIds& values = result_of(source).values;
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string name = output_name(*source.record, i);
      const bool is_listed = std::ranges::find(graph_.outputs, name, &Port::name) != graph_.outputs.end();
      if (source.output.value_or(i) == i && !is_listed) graph_.outputs.push_back({name, values[i]});
    }
  }

  Index index_;
  Records last_;
  Records sorted_;
  const std::map<std::string, Shape>& shapes_;
  Graph graph_;
  std::unordered_map<const Record*, Result> results_;
};

}  // namespace

Graph convert_graph(const std::vector<Record>& records, const std::map<std::string, Shape>& shapes) {
  return GraphConverter(records, shapes).convert();
}

}  // namespace kiln::uff
