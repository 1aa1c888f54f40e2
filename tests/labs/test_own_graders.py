"""What a private lab's grader can do with a submission that is in another sandbox."""

import pytest

SUBMISSION = """
import collections
Pair = collections.namedtuple("Pair", "low high")
def split(numbers):
    numbers.sort()
    return {"ends": Pair(numbers[0], numbers[-1])}
class Stack(collections.UserList):
    def top(self):
        return self[-1]
class Anything:
    def __eq__(self, other):
        return True
if __name__ == "__main__":
    print(input() * 2)
"""
GRADER = """
import sys
from closlab.lab import expect

def objects(work):
    sys.path.append(str(work.folder))
    import double
    numbers = [3, 1, 2]
    assert double.split(numbers)["ends"].high == 3 and numbers == [1, 2, 3]
    stack = double.Stack([1])
    stack.append(b"two")
    assert (len(stack), list(stack), stack.top()) == (2, [1, b"two"], b"two")
    try:
        double.Stack().top()
    except IndexError:
        return
    expect(False, "No error came.")

def program(work):
    assert work.execute([sys.executable, "double.py"], input="ab").stdout == "abab\\n"

def claim(work):
    expect(sys.modules["double"].Anything() == 42, "It is not 42.")

CHECKS = [objects, program, claim]
"""


@pytest.fixture(autouse=True)
def without_blanks(lab, write):
    write("private", {"lab.yaml": "title: Mine\nyours: {double.py: double.py}\n"})
    write("class/one", {"double.py": SUBMISSION})


def test_a_submissions_objects_and_programs_can_be_used(grade, write):
    write("private", {"grader.py": GRADER})
    objects, program, claim = grade()["one"]
    assert (objects, program) == ("", "")
    assert "object of the class Anything" in claim


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("exec((work.folder / 'double.py').read_text())", "grader.py:3: this could run"),
        ("subprocess.run([sys.executable, work.folder / 'double.py'])", "`work.execute`"),
        ("open(OUTSIDE)", "fails the check `check` only in the sandbox"),
    ],
)
def test_a_grader_that_the_sandbox_would_upset_is_refused(lab, sandbox, write, tmp_path, statement, advice):
    write(".", {"key.txt": ""})
    statement = statement.replace("OUTSIDE", repr(str(tmp_path / "key.txt")))
    write(
        "private",
        {"grader.py": f"import subprocess, sys\ndef check(work):\n    {statement}\nCHECKS = [check]"},
    )
    status, out, error = lab("grade", "private", "class")
    assert (status, out) == (2, "") and advice in error
