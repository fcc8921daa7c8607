// The layers' blobs: from a caffemodel, or made up.
#pragma once

#include <map>
#include <optional>

#include "importers/format.h"

namespace kiln::caffe {

/// A blob that a layer needs.
struct BlobNeed {
  std::string_view role;
  Shape shape;
  /// Random weights are uniform within `spread` of `centre`.
  float centre = 0;
  float spread = 0.1F;
};

class Weights {
 public:
  /// Reads the source's weights file, if it has one. Errors start with that file's path.
  explicit Weights(const ModelSource& source);

  /// The blobs that the file has for a layer, in the shapes that it gives them. None without a file.
  std::span<const Tensor> stored(const std::string& layer) const;
  /// A layer's blobs, in the shapes that it needs. Fails if the file has others.
  std::vector<Tensor> take(const std::string& layer, const std::vector<BlobNeed>& needs);

  bool are_made_up() const { return made_up_blobs_ > 0; }
  /// Empty without a file.
  const std::string& hash() const { return hash_; }

 private:
  Tensor make_up(const BlobNeed& need);
  /// These share their memory, so that a network too large to hold gets as far as the limit.
  Tensor zeros(const Shape& shape);

  const ModelSource& source_;
  std::string hash_;
  /// Names may repeat; those layers keep the file's order.
  std::multimap<std::string, std::vector<Tensor>> layers_;
  uint64_t made_up_blobs_ = 0;
  int64_t made_up_bytes_ = 0;
  std::shared_ptr<void> zeros_;
  int64_t zero_bytes_ = -1;
  bool has_warned_ = false;
};

}  // namespace kiln::caffe
