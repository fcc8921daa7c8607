// Kernels that rank or accumulate along one axis.
#include "graph/ops/ordering.h"

#include <array>
#include <bit>

#include "backends/cpu/kernel.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMostLines = 256;
/// Loops of this fixed length are what the compiler vectorises.
constexpr int64_t kChunk = 16;
constexpr int64_t kShortLine = 64;

/// Evenly spaced lines of a tensor.
template <class T>
struct Bundle {
  T* first;
  int64_t line_stride;
  int64_t stride;

  T& operator()(int64_t line, int64_t i) const { return first[line * line_stride + i * stride]; }
  Bundle reversed(int64_t length) const { return {first + (length - 1) * stride, line_stride, -stride}; }
  /// Whether memory is best read a position of all lines at a time.
  bool is_interleaved(int64_t lines) const { return lines > 1 && std::abs(line_stride) < std::abs(stride); }
};

/// Shares the lines of a step's input and output along one axis among the threads.
class LineLoop {
 public:
  LineLoop(const Step& step, int64_t axis)
      : step_(step),
        axis_(normalize_axis(axis, step.inputs[0].rank())),
        starts_(coalesce({step.inputs[0].sliced(axis_, 0, 1), step.outputs[0].sliced(axis_, 0, 1)})) {}

  int64_t length() const { return step_.inputs[0].shape[axis_].fixed; }

  /// Calls body(lines, input, output, scratch) for bundles of at most kMostLines.
  template <class From, class To, class Body>
  void for_each(const Run& run, const Body& body) const {
    constexpr int64_t kElementsInATask = 1 << 14;
    const Extents& shape = starts_[0].shape;
    const int64_t row = shape.back().at(run.batch);
    int64_t rows = 1;
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) rows *= shape[axis].at(run.batch);
    const bool interleaved = bundle<From>(run, step_.inputs[0], starts_[0], 0, 0).is_interleaved(row);
    const int64_t lines =
        interleaved ? kMostLines : std::clamp<int64_t>(kElementsInATask / length(), 1, kMostLines);
    const int64_t bundles = ceil_div(row, lines);
    run.for_each(rows * bundles, [&](int64_t task, float* scratch) {
      const int64_t line = task % bundles * lines;
      body(std::min(lines, row - line),
           bundle<const From>(run, step_.inputs[0], starts_[0], task / bundles, line),
           bundle<To>(run, step_.outputs[0], starts_[1], task / bundles, line), scratch);
    });
  }

 private:
  template <class T>
  Bundle<T> bundle(const Run& run, const Layout& operand, const Layout& starts, int64_t row,
                   int64_t line) const {
    const int64_t line_stride = starts.strides.back().at(run.batch);
    T* first = run.address<T>(operand) + line * line_stride;
    for (size_t axis = starts.rank() - 1; axis-- > 0;) {
      const int64_t size = starts.shape[axis].at(run.batch);
      first += row % size * starts.strides[axis].at(run.batch);
      row /= size;
    }
    return {first, line_stride, operand.strides[axis_].at(run.batch)};
  }

  const Step& step_;
  int axis_;
  /// The first element of each line.
  std::vector<Layout> starts_;
};

/// An integer that rises with the element. The two zeros have the same, and NaN has the highest.
template <class T>
auto rising_key(T element) {
  if constexpr (std::is_same_v<T, int64_t>) {
    return element;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<int32_t>(element);
  } else {
    constexpr auto kInfinity = std::bit_cast<int32_t>(std::numeric_limits<float>::infinity());
    const auto bits = std::bit_cast<int32_t>(convert_element<float>(element));
    const int32_t size = bits & INT32_MAX;
    // Masks, because the compiler would make branches of choices.
    const int32_t sign = bits >> 31;
    const int32_t is_nan = (kInfinity - size) >> 31;
    return (((size ^ sign) - sign) & ~is_nan) | (INT32_MAX & is_nan);
  }
}

template <class T>
class TopKernel final : public Kernel {
 public:
  explicit TopKernel(const Step& step) : op_(*step.op.as<TopIndices>()), loop_(step, op_.axis) {}

  Footprint footprint() const override {
    return {.scratch = capacity() * static_cast<int64_t>(sizeof(Rank) / sizeof(float))};
  }

  void run(const Run& run) const override {
    loop_.for_each<T, int64_t>(run, [&](int64_t lines, Bundle<const T> x, Bundle<int64_t> y, float* scratch) {
      if (op_.select_last_index) x = x.reversed(loop_.length());
      if (op_.k == 1 && (x.is_interleaved(lines) || loop_.length() <= kShortLine)) {
        pick_across(lines, x, y);
        return;
      }
      for (int64_t line = 0; line < lines; ++line) {
        if (op_.k == 1) {
          y(line, 0) = position(pick_one(x, line));
        } else {
          pick_several(x, y, line, reinterpret_cast<Rank*>(scratch));
        }
      }
    });
  }

 private:
  using Key = decltype(rising_key(T()));

  /// The lower, the better.
  struct Rank {
    Key key;
    int32_t place;

    bool operator<(const Rank& other) const {
      return key != other.key ? key < other.key : place < other.place;
    }
  };

  /// Without a branch.
  static void keep_better(Key& best, int32_t& place, Key candidate, int32_t candidate_place) {
    const Key is_better = -static_cast<Key>(candidate < best);
    place ^= (place ^ candidate_place) & static_cast<int32_t>(is_better);
    best ^= (best ^ candidate) & is_better;
  }

  Key key(T element) const { return rising_key(element) ^ flipped_bits_; }
  int64_t position(int64_t place) const { return op_.select_last_index ? loop_.length() - 1 - place : place; }
  int64_t capacity() const {
    constexpr int64_t kLeastRoom = 16;
    return 2 * op_.k + kLeastRoom;
  }

