# MPI for the tests and the example, which are left out without it. The library never links it.
include_guard()

find_package(MPI COMPONENTS C)

# Adds a test that runs the command in ARGN as `ranks` processes of this machine.
function(axnorm_mpi_test name ranks)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${ARGN})
  set(environment
    # Open MPI: shared memory and loopback only, more ranks than cores, and as root in a container.
    OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader
    OMPI_MCA_btl_vader_single_copy_mechanism=none
    OMPI_MCA_oob_tcp_if_include=lo
    OMPI_MCA_plm=isolated
    OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none
    OMPI_MCA_mpi_yield_when_idle=1
    OMPI_ALLOW_RUN_AS_ROOT=1
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMP_WAIT_POLICY=passive)
  # The time limit is part of the test: a rank left waiting in a collective would hang for good.
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment}" LABELS mpi PROCESSORS ${ranks} TIMEOUT 120)
endfunction()
