kiln_add_schema(caffe)
target_sources(kiln_importers PRIVATE
  arithmetic.cpp deployment.cpp filters.cpp import.cpp layer.cpp layer_kinds.cpp movement.cpp network.cpp
  prototxt.cpp ssd.cpp weights.cpp)
