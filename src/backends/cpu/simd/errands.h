// Memory that will be needed after a matrix product, and is asked for a few lines at a time during it. More
// at once would stall the product, since a core can wait for only a dozen or two.
#pragma once

#include <array>

#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu {

class Errands {
 public:
  /// An absent matrix is ignored, and so is what does not fit the list.
  void add(BlockSize size, Source matrix) {
    if (matrix.data == nullptr) return;
    if (matrix.pitch == size.columns)
      return add({matrix.data, kCacheLineFloats, ceil_div(size.rows * size.columns, kCacheLineFloats)});
    for (int64_t column = 0; column < size.columns; column += kCacheLineFloats)
      add({matrix.data + column, matrix.pitch, size.rows});
  }

  /// Makes so many calls of run_some() enough, if they can be.
  void spread_over(int64_t calls) {
    // A call serves one stream, so the last of each is only partly used.
    const int64_t whole = std::max<int64_t>(calls - count_, ceil_div(calls, 2));
    each_ = std::min(ceil_div(lines_, whole), kMostAtOnce);
  }

  __attribute__((always_inline)) void run_some() {
    if (next_ == count_) return;
    Stream& stream = streams_[next_];
    const int64_t lines = std::min(each_, stream.lines);
    const float* line = stream.next;
    for (int64_t i = 0; i < lines; ++i, line += stream.step) __builtin_prefetch(line, 0, /*into L2*/ 2);
    stream.next = line;
    stream.lines -= lines;
    if (stream.lines == 0) ++next_;
  }

 private:
  static constexpr int64_t kMostAtOnce = 24;

  struct Stream {
    const float* next;
    int64_t step;
    int64_t lines;
  };

  void add(const Stream& stream) {
    if (count_ == streams_.size()) return;
    streams_[count_++] = stream;
    lines_ += stream.lines;
  }

  std::array<Stream, 256> streams_;
  size_t count_ = 0;
  size_t next_ = 0;
  int64_t lines_ = 0;
  int64_t each_ = 0;
};

}  // namespace kiln::cpu
