// Parsers as a user of DeepStream's release RELEASE would have them. The types are declared apart from the
// library's own, so that a mistake there shows.
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct LayerInfo {
  int data_type;
  struct {
    unsigned count, d[8], elements;
  } dims;
  int binding;
  const char* name;
  void* buffer;
  int is_input;
};

struct NetworkInfo {
  unsigned width, height, channels;
};

struct Params {
  unsigned classes;
#if RELEASE == 4
  std::vector<float> threshold;
#else
  std::vector<float> before, after;
  std::vector<float>& threshold = before;
#endif
};

using Coordinate = std::conditional_t<RELEASE == 4, unsigned, float>;

struct Object {
  unsigned id;
  Coordinate left, top, width, height;
  float confidence;
#if RELEASE == 9
  float angle;
#endif
};

struct Instance {
  unsigned id;
  float left, top, width, height, confidence;
  float* mask;
  unsigned mask_width, mask_height, mask_size;
};

struct Attribute {
  unsigned index, value;
  float confidence;
  const char* label;
};

using Layers = std::vector<LayerInfo>;

extern "C" {

/// Rows of left, top, width, height, score and class.
bool boxes(const Layers& layers, const NetworkInfo& network, const Params& params,
           std::vector<Object>& objects) {
  const LayerInfo& layer = layers.at(0);
  if (layer.data_type != 0 || layer.dims.count != 2 || layer.dims.elements != 6 * layer.dims.d[0] ||
      std::strcmp(layer.name, "output") != 0 || layer.is_input != 0 || network.width != 640 ||
      network.height != 320 || network.channels != 3 || params.threshold.size() != params.classes) {
    return false;
  }
  for (unsigned i = 0; i < layer.dims.d[0]; ++i) {
    const float* row = static_cast<const float*>(layer.buffer) + 6 * i;
    Object object = {};
    object.id = row[5];
    object.left = row[0];
    object.top = row[1];
    object.width = row[2];
    object.height = row[3];
    object.confidence = row[4];
    if (row[4] >= params.threshold.at(object.id)) objects.push_back(object);
  }
  return true;
}

/// The same in a vector with no room to spare.
bool copied_boxes(const Layers& layers, const NetworkInfo& network, const Params& params,
                  std::vector<Object>& objects) {
  std::vector<Object> found;
  const bool succeeded = boxes(layers, network, params, found);
  objects = found;
  return succeeded;
}

bool other_boxes(const Layers&, const NetworkInfo&, const Params&, std::vector<double>& numbers) {
  numbers.push_back(1);
  return true;
}

bool throws() { throw std::runtime_error("no such layer"); }

bool refuses() { return false; }

/// Fails if another call is under way.
bool alone() {
  static volatile bool is_busy = false;
  if (is_busy) return false;
  is_busy = true;
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  is_busy = false;
  return true;
}

bool masks(const Layers&, const NetworkInfo&, const Params&, std::vector<Instance>& objects) {
  objects.push_back({1, -20, 10, 40, 10, 0.75F, new float[4]{0, 0.25F, 0.5F, 1}, 4, 1, 16});
  return true;
}

bool answers(const Layers& layers, const NetworkInfo&, float threshold, std::vector<Attribute>& attributes,
             std::string& description) {
  const char* label = RELEASE == 4 ? "sedan" : strdup("sedan");
  attributes.push_back({3, 2, threshold, label});
  attributes.push_back({0, 1, static_cast<const float*>(layers.at(0).buffer)[1], nullptr});
  description += "a text that is too long to fit inside a string";
  return true;
}

/// Its label is on the heap, but it frees that itself.
bool own_answers(const Layers&, const NetworkInfo&, float, std::vector<Attribute>& attributes, std::string&) {
  static std::string label;
  label = std::string(40, 'x');
  attributes.push_back({0, 0, 1, label.c_str()});
  return true;
}

bool class_map(const Layers&, const NetworkInfo& network, float, unsigned classes, int* map, float*& scores) {
  map[network.width * network.height - 1] = classes - 1;
  scores = nullptr;
  return true;
}
}
