// The kernel API. It comes precompiled with every file that has device code; see npusim/prelude.h.
#ifdef NPUSIM_PROBE
npusim_needs_prelude
#endif
