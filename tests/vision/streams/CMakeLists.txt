kiln_add_test(vision_streams SOURCES batcher_test.cpp object_schedule_test.cpp stream_test.cpp USES kiln_vision)
