add_ops_compile_options(OP_NAME SumList OPTIONS --cce-auto-sync=off -DUB_ELEMENTS=256)
add_ops_compile_options(OP_NAME Another OPTIONS -DUB_ELEMENTS=8)
# add_ops_compile_options(OP_NAME SumList OPTIONS -DUB_ELEMENTS=8)
