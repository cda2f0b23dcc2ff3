"""Which of a repeated slow test's cases `make test` runs. `make test-all` runs them all."""

import pytest


def slow_except(cases, *kept):
    """`cases` for `parametrize`, each marked slow unless it is kept. A tuple is several values."""
    cases = list(cases)
    assert all(each in cases for each in kept), "A kept case has gone: keep another."
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in kept else pytest.mark.slow,
        )
        for case in cases
    ]
