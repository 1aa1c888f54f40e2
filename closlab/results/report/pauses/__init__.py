"""Follows a run's pauses from the link that caused them to the flows that they held up.

traffic.py  what each queue held, sent and was paused for, over time
routes.py   the links that a flow can have taken
chains.py   which queue's backlog caused which pause
trails.py   the victims, and what the page shows
"""

from closlab.results.report.pauses.trails import add_trails

__all__ = ["add_trails"]
