// A tactic is one way to run a step: a row in its back end's table.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/plan.h"

namespace kiln {

/// What a kernel asks of one operand. The planner arranges it, with a copy if it must.
struct Need {
  enum class Order {
    kAny,           ///< Any strides.
    kRowMajor,      ///< Layout::is_row_major().
    kChannelsLast,  ///< Layout::pixel_pitch() has a value.
    kPacked,        ///< A constant that the tactic reads from Operand::constant at load. It gets no buffer.
  };
  Order order = Order::kAny;
  /// With none, the kernel takes any storage type of the operand's kind, and converts. Only an operand that
  /// is quantised when the tactic is chosen can be asked for in INT8, or come so.
  std::optional<DataType> type;
  /// Channels-last only: offset and pitch are multiples of this many elements, and the kernel may touch each
  /// pixel's channels up to the next multiple. What it finds there is garbage, possibly NaN.
  int64_t alignment = 1;
  /// Outputs only: the kernel can also write any other layout and type, which beats a copy.
  bool is_preference = false;
};

/// What a tactic answers when it accepts a step.
struct Offer {
  /// Estimated at the step's largest batch. The planner takes the lowest.
  double microseconds = 0;
  /// For each input; those beyond the list take anything.
  std::vector<Need> inputs;
  Need output;
  /// Filled in from the table.
  std::string tactic;
};

/// The offer for a chain, from what each of its parts needs. The needs of the links do not count.
Offer chain_offer(const Step& chain, double microseconds, std::span<const Offer> parts);

/// The steps that a tactic is asked about. If none takes a quantised step, the planner puts copies from and
/// to floating point around it. Only kChains is asked about steps with parts, quantised or not; such a
/// tactic takes chains of one length, so that its name tells which was meant.
enum class Takes { kUnquantized, kQuantized, kBoth, kChains };

template <class Kernel>
struct Tactic {
  std::string name;
  /// Nothing if it cannot run the step. It needs no device, and sees no strides yet.
  std::function<std::optional<Offer>(const Step&)> offer;
  /// For a step that it accepted, now with the layouts that it asked for.
  std::function<Kernel(const Step&)> make;
  Takes takes = Takes::kUnquantized;
};

template <class Kernel>
class TacticTable {
 public:
  void add(Tactic<Kernel> tactic) { rows_.push_back(std::move(tactic)); }

  std::vector<std::string> names() const {
    std::vector<std::string> result;
    for (const Tactic<Kernel>& row : rows_) result.push_back(row.name);
    return result;
  }

  std::vector<Offer> offers(const Step& step) const {
    std::vector<Offer> result;
    const Takes other_kind = step.is_quantized() ? Takes::kUnquantized : Takes::kQuantized;
    for (const Tactic<Kernel>& row : rows_) {
      if (row.takes == other_kind || (row.takes == Takes::kChains) == step.parts.empty()) continue;
      if (std::optional<Offer> offer = row.offer(step))
        result.emplace_back(std::move(*offer)).tactic = row.name;
    }
    return result;
  }

  Kernel make(const Step& step) const {
    const auto row = std::ranges::find(rows_, step.tactic, &Tactic<Kernel>::name);
    KILN_CHECK(row != rows_.end());
    return row->make(step);
  }

 private:
  std::vector<Tactic<Kernel>> rows_;
};

}  // namespace kiln
