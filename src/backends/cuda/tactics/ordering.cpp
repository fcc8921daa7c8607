// Operators that rank or accumulate along one axis: TopIndices and CumSum.
#include "graph/ops/ordering.h"

#include <bit>

#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

constexpr int kThreads = KernelWriter::kDefaultThreads;

/// The lines of a step's input along one axis.
struct Lines {
  Lines(const Step& step, int64_t along)
      : axis(normalize_axis(along, step.inputs[0].rank())),
        length(step.input_shape(0)[axis]),
        count(element_count(step.input_shape(0)) / std::max<int64_t>(length, 1)) {}

  /// The threads that share a line: enough to fill a large GPU, and to read neighbouring elements together.
  int64_t parts(bool contiguous) const {
    constexpr int64_t kThreadsThatFillAGpu = 1 << 16;
    constexpr int64_t kElementsInASector = 8;
    int64_t parts = 1;
    while (parts < kThreads && 8 * parts <= length &&
           (count * parts < kThreadsThatFillAGpu || (contiguous && parts < kElementsInASector))) {
      parts *= 2;
    }
    return parts;
  }

  /// Adds what AxisLine needs, but for the walk, which it returns.
  Walk describe(KernelWriter& writer, const Step& step, bool backwards) const {
    writer.constant("kInput", spell(step.inputs[0], {}));
    writer.constant("kOutput", spell(step.outputs[0], {}));
    writer.number("kAxis", axis);
    writer.number("kLength", length);
    writer.flag("kBackwards", backwards);
    Walk walk(step.inputs[0]);
    walk.steps[axis] = 1;
    return walk;
  }

  /// Completes a kernel that uses Sharing.
  Kernel finish_shared(KernelWriter& writer, const Walk& walk) const {
    const bool contiguous = walk.lanes().axis == axis;
    writer.number("kParts", parts(contiguous));
    writer.flag("kLinesAreContiguous", contiguous);
    return writer.finish(walk, kThreads / parts(contiguous));
  }

  int axis;
  int64_t length;
  int64_t count;
};

/// A TopIndices step, and the ways to divide it.
class Ranking {
 public:
  explicit Ranking(const Step& step) : step_(step), op_(*step.op.as<TopIndices>()), lines_(step, op_.axis) {}

  std::optional<double> cycles_in_turn(const Target& target) const {
    constexpr int64_t kMostTurns = 16;
    constexpr double kCyclesForALoad = 100;
    constexpr double kCyclesToJoin = 500;
    if (op_.k > kMostTurns) return std::nullopt;
    const double latency =
        kCyclesForALoad * static_cast<double>(ceil_div(lines_.length, lines_.parts(false))) + kCyclesToJoin;
    const double work =
        kCyclesPerElement * static_cast<double>(lines_.count * lines_.length) / target.multiprocessors;
    return static_cast<double>(op_.k) * std::max(latency, work);
  }

  std::optional<double> cycles_whole(const Target& target) const {
    return selection_cycles(lines_.count, lines_.length, target);
  }

  std::optional<double> cycles_in_pieces(const Target& target) const {
    if (pieces() < 2 || op_.k > wanted()) return std::nullopt;
    return selection_cycles(lines_.count * pieces(), lines_.length / pieces(), target) +
           selection_cycles(lines_.count, pieces() * op_.k, target);
  }

  Kernel in_turn() const {
    KernelWriter writer(step_, "ordering.cuh", "pick_in_turn");
    return lines_.finish_shared(writer, describe(writer));
  }

  Kernel whole() const { return selection(1); }
  Kernel in_pieces() const { return selection(pieces()); }

 private:
  static constexpr double kCyclesPerElement = 0.15;

  bool has_wide_keys() const { return step_.inputs[0].type == DataType::kInt64; }
  int64_t rank_bytes() const { return has_wide_keys() ? 16 : 8; }

