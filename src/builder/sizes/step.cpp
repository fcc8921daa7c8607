#include "builder/sizes/step.h"

#include <ranges>
#include <tuple>

#include "graph/evaluate.h"
#include "graph/ops/movement.h"

namespace kiln::sizes {

Step::Step(Walk& walk, size_t index) : walk_(walk), index_(index), op_(node().op) {
  for (const ValueId id : node().inputs) inputs_.push_back(walk.traces_[id]);
  for (const auto& [attribute, value] : node().parameters) {
    KILN_CHECK(walk.traces_[value].contents);
    op_ = bind_parameter(op_, attribute, walk.traces_[value].contents);
  }
}

TensorTypes Step::input_types() const {
  TensorTypes types;
  for (const Trace& input : inputs_) types.push_back({input.type, input.shape()});
  return types;
}

const Shape& Step::declared_output(size_t index) const {
  return walk_.declared_.values[node().outputs[index]].shape;
}

Origins Step::source(std::string_view attribute, size_t item) const {
  const auto found = std::ranges::find(node().parameters, attribute, &Parameter::attribute);
  if (found == node().parameters.end()) return 0;
  const Tensor& sources = walk_.traces_[found->value].sources;
  return sources && item < sources.size() ? sources.values<int64_t>()[item] : 0;
}

Origins Step::parameter_sources() const {
  Origins all = 0;
  for (const Parameter& parameter : node().parameters) all |= walk_.traces_[parameter.value].reads_sizes;
  return all;
}

bool Step::is_input_size(double number) const {
  for (const Port& port : walk_.graph_.inputs) {
    for (const Axis& axis : walk_.traces_[port.value].axes) {
      if (axis.origins() != 0 && std::abs(number - static_cast<double>(axis.declared())) < 1e-2) return true;
    }
  }
  return false;
}

std::set<int64_t> Step::sizes_like(const Axis& like, int64_t declared) const {
  std::set<int64_t> sizes;
  for (const auto& [position, factor] : walk_.sightings_[{declared_output().size(), declared}]) {
    if (factor.origins == like.origins()) sizes.insert(factor.size);
  }
  return sizes;
}

Axis Step::borrow_axis(const Shape& declared, size_t position) {
  const int64_t size = declared[position];
  auto latest_first = std::views::reverse(walk_.sightings_[{declared.size(), size}]);
  const auto found = std::ranges::find(latest_first, position, &Walk::Sighting::position);
  if (size == 1 || is_literal() || found == latest_first.end()) return Axis::fixed(size);
  Factor factor = found->factor;
  factor.assumptions = {assume(fmt::format("its {} {} may be a fixed number or follow the input",
                                           factor.declared, walk_.unit(factor.origins)))};
  return {{factor}};
}

Axis Step::measured_axis(Origins source, int64_t declared, int64_t size) const {
  Factor factor = {declared, size, source & ~kMeasured};
  const Axes& first_input = walk_.traces_[walk_.graph_.inputs[0].value].axes;
  factor.is_untouched = change() == Change::kBatch && factor.origins != 0 &&
                        declared == first_input[0].declared() && size == first_input[0].size();
  return {{factor}};
}

void Step::rederive(const std::string& attribute, const Ints& items) {
  const Ints present = std::get<Ints>(op_.attributes().at(attribute));
  if (present == items) return;
  NewItems change = {attribute, items};
  for (size_t i = 0; i < present.size(); ++i) {
    if (source(attribute, i) != 0) change.computed = present;
  }
  walk_.edits_.push_back({index_, change});
  op_ = op_.with({{attribute, items}});
}

int64_t Step::assume(const std::string& doubt) {
  walk_.doubts_[walk_.assumption_count_] = fmt::format("{}: {}", node().subject(), doubt);
  return walk_.assumption_count_++;
}

void Step::confirm(int64_t assumption, Axis& axis) {
  walk_.doubts_.erase(assumption);
  for (Factor& factor : axis.factors) factor.assumptions.erase(assumption);
}

void Step::doubt_padding(const std::string& doubt) {
  if (walk_.padding_doubt_.empty()) walk_.padding_doubt_ = fmt::format("{}: {}", node().subject(), doubt);
}

Axis Step::pair(const std::vector<Place>& all_places, bool broadcasts) {
  std::vector<Place> places = all_places;
  if (broadcasts) std::erase_if(places, [&](Place place) { return at(place).is_single(); });
  if (places.empty()) return {};
  // The leader follows the inputs, rests on no assumption and has the most factors, as far as any does.
  Axis leader = at(std::ranges::max(places, {}, [&](Place place) {
    return std::tuple(at(place).origins() != 0, at(place).assumptions().empty(), at(place).factors.size());
  }));
  if (leader.origins() == 0) return leader;

  for (const Place place : places) {
    const Axis axis = at(place);
    if (axis.origins() == 0) {
      if (leader.is_single()) continue;
      if (is_literal() && input(place.input).reads_data && axis.size() == leader.size()) continue;
      if (broadcasts && leader.declared() == 1 && axis.size() != leader.size())
        fail("it broadcasts one of {} {} at the model's own size", leader.size(), unit(leader));
      if (stretch_constant(place, broadcasts ? 1 : leader.size())) continue;
      if (input(place.input).reads_data || input(place.input).constants.empty())
        fail("its input {} is made for {} {}", place.input + 1, axis.declared(), unit(leader));
      refuse_constant(place.input);
    }
    if (axis.size() != leader.size() || axis.declared() != leader.declared()) {
      fail("its inputs do not match: {} {} against {}", leader.size(), unit(leader), axis.size());
    }
    if (!axis.factors[0].pooled_by) leader.factors[0].pooled_by.reset();
    if (!leader.assumptions().empty()) continue;
    for (const int64_t number : axis.assumptions()) walk_.doubts_.erase(number);
  }
  return leader;
}

/// Gives a constant another size along an axis, if it is the same all along it.
bool Step::stretch_constant(Place place, int64_t size) {
  Tensor& contents = inputs_[place.input].contents;
  if (!constant(place.input) || contents.size() == 0) return false;
  const auto apply = [](const Op& op, const Tensor& tensor) { return op.evaluate({&tensor, 1})[0]; };
  const Tensor first = apply(Slice{{0}, {1}, {static_cast<int64_t>(place.axis)}}, contents);
  if (!same_contents(apply(Expand{contents.shape()}, first), contents.converted(first.type()))) return false;
  Shape shape = contents.shape();
  shape[place.axis] = size;
  contents = apply(Expand{shape}, first);
  inputs_[place.input].axes[place.axis] = Axis::fixed(size);
  walk_.edits_.push_back({index_, NewConstant{place.input, contents}});
  return true;
}

void Step::weigh(const Axis& axis) {
  if (!axis.is_unchanged()) {
    fail("its weights are made for {} features, and this size gives {}", axis.describe(&Factor::declared),
         axis.describe(&Factor::size));
  }
  for (const Factor& factor : axis.factors) {
    if (factor.origins != 0) continue;
    for (const int64_t number : factor.assumptions) walk_.doubts_.erase(number);
  }
}

void Step::refuse_constant(size_t input) const {
  const Trace& trace = inputs_[input];
  if (trace.constants.empty()) fail("its input {} is a constant, made for the model's own size", input + 1);
  fail("it uses {}, made for the model's own {}", walk_.describe_constants(trace),
       change() == Change::kBatch ? "batch" : "size (--output can take the tensors before it)");
}

}  // namespace kiln::sizes
