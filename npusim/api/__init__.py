"""Ascend C's API, once for every front end: overloads, parameter structs, tensors, queues and the libraries."""
