"""Runs a scenario's variants, each with the same seeds, into one folder.

variants.py    the variants, from the scenario or from `--vary`
plan.py        checks them, and lists the runs
job.py         one run
run_inputs.py  a run's scenario and files, as data that can be sent
sweep.py       carries the plan out
runners.py     does the runs in this process or in local workers
worker.py      one worker's process
cluster.py     does the runs on a Dask cluster
resume.py      finds the runs that an interrupted comparison had finished
progress.py    estimates how far the comparison is
table.py       writes compare.csv
"""

from closlab.comparison.plan import Plan, plan_runs
from closlab.comparison.sweep import run_all
from closlab.comparison.variants import Vary
from closlab.results.comparison import Comparison

__all__ = ["Comparison", "Plan", "Vary", "plan_runs", "run_all"]
