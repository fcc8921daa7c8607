target_sources(kiln_vision PRIVATE
  config_engine.cpp configured_model.cpp displaced_engines.cpp engine_device.cpp engine_places.cpp engine_store.cpp
  shared_engines.cpp wanted_engine.cpp)
