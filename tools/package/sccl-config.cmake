# Defines sccl::sccl, the shared library, sccl::static, and the command sccl::command.
if(TARGET sccl::sccl)
  return()
endif()
get_filename_component(_sccl_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(sccl::sccl SHARED IMPORTED)
set_target_properties(sccl::sccl PROPERTIES
  IMPORTED_LOCATION "${_sccl_prefix}/lib/@SONAME@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_INCLUDE_DIRECTORIES "${_sccl_prefix}/include")

separate_arguments(_sccl_needs UNIX_COMMAND "@STATIC_NEEDS@")
add_library(sccl::static STATIC IMPORTED)
set_target_properties(sccl::static PROPERTIES
  IMPORTED_LOCATION "${_sccl_prefix}/lib/libsccl.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_sccl_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${_sccl_needs}")

add_executable(sccl::command IMPORTED)
set_target_properties(sccl::command PROPERTIES IMPORTED_LOCATION "${_sccl_prefix}/bin/sccl")

unset(_sccl_needs)
unset(_sccl_prefix)
