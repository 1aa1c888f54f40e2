"""Starts and grades the course's labs, which are in labs/. A grader needs only the names exported here.

course.py           what a lab is, and how one is found
regions.py          cuts marked regions out of a source file
start.py            writes a starting point or a solution
work.py             a student's folder, as a grader sees it
submissions.py      finds the students' folders in what they handed in, and copies them
grader_process.py   the process that runs one grader on one folder
confined_grader.py  that process in a sandbox, with the submission's code in another
grading.py          starts those processes, with a time limit, and gathers their verdicts
sandboxes.py        what each of the two sandboxes holds
builds.py           what is built once for all the sandboxes
marks.py            the verdicts as a CSV file
"""

from closlab.lab.work import Work, expect, uplink_packets

__all__ = ["Work", "expect", "uplink_packets"]
