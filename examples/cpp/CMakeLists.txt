# A project of its own, which uses the installed package.
cmake_minimum_required(VERSION 3.25)
project(insitu_example LANGUAGES CXX)

find_package(insitu REQUIRED)

add_executable(logistic_regression logistic_regression.cc)
target_link_libraries(logistic_regression PRIVATE insitu::insitu)
