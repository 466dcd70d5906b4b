import pytest

from longrun.http.marks import UNREACHED


@pytest.fixture(autouse=True)
def no_marks_of_other_tests():
    UNREACHED.clear()
