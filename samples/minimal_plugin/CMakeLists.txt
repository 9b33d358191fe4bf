tenon_add_plugin(minimal FOLDER ${PROJECT_BINARY_DIR}/samples SOURCES minimal.c)
