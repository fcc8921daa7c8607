#include "builder/sizes/nearest.h"

#include <bit>
#include <tuple>

namespace kiln::sizes {
namespace {

/// Twice the largest total stride of common networks.
constexpr int64_t kFarthest = 256;
constexpr int64_t kLongestRun = 64;
/// Over all trials of a search; it keeps a search to about a second.
constexpr int64_t kMostNodeVisits = 200'000;

/// The same axis of all inputs that have the same sizes there. They move together, like a picture and its
/// mask.
struct Side {
  size_t axis = 0;
  int64_t declared = 0;
  int64_t requested = 0;
  std::vector<size_t> inputs;
};

std::vector<Side> find_sides(const Graph& graph, const Shapes& requested) {
  std::map<std::tuple<size_t, int64_t, int64_t>, std::vector<size_t>> inputs_by_side;
  for (size_t i = 0; i < requested.size(); ++i) {
    const Shape& declared = graph.inputs[i].shape;
    for (size_t axis = 1; axis < declared.size(); ++axis) {
      if (declared[axis] != requested[i][axis])
        inputs_by_side[{axis, declared[axis], requested[i][axis]}].push_back(i);
    }
  }
  std::vector<Side> sides;
  for (const auto& [key, inputs] : inputs_by_side)
    sides.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), inputs});
  return sides;
}

class Search {
 public:
  Search(const Graph& graph, const Shapes& requested, const std::function<bool(const Shapes&)>& works)
      : sides_(find_sides(graph, requested)),
        requested_(requested),
        works_(works),
        trials_left_(std::max<int64_t>(kFarthest / 2, kMostNodeVisits / (std::ssize(graph.nodes) + 1))) {}

  std::vector<Shapes> run() {
    const std::optional<Ints> base = find_base();
    if (!base) return {};
    std::vector<Shapes> found;
    for (const int64_t direction : {-1, 1}) {
      Ints sizes = *base;
      bool complete = true;
      for (size_t side = 0; side < sides_.size() && complete; ++side) complete = move(sizes, side, direction);
      if (complete) found.push_back(shapes_of(sizes));
    }
    if (found.size() == 2 && found[0] == found[1]) found.pop_back();
    return found;
  }

 private:
  Shapes shapes_of(const Ints& sizes) const {
    Shapes shapes = requested_;
    for (size_t side = 0; side < sides_.size(); ++side) {
      for (const size_t input : sides_[side].inputs) shapes[input][sides_[side].axis] = sizes[side];
    }
    return shapes;
  }

  bool works(const Ints& sizes) { return trials_left_-- > 0 && works_(shapes_of(sizes)); }

  /// Some sizes that work: the declared ones, or else round ones.
  std::optional<Ints> find_base() {
    for (int64_t multiple = 1; multiple <= kFarthest && !sides_.empty(); multiple *= 2) {
      Ints sizes;
      for (const Side& side : sides_)
        sizes.push_back(side.declared != kOpenSize ? side.declared : round_up(side.requested, multiple));
      if (works(sizes)) return sizes;
    }
    return std::nullopt;
  }

  /// Moves one side to the first size that works, from the requested one on.
  bool move(Ints& sizes, size_t side, int64_t direction) {
    Ints trial = sizes;
    for (int64_t distance = 0; distance <= kFarthest; ++distance) {
      trial[side] = sides_[side].requested + direction * distance;
      if (trial[side] < 1) break;
      if (trial != sizes && !works(trial)) continue;
      sizes = trial;
      if (distance > 0) sizes[side] = roundest(trial, side, direction);
      return true;
    }
    return false;
  }

  /// Strides round, so the sizes that work come in short runs, such as 729 to 736. In the roundest of a run
  /// every cell of the network's grid lies whole inside the picture.
  int64_t roundest(Ints trial, size_t side, int64_t direction) {
    const auto twos = [](int64_t size) { return std::countr_zero(static_cast<uint64_t>(size)); };
    const int64_t first = trial[side];
    int64_t best = first;
    for (int64_t distance = 1; distance <= kLongestRun; ++distance) {
      trial[side] = first + direction * distance;
      if (trial[side] < 1 || !works(trial)) return best;
      if (twos(trial[side]) > twos(best)) best = trial[side];
    }
    return first;
  }

  std::vector<Side> sides_;
  const Shapes& requested_;
  const std::function<bool(const Shapes&)>& works_;
  int64_t trials_left_;
};

}  // namespace

std::vector<Shapes> nearest_shapes(const Graph& graph, const Shapes& requested,
                                   const std::function<bool(const Shapes&)>& works) {
  return Search(graph, requested, works).run();
}

}  // namespace kiln::sizes
