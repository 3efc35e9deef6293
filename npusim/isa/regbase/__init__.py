"""The 950's vector functions. C++ records each as a tape of register operations, and one plan stands for all of it."""
