// Detections become labelled boxes on their picture.
#include <algorithm>

#include "base/error.h"
#include "image/draw.h"
#include "image/font.h"
#include "vision/annotations.h"

namespace kiln {
namespace {

constexpr size_t kLongestLabel = 40;

class BuiltInLettering : public Lettering {
 public:
  explicit BuiltInLettering(int scale) : scale_(scale) {}

  std::shared_ptr<const Stencil> render(const std::string& text) override {
    return std::make_shared<Stencil>(draw_text(text, scale_));
  }

 private:
  int scale_;
};

Annotations::Object annotation_of(const Detection& detection) {
  const bool is_drawable = !detection.label.empty() && std::ranges::all_of(detection.label, has_glyph);
  Annotations::Object object = {
      .class_id = detection.class_id, .box = detection.box, .score = detection.score};
  object.label =
      is_drawable ? detection.label.substr(0, kLongestLabel) : fmt::format("class {}", detection.class_id);
  if (const Mask* mask = detection.mask.get()) {
    if (mask->width < 0 || mask->height < 0 ||
        int64_t{mask->width} * mask->height != std::ssize(mask->values))
      fail(Fault::kCaller, "a mask of {}x{} has {} values", mask->width, mask->height, mask->values.size());
    object.mask = {mask->width, mask->height, mask->values};
  }
  return object;
}

}  // namespace

void draw_detections(Image& image, std::span<const Detection> detections) {
  Annotations annotations;
  std::ranges::transform(detections, std::back_inserter(annotations.objects), annotation_of);
  const int scale = annotation_scale(image.width(), image.height());
  BuiltInLettering lettering(scale);
  draw_annotations(canvas_of(image), annotations, {.line_width = scale + 1}, lettering);
}

}  // namespace kiln
