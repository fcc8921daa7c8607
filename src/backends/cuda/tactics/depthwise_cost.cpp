// The time of kernels/depthwise/block.cuh, from what its warps do.
#include "backends/cuda/tactics/depthwise_schedule.h"
#include "backends/cuda/tactics/quantized_filters.h"
#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda::depthwise {
namespace {

/// What one warp does for one piece of work.
struct Work {
  double instructions = 0;
  /// Of shared memory and L1, which pass 128 bytes in each.
  double load_cycles = 0;
  /// Of 16 rows, 8 columns and two cells of terms.
  double products = 0;
  /// Cells that come from L2.
  double fetches = 0;

  Work operator+(const Work& other) const {
    return {instructions + other.instructions, load_cycles + other.load_cycles, products + other.products,
            fetches + other.fetches};
  }
  Work operator*(double times) const {
    return {instructions * times, load_cycles * times, products * times, fetches * times};
  }
  double cycles(const Work& prices) const {
    return instructions * prices.instructions + load_cycles * prices.load_cycles +
           products * prices.products + fetches * prices.fetches;
  }
};

/// What work costs a multiprocessor, and what it adds to the time for which its block holds a place there.
constexpr Work kSharedCycles = {.instructions = 0.2, .load_cycles = 0.05, .products = 0.72, .fetches = 0.32};
constexpr Work kOwnCycles = {.instructions = 0.9, .products = 5.6};
constexpr double kCyclesPerWeightCell = 0.11;
constexpr double kSourceGroupLatency = 55;
constexpr double kProjectionLatency = 360;

class Phases {
 public:
  Phases(const Schedule& schedule, const Step& step)
      : schedule_(schedule),
        parts_(step, schedule.form),
        matrices_(parts_.cell_channels() / 4),
        passes_(passes_of(parts_.filter)) {}

  /// Roughly, for each thread.
  int64_t registers() const {
    const Geometry& geometry = schedule_.conv.geometry;
    const int64_t filtering = passes_ * (geometry.taps() + geometry.height().kernel * matrices_) +
                              (3 * matrices_ + 1) * schedule_.strip_height;
    // A loop over slices holds the next one's weights while it filters.
    const int64_t looping = schedule_.block_slices > schedule_.warps ? 32 : 0;
    const int64_t expanding = schedule_.form.expands ? (schedule_.input_planes + 2) * matrices_ + looping : 0;
    return std::max(20 + filtering + expanding,
                    schedule_.form.projects ? std::min<int64_t>(50 + 8 * schedule_.slices, 98) : 0);
  }

  /// Finding the tile, and fetching its inputs.
  Work start() const {
    const int64_t planes = schedule_.form.expands ? schedule_.input_planes : 2 * schedule_.block_slices;
    const double cells = schedule_.patch_width * schedule_.patch_height * planes;
    const double copies =
        ceil_div(schedule_.patch_width * planes, kLanesInWarp * schedule_.warps) * schedule_.patch_height;
    return {150 + 6 * copies, cells / schedule_.warps / 4, 0, cells / schedule_.warps};
  }

  Work slice() const { return schedule_.form.expands ? expansion() + filter() : filter(); }

  Work projection() const {
    if (!schedule_.form.projects) return {};
    const double rows = schedule_.projection_rows;
    const double lanes = schedule_.projection_lanes;
    const Work step = {lanes / 4 + rows * (1 + lanes / 2), lanes + 4 * rows, rows * lanes / 2};
    const Work row = {20 + lanes * (is_int8() ? 14 : 4) + activation(*parts_.projection) * lanes * 2, 16};
    return step * schedule_.slices + row * rows + Work{40};
  }

  /// The cells of the 1x1 filters, which each block reads.
  double weights() const {
    return static_cast<double>(schedule_.block_slices * 8 *
                               ((schedule_.form.expands ? schedule_.input_planes * matrices_ : 0) +
                                schedule_.projection_runs * schedule_.projection_lanes));
  }

 private:
  bool is_int8() const { return parts_.terms() == DataType::kInt8; }

  /// The instructions for one result, beyond those of a clamp.
  static double activation(const Step& part) {
    return is_clamp(part.op.as<Conv>()->epilogue.activation) ? 0 : 3;
  }

  /// For 16 pixels of a slice.
  Work rounding(const Step& part) const {
    return {4.0 * matrices_ * ((is_int8() ? 3.5 : 1.5) + activation(part)), 4};
  }

  Work expansion() const {
    const double steps = ceil_div(schedule_.input_planes, 2);
    const Work step = {1.0 + matrices_, 4, 1.0 * matrices_};
    const Work weights = {40, 2 * steps * matrices_};
    return (step * steps + rounding(*parts_.expansion) + Work{6, 1}) * schedule_.source_groups + weights;
  }

  Work filter() const {
    const WindowAxis& y = schedule_.conv.geometry.height();
    const WindowAxis& x = schedule_.conv.geometry.width();
    const double rows = schedule_.strip_height;
    const double input_rows = std::min((rows - 1) * y.stride + y.span(), rows * y.kernel);
    const double diagonals = passes_ * matrices_ * y.kernel;
    const Work taps = {
        60 + diagonals * x.kernel + (2 * input_rows + rows * diagonals) * ceil_div(x.kernel, 2),
        4 * input_rows * x.kernel, rows * diagonals * x.kernel / 2};
    const Work storing = schedule_.form.projects ? Work() : Work{16, 14};
    return taps + (rounding(parts_.filter) + storing) * rows;
  }

  const Schedule& schedule_;
  Parts parts_;
  /// Of 8 channels, in a slice.
  int64_t matrices_;
  int64_t passes_;
};

}  // namespace

std::optional<double> estimate(const Schedule& schedule, const Step& step, const Target& target) {
  // A multiprocessor has four quarters, each with its own registers, tensor core and warps.
  constexpr int64_t kQuarters = 4;
  constexpr int64_t kRegistersOfLanes = 512;
  constexpr int64_t kMostRegisters = 255;
  const Phases phases(schedule, step);
  const int64_t registers = phases.registers();
  const int64_t resident = std::min(target.shared_bytes() / (schedule.cells * kCellBytes),
                                    kRegistersOfLanes / round_up(registers, 8) * kQuarters / schedule.warps);
  if (resident == 0 || registers > kMostRegisters) return std::nullopt;

  const int64_t tasks = schedule.form.projects
                            ? schedule.projection_runs * schedule.strip_height / schedule.projection_rows
                            : 0;
  const int64_t rounds = ceil_div(schedule.block_slices, schedule.warps);
  const double blocks = ceil_div(schedule.blocks(step.max_batch), target.multiprocessors);
  const Work block =
      phases.start() * schedule.warps + phases.slice() * schedule.block_slices + phases.projection() * tasks;
  const Work longest =
      phases.start() + phases.slice() * rounds + phases.projection() * ceil_div(tasks, schedule.warps);
  const double busy = block.cycles(kSharedCycles) + phases.weights() * kCyclesPerWeightCell;
  const double waiting = longest.cycles(kOwnCycles) + rounds * schedule.source_groups * kSourceGroupLatency +
                         (schedule.form.projects ? kProjectionLatency : 0);
  return microseconds_for(blocks * busy + std::max(1.0, blocks / resident) * waiting, step, target);
}

}  // namespace kiln::cuda::depthwise
