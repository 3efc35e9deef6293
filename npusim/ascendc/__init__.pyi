from .kernel import load as load
from .operators.calls import formatted as formatted
from .operators.operator import load_op as load_op
