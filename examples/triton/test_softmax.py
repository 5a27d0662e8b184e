"""Judges the function and its gradient against PyTorch. Run it with pytest; it needs no GPU."""

import kassay
from softmax import softmax


def test_softmax():
    kassay.check(lambda x: x.softmax(-1), softmax, inputs={"x": "rows, cols"})
