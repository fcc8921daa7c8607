kiln_add_module(engine
  SOURCES arena.cpp batch.cpp context.cpp device.cpp engine.cpp engine_file.cpp engine_state.cpp planner.cpp views.cpp
  USES kiln_passes kiln_cpu kiln_cuda)
