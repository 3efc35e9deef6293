npu_op_kernel_sources(kernels OP_TYPE CountUp KERNEL_FILE count_up.cpp COMPUTE_UNIT ascend310p)
npu_op_kernel_sources(kernels OP_TYPE CountUp KERNEL_FILE "for_910b.cpp" COMPUTE_UNIT Ascend910B1)
npu_op_kernel_options(kernels ALL OPTIONS -DSIGN=-1)
