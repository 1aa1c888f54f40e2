"""The answers of `closlab explain`, with which a report opens."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from closlab.errors import CloslabError
from closlab.results.outcomes import Summary, is_withheld

MOST_CONNECTIONS = 100_000  # of a run's jobs, which keeps the explanation to a few hundred megabytes
WITHHELD = "The workload {} has no time that can be compared, because this run did not complete."


def explanations(runs: Sequence[tuple[Summary, Path] | None], is_compared: bool) -> list[dict[str, Any]]:
    """Explains each variant's run, if it has one.

    As in the command, all are about the first one's workload, except that an incomplete run is about what went wrong.
    """
    found: list[dict[str, Any]] = []
    for variant, run in enumerate(runs):
        if run:
            first = found[0]["answer"].get("workload") if found else None
            workload = first if run[0]["complete"] and first in run[0]["groups"] else None
            answer = _answer(*run, workload, is_compared)
            found.append({"variant": variant, "seed": run[0].get("seed"), "answer": answer})
    return found


def _answer(summary: Summary, folder: Path, workload: str | None, is_compared: bool) -> dict[str, Any]:
    """Returns a run's answer. The rest of the report is worth having even if there is none."""
    from closlab.results.explain import explain  # which a run without a report doesn't wait for

    try:
        answer = explain(folder, workload, most_connections=MOST_CONNECTIONS)
        json.dumps(answer, allow_nan=False)  # as the page will
    except Exception as error:
        reason = str(error) if isinstance(error, CloslabError) else f"`closlab explain` failed: {error!r}"
        return {"headline": "This report has no explanation of the run.", "causes": [], "notes": [reason]}

    def shown(part: Mapping[str, Any]) -> dict[str, Any]:
        if is_compared and is_withheld(summary, part["workload"]):
            return {**part, "headline": WITHHELD.format(part["workload"]), "rest": []}
        return dict(part)

    return shown(answer) | {"others": list(map(shown, answer["others"]))}
