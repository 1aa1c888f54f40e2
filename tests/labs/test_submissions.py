"""Folders as students hand them in, and the marks as a course system takes them."""

import csv
import os
from pathlib import Path

import pytest

from closlab.errors import CloslabError
from closlab.lab import submissions
from closlab.lab.course import find_lab
from closlab.lab.grading import Outcome, Verdict
from closlab.lab.marks import write_marks
from closlab.lab.submissions import copy_work, find_work
from closlab.lab.work import Work


def test_the_work_is_found_inside_an_unpacked_archive(write):
    lab = find_lab("forwarding")
    write("ann", {"hand-in/lab 1/router.p4": "", "__MACOSX/hand-in/router.p4": "", "notes.txt": ""})
    write("bob", {"old/router.p4": "", "new/router.p4": ""})
    assert find_work(lab, Path("ann")) == Path("ann/hand-in/lab 1")
    assert find_work(lab, Path("bob")) == Path("bob")  # which of the two counts is not guessed


def test_only_a_students_own_regular_files_are_copied(write, monkeypatch):
    monkeypatch.setattr(submissions, "MOST_BYTES", 100)
    write("ann", {"p4/fabric.p4": "x" * 60, "a.pdf": "x" * 60, "final.p4": "mine", "helper.pyc": ""})
    write("ann", {".git/HEAD": "", "env/pyvenv.cfg": ""})
    write("bob", {"ecn.p4": "theirs"})
    for link, target in {"ecmp.p4": "../final.p4", "ecn.p4": "../../bob/ecn.p4", "loop": "loop"}.items():
        Path("ann/p4", link).symlink_to(target)
    os.mkfifo("ann/p4/pipe.p4")
    notes = copy_work(find_lab("ecmp"), Path("ann"), Path("copy"))
    copied = {str(path.relative_to("copy")) for path in Path("copy").rglob("*")}
    assert copied == {"p4", "p4/fabric.p4", "p4/ecmp.p4", "final.p4"}
    assert Path("copy/p4/ecmp.p4").read_text() == "mine"
    assert copy_work(find_lab("ecn"), Path("bob"), Path("other")) == [
        "The folder has no p4 and no answers.yaml."
    ]
    assert notes[0] == "p4/ecn.p4 was left out: it is a link to something outside the folder."


def test_an_answer_cannot_name_the_labs_solution(write):
    write("ann", {"answers.yaml": "switch.program: router.p4"})
    work = Work(find_lab("forwarding"), Path("ann").absolute(), 1, Path("results"))
    with pytest.raises(CloslabError, match="names a file that is not yours"):
        work.answers("switch.program")


def test_names_stay_text_in_the_marks(tmp_path):
    names = ["007", "1e3", "=1+1", "@ann", 'Doe, "JJ"', "Zoë 王", os.fsdecode(b"Zo\xeb")]
    checks = [Outcome("even", "", True, ""), Outcome("salt", "", False, "Two\nlines.")]
    write_marks(tmp_path / "marks.csv", [Verdict(f"class/{name}", False, 1, 2, 0, checks) for name in names])
    with (tmp_path / "marks.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(
            file, quoting=csv.QUOTE_NONNUMERIC
        )  # which reads unquoted cells as numbers
    assert header == ["name", "score", "out_of", "passed", "even", "salt", "first_failure"]
    assert [row[0] for row in rows] == ["007", "1e3", "'=1+1", "'@ann", 'Doe, "JJ"', "Zoë 王", "Zo\\udceb"]
    assert rows[0][1:] == [1, 2, "false", 1, 0, "salt: Two lines."]
