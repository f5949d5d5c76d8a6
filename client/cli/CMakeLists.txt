insitu_program(insitu SOURCES listings.cc main.cc PRIVATE insitu_net CLI11::CLI11)
# Nothing here is on a hot path, and CLI11 is slow to optimise.
target_compile_options(insitu PRIVATE -O0)
