# What find_package(tikicpulib) finds in the folder of `npusim-cc --make-home`. A project for the CPU twin builds its
# kernels as plain C++, so from here on npusim-cc stands in for its C++ compiler.
find_package(ASC REQUIRED)
include(GNUInstallDirs)
set(CMAKE_CXX_COMPILE_OBJECT "\"${NPUSIM_CC}\" <DEFINES> <INCLUDES> <FLAGS> -c <SOURCE> -o <OBJECT>")
set(CMAKE_CXX_LINK_EXECUTABLE "\"${NPUSIM_CC}\" <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
set(CMAKE_CXX_CREATE_SHARED_LIBRARY
    "\"${NPUSIM_CC}\" -shared <LINK_FLAGS> <SONAME_FLAG><TARGET_SONAME> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")

# Projects spell a chip as Ascend910B1, ascend910B1 or ascend910b1.
foreach(npusim_soc IN LISTS NPUSIM_SOCS SOC_VERSION)
    string(TOLOWER "${npusim_soc}" npusim_lower)
    string(REGEX REPLACE "^A" "a" npusim_mixed "${npusim_soc}")
    foreach(npusim_name ${npusim_soc} ${npusim_mixed} ${npusim_lower})
        if(NOT TARGET tikicpulib::${npusim_name})
            add_library(tikicpulib::${npusim_name} INTERFACE IMPORTED GLOBAL)
            target_compile_definitions(tikicpulib::${npusim_name} INTERFACE ASCENDC_CPU_DEBUG=1 __CCE_KT_TEST__=1)
            target_compile_options(tikicpulib::${npusim_name} INTERFACE "--npu-soc=${npusim_soc}")
        endif()
    endforeach()
endforeach()
