# The functions of CANN's older kernel projects. `npusim-cc --make-home` puts a file that includes this one where
# they look for it.
find_package(ASC REQUIRED)
enable_language(ASC)
include(GNUInstallDirs)
if(RUN_MODE STREQUAL "cpu")
    find_package(tikicpulib REQUIRED)
endif()
if(NOT TARGET host_intf_pub)
    add_library(host_intf_pub INTERFACE IMPORTED GLOBAL)
    target_compile_features(host_intf_pub INTERFACE cxx_std_17)
endif()

# The library is always static, so that npusim-cc links the program.
function(ascendc_library name)
    list(FILTER ARGN EXCLUDE REGEX "^(STATIC|SHARED|OBJECT)$")
    add_library(${name} STATIC ${ARGN})
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE ASC)
    set(launchers "${CMAKE_BINARY_DIR}/include/${name}")
    file(MAKE_DIRECTORY "${launchers}")
    target_include_directories(${name} INTERFACE "${launchers}")
    if(SOC_VERSION)
        target_compile_options(${name} PRIVATE "--npu-soc=${SOC_VERSION}")
    endif()
    if(RUN_MODE STREQUAL "cpu")
        target_link_libraries(${name} PUBLIC tikicpulib::${SOC_VERSION})
    endif()

    # Macros may name the kernels, so only the preprocessor can tell which launchers there are.
    set(sources)
    foreach(source IN LISTS ARGN)
        get_filename_component(source "${source}" ABSOLUTE)
        list(APPEND sources "${source}")
    endforeach()
    set(folders "$<TARGET_PROPERTY:${name},INCLUDE_DIRECTORIES>")
    set(macros "$<TARGET_PROPERTY:${name},COMPILE_DEFINITIONS>")
    set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${name}.launchers")
    add_custom_command(OUTPUT "${stamp}" DEPENDS ${sources} VERBATIM COMMAND_EXPAND_LISTS
        COMMAND "${NPUSIM_CC}" "--launchers=${launchers}" ${sources} "$<TARGET_PROPERTY:${name},COMPILE_OPTIONS>"
                "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>" "$<$<BOOL:${macros}>:-D$<JOIN:${macros},;-D>>"
        COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}")
    target_sources(${name} PRIVATE "${stamp}")

    set_target_properties(${name} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
    install(TARGETS ${name} DESTINATION "${CMAKE_INSTALL_LIBDIR}")
    install(DIRECTORY "${launchers}" DESTINATION include)
endfunction()

function(ascendc_fatbin_library name)
    message(FATAL_ERROR "ascendc_fatbin_library is unsupported by npusim; use ascendc_library")
endfunction()

function(ascendc_include_directories)
    target_include_directories(${ARGV})
endfunction()

function(ascendc_compile_options)
    target_compile_options(${ARGV})
endfunction()