  /// The first place from `place` on whose key beats `limit`, or the length if there is none.
  int32_t next_better(Bundle<const T> x, int64_t line, int32_t place, Key limit) const {
    const int64_t length = loop_.length();
    for (; std::abs(x.stride) == 1 && place + kChunk <= length; place += kChunk) {
      const T* chunk = &x(line, x.stride > 0 ? place : place + kChunk - 1);
      int32_t better = 0;
      for (int i = 0; i < kChunk; ++i) better += key(chunk[i]) < limit ? 1 : 0;
      if (better > 0) break;
    }
    while (place < length && key(x(line, place)) >= limit) ++place;
    return place;
  }

  /// For a line that is not short.
  int32_t pick_one(Bundle<const T> x, int64_t line) const {
    // Early on, the best changes too often for branches to be predicted.
    const int64_t length = loop_.length();
    Rank best = {key(x(line, 0)), 0};
    int32_t i = 1;
    for (; i < kShortLine; ++i) keep_better(best.key, best.place, key(x(line, i)), i);
    for (i = next_better(x, line, i, best.key); i < length; i = next_better(x, line, i + 1, best.key))
      best = {key(x(line, i)), i};
    return best.place;
  }

  /// With a lane for each line.
  void pick_across(int64_t lines, Bundle<const T> x, Bundle<int64_t> y) const {
    const int64_t length = loop_.length();
    std::array<Key, kMostLines> best;
    best.fill(std::numeric_limits<Key>::max());
    std::array<int32_t, kMostLines> places = {};
    std::array<T, kMostLines> gathered = {};
    const bool has_whole_chunks = x.line_stride == 1 && lines % kChunk == 0;
    for (int32_t i = 0; i < length; ++i) {
      for (int64_t line = 0; !has_whole_chunks && line < lines; ++line) gathered[line] = x(line, i);
      const T* row = has_whole_chunks ? &x(0, i) : gathered.data();
      for (int64_t first = 0; first < lines; first += kChunk) {
        for (int j = 0; j < kChunk; ++j)
          keep_better(best[first + j], places[first + j], key(row[first + j]), i);
      }
    }
    for (int64_t line = 0; line < lines; ++line) y(line, 0) = position(places[line]);
  }

  /// Lists what beats the k-th best so far, and cuts the list back to k whenever it is full.
  void pick_several(Bundle<const T> x, Bundle<int64_t> y, int64_t line, Rank* list) const {
    const int64_t length = loop_.length();
    const int64_t k = op_.k;
    Rank* end = list;
    int32_t i = 0;
    for (; i < std::min(length, capacity()); ++i) *end++ = {key(x(line, i)), i};
    while (true) {
      std::nth_element(list, list + k - 1, end);
      if (i == length) break;
      const Key limit = list[k - 1].key;
      const Rank* full = list + capacity();
      for (end = list + k; end != full; ++i) {
        i = next_better(x, line, i, limit);
        if (i == length) break;
        *end++ = {key(x(line, i)), i};
      }
    }
    std::sort(list, list + k);
    for (int64_t j = 0; j < k; ++j) y(line, j) = position(list[j].place);
  }

  const TopIndices& op_;
  Key flipped_bits_ = op_.largest ? -1 : 0;
  LineLoop loop_;
};

template <class T>
class CumSumKernel final : public Kernel {
 public:
  explicit CumSumKernel(const Step& step) : op_(*step.op.as<CumSum>()), loop_(step, op_.axis) {}

  void run(const Run& run) const override {
    using Sum = CumSum::Sum<T>;
    const int64_t length = loop_.length();
    loop_.for_each<T, T>(run, [&](int64_t lines, Bundle<const T> x, Bundle<T> y, float* /*scratch*/) {
      if (op_.reverse) {
        x = x.reversed(length);
        y = y.reversed(length);
      }
      const auto add = [&](Sum& sum, int64_t line, int64_t i) {
        const Sum before = std::exchange(sum, sum + convert_element<Sum>(x(line, i)));
        y(line, i) = convert_element<T>(op_.exclusive ? before : sum);
      };
      std::array<Sum, kMostLines> sums = {};
      if (x.is_interleaved(lines)) {
        for (int64_t i = 0; i < length; ++i) {
          for (int64_t line = 0; line < lines; ++line) add(sums[line], line, i);
        }
        return;
      }
      for (int64_t line = 0; line < lines; ++line) {
        for (int64_t i = 0; i < length; ++i) add(sums[line], line, i);
      }
    });
  }

 private:
  const CumSum& op_;
  LineLoop loop_;
};

template <class Operator>
std::optional<Offer> offer_for(const Step& step) {
  if (step.op.as<Operator>() == nullptr) return std::nullopt;
  const auto widened = [](const Operand& operand) { return Need{.type = compute_type(operand.type)}; };
  return Offer{streaming_microseconds(step), {widened(step.inputs[0])}, widened(step.outputs[0])};
}

template <template <class> class KernelOf>
std::unique_ptr<Kernel> make_for_input_type(const Step& step) {
  return visit_type(step.inputs[0].type, [&]<class T>(T) {
    return make_kernel<KernelOf<std::conditional_t<std::is_integral_v<T>, T, float>>>(step);
  });
}

}  // namespace

void add_ordering_tactics(Tactics& table) {
  table.add({"top", offer_for<TopIndices>, make_for_input_type<TopKernel>});
  table.add({"cumulative_sum", offer_for<CumSum>, make_for_input_type<CumSumKernel>});
}

}  // namespace kiln::cpu
