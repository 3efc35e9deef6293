# npusim-cc finds clang, and says what is missing, when it first compiles.
set(CMAKE_ASC_COMPILER_WORKS 1 CACHE INTERNAL "")
