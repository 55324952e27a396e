"""The version tables against the installed torch. `make history` does the old releases."""

import sys

import history


def test_the_tables_are_true_of_this_release_and_a_false_one_would_be_noticed():
    seen = history.outcomes(sys.executable)
    assert history.contradictions(seen) == []
    assert (
        len(history.contradictions(seen | {"21": "raises", "14 data": "runs", "06": "runs"})) == 3
    )
