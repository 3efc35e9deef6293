# The functions of CANN's older kernel projects. `npusim-cc --make-home` puts a file that includes this one where
# they look for it.
find_package(ASC REQUIRED)
enable_language(ASC)
if(NOT TARGET host_intf_pub)
    add_library(host_intf_pub INTERFACE IMPORTED GLOBAL)
endif()

# The library is always static, so that npusim-cc links the program.
function(ascendc_library name)
    list(FILTER ARGN EXCLUDE REGEX "^(STATIC|SHARED)$")
    add_library(${name} STATIC ${ARGN})
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE ASC)
    if(SOC_VERSION)
        target_compile_options(${name} PRIVATE "--npu-soc=${SOC_VERSION}")
    endif()

    set(launchers "${CMAKE_CURRENT_BINARY_DIR}/include/${name}")
    target_include_directories(${name} PUBLIC "${launchers}")
    foreach(source IN LISTS ARGN)
        file(READ "${source}" text)
        string(REGEX MATCHALL "__global__[^;{]*void[ \t\r\n]+[A-Za-z0-9_]+" heads "${text}")
        foreach(head IN LISTS heads)
            string(REGEX MATCH "[A-Za-z0-9_]+$" kernel "${head}")
            file(GENERATE OUTPUT "${launchers}/aclrtlaunch_${kernel}.h"
                 CONTENT "#pragma once\n#include \"acl/launcher.h\"\nNPUSIM_DECLARE_LAUNCHER(${kernel})\n")
        endforeach()
    endforeach()
    install(TARGETS ${name} DESTINATION lib)
endfunction()

function(ascendc_include_directories)
    target_include_directories(${ARGV})
endfunction()

function(ascendc_compile_options)
    target_compile_options(${ARGV})
endfunction()
