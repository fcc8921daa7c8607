kiln_add_test(vision_config SOURCES check_test.cpp meaning_test.cpp syntax_test.cpp USES kiln_vision)
