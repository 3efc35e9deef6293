# The functions that build an operator project. npusim finds the sources itself and compiles a kernel when it is
# launched, so a package holds only the aclnn entries.
set(ASCEND_AUTOGEN_PATH "${CMAKE_CURRENT_BINARY_DIR}/autogen")

function(npu_op_package name)
    cmake_parse_arguments(PARSE_ARGV 1 package "" "TYPE;INSTALL_PATH" "")
    if(NOT package_INSTALL_PATH AND (CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT OR NPUSIM_NO_PREFIX))
        set(NPUSIM_NO_PREFIX TRUE CACHE INTERNAL "")
        set(package_INSTALL_PATH "${CMAKE_BINARY_DIR}")
    elseif(NOT package_INSTALL_PATH)
        set(package_INSTALL_PATH "${CMAKE_INSTALL_PREFIX}")
    endif()
    add_custom_target(npusim_${name} ALL VERBATIM COMMAND_EXPAND_LISTS
        COMMAND "${NPUSIM_CC}" --op-package "${name}" "${package_TYPE}" "${CMAKE_CURRENT_SOURCE_DIR}"
                "${package_INSTALL_PATH}" "$<GENEX_EVAL:$<TARGET_PROPERTY:npusim_${name},NPUSIM_INCLUDES>>")
    # `make binary package` asks for these two, and the second is a name that only CPack may give.
    if(NOT TARGET binary)
        add_custom_target(binary)
        file(WRITE "${CMAKE_BINARY_DIR}/CPackConfig.cmake" [[
set(CPACK_GENERATOR External)
set(CPACK_PACKAGE_NAME npusim)
set(CPACK_PACKAGE_VERSION 1)
set(CPACK_PACKAGE_FILE_NAME npusim)
set(CPACK_PACKAGE_DESCRIPTION "Nothing more to pack")
set(CPACK_INSTALL_COMMANDS true)
]])
    endif()
    add_dependencies(binary npusim_${name})
    install(CODE "")
endfunction()

function(npu_op_package_add name)
    cmake_parse_arguments(PARSE_ARGV 1 added "" "TYPE;PACKAGE_PATH" "LIBRARY;FILES")
    foreach(library IN LISTS added_LIBRARY)
        if(TARGET ${library})
            set_property(TARGET npusim_${name} APPEND PROPERTY NPUSIM_INCLUDES
                         "$<TARGET_PROPERTY:${library},INCLUDE_DIRECTORIES>")
        endif()
    endforeach()
endfunction()

# A real target, since projects set its options. It is never built.
function(npu_op_library name)
    file(TOUCH "${CMAKE_CURRENT_BINARY_DIR}/npusim_nothing.cpp")
    add_library(${name} STATIC EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/npusim_nothing.cpp")
    set_property(TARGET ${name} PROPERTY INCLUDE_DIRECTORIES "")
endfunction()

function(npu_op_device_tiling_library name)
    npu_op_library(${name})
endfunction()

# operators/project.py reads the options from the CMake files, and finds each kernel by its name.
foreach(described npu_op_code_gen npu_op_kernel_library npu_op_kernel_options npu_op_kernel_sources)
    function(${described})
    endfunction()
endforeach()