  /// The size of the list in shared memory.
  int64_t capacity() const {
    constexpr int64_t kShortest = 128;
    constexpr int64_t kMostBytes = 32 << 10;
    return std::clamp<int64_t>(std::bit_ceil<uint64_t>(op_.k + op_.k / 2), kShortest,
                               kMostBytes / rank_bytes());
  }
  /// What one round asks for. The spare room saves passes.
  int64_t wanted() const { return capacity() * 3 / 4; }

  /// So many that both launches go over equally long sequences. Each has at least k elements.
  int64_t pieces() const {
    constexpr int64_t kShortestPiece = 2048;
    const auto balanced = static_cast<int64_t>(std::sqrt(lines_.length / std::max<int64_t>(op_.k, 1)));
    return std::min(balanced, lines_.length / kShortestPiece);
  }

  double selection_cycles(int64_t blocks, int64_t length, const Target& target) const {
    constexpr double kPasses = 3;
    constexpr double kCyclesToSort = 2000;
    constexpr double kLatency = 6000;
    const double block = kPasses * kCyclesPerElement * static_cast<double>(length) + kCyclesToSort;
    return static_cast<double>(ceil_div(op_.k, wanted())) *
           (kLatency + block * static_cast<double>(ceil_div(blocks, target.multiprocessors)));
  }

  Walk describe(KernelWriter& writer) const {
    writer.type("Key", has_wide_keys() ? "uint64_t" : "uint32_t");
    writer.number("kCount", op_.k);
    writer.flag("kLargest", op_.largest);
    return lines_.describe(writer, step_, op_.select_last_index);
  }

  Kernel selection(int64_t piece_count) const {
    constexpr int64_t kLongLine = 4096;
    constexpr int kMostThreads = 1024;
    KernelWriter writer(step_, "ordering.cuh", "select_top",
                        lines_.length / piece_count < kLongLine ? kThreads : kMostThreads);
    writer.number("kPieces", piece_count);
    writer.number("kCapacity", capacity());
    writer.number("kWanted", wanted());
    const Walk walk = describe(writer);
    Kernel kernel = writer.finish(walk, 1);
    if (piece_count > 1) {
      kernel.workspace_bytes = lines_.count * piece_count * op_.k * rank_bytes();
      kernel.preparing_tiles = [=](int64_t batch) { return walk.length(batch) * piece_count; };
    }
    return kernel;
  }

  const Step& step_;
  const TopIndices& op_;
  Lines lines_;
};

Kernel make_cumulative_sum(const Step& step) {
  const CumSum& op = *step.op.as<CumSum>();
  const bool floats = is_float(step.inputs[0].type);
  const Lines lines(step, op.axis);
  KernelWriter writer(step, "ordering.cuh", "cumulative_sum");
  writer.value_type(floats);
  writer.type("Sum", floats ? "double" : "uint64_t");
  writer.flag("kExclusive", op.exclusive);
  return lines.finish_shared(writer, lines.describe(writer, step, op.reverse));
}

}  // namespace

void add_ordering_tactics(Table& table, const Target& target) {
  const auto add = [&](std::string name, auto cycles, auto make) {
    const auto offer = [=](const Step& step) -> std::optional<Offer> {
      if (step.op.as<TopIndices>() == nullptr) return std::nullopt;
      const std::optional<double> estimate = (Ranking(step).*cycles)(target);
      if (!estimate) return std::nullopt;
      return Offer{microseconds_for(*estimate, step, target)};
    };
    table.add({std::move(name), offer, [=](const Step& step) { return (Ranking(step).*make)(); }});
  };
  add("top_in_turn", &Ranking::cycles_in_turn, &Ranking::in_turn);
  add("top", &Ranking::cycles_whole, &Ranking::whole);
  add("top_in_pieces", &Ranking::cycles_in_pieces, &Ranking::in_pieces);
  table.add(only_tactic<CumSum>("cumulative_sum", target, make_cumulative_sum));
}

}  // namespace kiln::cuda
