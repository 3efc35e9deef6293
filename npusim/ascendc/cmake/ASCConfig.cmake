# find_package(ASC) finds this beside the bin folder of npusim's environment. The rest lies in the package.
find_program(NPUSIM_CC npusim-cc HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" REQUIRED)
execute_process(COMMAND "${NPUSIM_CC}" --cmake-settings OUTPUT_VARIABLE npusim_settings RESULT_VARIABLE npusim_status
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(npusim_status)
    message(FATAL_ERROR "${NPUSIM_CC} failed")
endif()
string(REPLACE "\n" ";" npusim_settings "${npusim_settings}")
list(POP_FRONT npusim_settings npusim_modules npusim_include npusim_generated npusim_libraries)
list(APPEND CMAKE_MODULE_PATH "${npusim_modules}")
include("${npusim_modules}/Operators.cmake")

# Host code that the C++ compiler builds includes acl/acl.h and the tiling headers too.
include_directories(SYSTEM "${npusim_include}" "${npusim_generated}")

separate_arguments(npusim_libraries)
foreach(library IN LISTS npusim_libraries)
    if(NOT TARGET ${library})
        add_library(${library} INTERFACE IMPORTED GLOBAL)
    endif()
endforeach()

function(ascendc_compile_definitions)
    target_compile_definitions(${ARGV})
endfunction()
