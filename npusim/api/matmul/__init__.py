"""The Matmul library, lowered onto npusim's own instructions. docs/matmul-library.md describes it."""
