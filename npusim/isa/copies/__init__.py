"""DataCopy and DataCopyPad, a file per form. Operand 0 is the destination and operand 1 the source."""
