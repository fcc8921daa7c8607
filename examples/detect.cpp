// Builds an engine from a Darknet model, finds the objects in a picture, and draws them.
//
//     example-detect MODEL.cfg MODEL.weights PICTURE ANNOTATED.png
#include <kiln/build.h>
#include <kiln/detect.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: example-detect MODEL.cfg MODEL.weights PICTURE ANNOTATED.png\n";
    return 2;
  }
  try {
    // An application would save() the engine once, and Engine::load() it from then on.
    const kiln::Engine engine = kiln::build_engine({.model = argv[1], .weights = argv[2]});
    kiln::Detector detector(engine, {.threshold = 0.5F});

    kiln::Image picture = kiln::load_image(argv[3]);
    const std::vector<kiln::Detection> objects = detector.detect(picture);
    for (const kiln::Detection& object : objects) {
      std::cout << object.label << ": " << object.score << " at " << object.box.x1 << ", " << object.box.y1
                << '\n';
    }

    kiln::draw_detections(picture, objects);
    kiln::save_image(argv[4], picture);
  } catch (const kiln::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
