from hypothesis import given
from hypothesis import strategies as st

from features.spreadsheet import inert, original


def test_formulas_are_marked_and_numbers_are_not():
    cells = ["=1+1", " @x", "-1+A1", "-inf", "-1", "+2.5e3", "joy", -1.5]
    assert list(map(inert, cells)) == ["'=1+1", "' @x", "'-1+A1", "'-inf", *cells[4:]]


@given(st.text("'=-+@ 1a", max_size=5))
def test_the_mark_can_be_undone(text):
    assert original(inert(text)) == text
