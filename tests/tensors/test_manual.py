import doctest
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "tensors.md"


def test_the_examples_in_the_manual():
    text = MANUAL.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, MANUAL.name, str(MANUAL), 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0
    assert outcome.failed == 0
