"""The vector unit: pipe V, working on UB in repeats of eight 32 B blocks.

`lanes` turns a count or a mask into footprints, and `operations` is the table of elementwise calls. Each
other module is one family of instructions.
"""
