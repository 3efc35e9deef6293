"""The limit of a cross-core counter. The runtime, the hazard analysis and the timing model each check it."""

from npusim.program.findings import rule

COUNTER_OVERFLOW = rule(
    "cross-core-overflow",
    "unbalanced",
    "error",
    "A cross-core counter can pass 15, because nothing keeps the sender from running that far ahead.",
)
COUNTER_LIMIT = 15
MODE_4_COUNTERS = 32  # `Op.counter` is the flag's id, plus this in mode 4, which has counters of its own

ID_CLASH = rule(
    "cross-core-id-clash",
    "race",
    "warning",
    "One cross-core id serves two modes at once, so a wait may take the wrong signal.",
)
