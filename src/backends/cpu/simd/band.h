// What the loops that make an image some lines at a time work on.
#pragma once

#include "backends/cpu/partition.h"
#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu {

/// The lines of an image, or the latest of them in a ring.
struct Lines {
  /// The line in the first slot, as pixels by channels.
  Source pixels;
  int64_t line_pitch = 0;
  /// The image's height, or fewer.
  int64_t slots = 1;

  int64_t slot_of(int64_t line) const { return line < slots ? line : line % slots; }
  Source in_slot(int64_t slot) const {
    return {pixels.data + slot * line_pitch, pixels.pitch, pixels.stride};
  }
  Source operator[](int64_t line) const { return in_slot(slot_of(line)); }
};

/// Some lines of output, and what they are made from.
struct Band {
  Lines input;
  Range lines;
  /// The pixels of those lines, one after the other.
  Results results;
  /// Whether they go to more memory than the caches near a core hold, so that it pays to ask for it early.
  bool is_output_cold = false;
};

/// How early, in floats.
constexpr int64_t kOutputLead = 1024;

/// Those i below `count` for which start + i * step is in [0, size).
inline Range steps_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const auto steps_before = [&](int64_t position) {
    return position <= start ? 0 : std::min(ceil_div(position - start, step), count);
  };
  const int64_t first = steps_before(0);
  return {first, start + (count - 1) * step < size ? count - first : steps_before(size) - first};
}

/// The taps of one output's window that are not padding.
inline Range taps_inside(const WindowAxis& axis, int64_t output) {
  return steps_inside(axis.position(output, 0), axis.dilation, axis.kernel, axis.input);
}

/// A window that slides over an image.
struct Sliding {
  WindowAxis vertical;
  WindowAxis horizontal;
  /// Of the output.
  int64_t channels = 0;
};

/// The first channel of a vector. The last one overlaps the one before it rather than be partial.
constexpr int64_t first_channel(int64_t vector, int64_t lanes, int64_t channels) {
  const int64_t last = channels > lanes ? channels - lanes : 0;
  return vector * lanes < last ? vector * lanes : last;
}

}  // namespace kiln::cpu
