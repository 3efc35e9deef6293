// Linked into every device image: where its kernels and its per-core variables lie.
extern "C" {

extern char __start_npusim_kernels[] __attribute__((weak)), __stop_npusim_kernels[] __attribute__((weak));
extern char __start_npusim_locals[] __attribute__((weak)), __stop_npusim_locals[] __attribute__((weak));

__attribute__((visibility("default"))) char* npusim_bounds[] = {__start_npusim_kernels, __stop_npusim_kernels,
                                                                __start_npusim_locals, __stop_npusim_locals};
__attribute__((weak, visibility("hidden"))) void* __dso_handle = &__dso_handle;
}
