find_package(ZLIB REQUIRED)

add_executable(train train/main.cpp train/network.cpp train/feed.cpp train/idx.cpp
               train/data_files.cpp train/options.cpp)
target_link_libraries(train PRIVATE lamina::lamina CLI11::CLI11 ZLIB::ZLIB)
# Optimising the flag parser would triple the time that it takes to compile.
set_source_files_properties(train/options.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The same program, under a name that can share a folder with others.
add_executable(installed_train $<TARGET_OBJECTS:train>)
target_link_libraries(installed_train PRIVATE lamina::lamina ZLIB::ZLIB)
install_program(installed_train lamina-train)

add_executable(run_resnet run_resnet.cpp)
target_link_libraries(run_resnet PRIVATE lamina::lamina)
