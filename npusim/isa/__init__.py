"""The instructions, a file per family: each one's parameters, rules, effect and work side by side."""
