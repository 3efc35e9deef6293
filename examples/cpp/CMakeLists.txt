cmake_minimum_required(VERSION 3.16)
find_package(ASC REQUIRED)
project(examples LANGUAGES ASC)

add_executable(add add.asc)
add_executable(matmul matmul.asc)
