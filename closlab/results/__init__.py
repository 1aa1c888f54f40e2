"""Writes a run's folder, and reads it back.

folder.py   makes a new folder for each run
inputs.py   stores the scenario and its files
columns.py  the meaning of every column and figure
tables.py   the CSV files
summary.py  the figures of summary.json
stored.py   reads a folder
result.py   `Result`, a finished run as users get it
report/     report.html
"""
