"""What differs between the explanations of two runs."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from closlab.results.explain.answer import Answer
from closlab.results.explain.causes import FAULTS
from closlab.results.explain.sentences import show_share, show_time, subject

LEAST_CHANGE = 0.01  # of the longer run's time

Names = tuple[str, str]


def difference(first: Answer, second: Answer, names: Names = ("the first", "the second")) -> Answer:
    """Compares two answers of `explain`, for the first one's workload. If the second lacks that, it lists both.

    Each of its `causes` has the `time_us` that it took more in the second run, and that time's `share` of the longer
    run. The largest change comes first, whatever its sign.
    """
    alike = (each for each in (second, *second["others"]) if each["workload"] == first["workload"])
    second = next(alike, second)
    times_us = [side["time_us"] if side["complete"] else None for side in (first, second)]
    answer = {"workload": first["workload"], "figure": first["figure"], "times_us": times_us}
    if second["workload"] != first["workload"]:
        sides = _side_by_side(first, second, names)
        note = "These are different workloads, so their times are not set against each other."
        return answer | sides | {"notes": [note, *sides["notes"]]}
    if first["figure"] != second["figure"] or first["figure"] == "duration_us" or None in times_us:
        return answer | _side_by_side(first, second, names)
    first_us, second_us = first["time_us"], second["time_us"]
    before, after = _entries(first), _entries(second)
    changes = [
        _change(before.get(key, ()), after.get(key, ()), max(first_us, second_us), names)
        for key in before | after
    ]
    changes = [change for change in changes if abs(change["share"]) >= LEAST_CHANGE]
    took = f"took {show_time(first_us)} in {names[0]} and {show_time(second_us)} in {names[1]}"
    return answer | {
        "headline": f"{subject(first['workload'], first['figure'])} {took}{_ratio(first_us, second_us)}.",
        "causes": sorted(changes, key=lambda change: -abs(change["share"])),
        "notes": [] if changes else [f"No cause differs by {LEAST_CHANGE:.0%} of the time or more."],
    }


def _entries(answer: Answer) -> dict[Hashable, list[Answer]]:
    """A fault, or one tree of pauses, is the same in two runs only if it is at the same place."""
    entries: dict[Hashable, list[Answer]] = defaultdict(list)
    for entry in (*answer["causes"], *answer["rest"]):
        is_placed = entry["kind"] in FAULTS or (entry["kind"] == "pauses" and len(entry["ports"]) == 1)
        entries[entry["kind"], frozenset(entry["nodes"] if is_placed else ())].append(entry)
    return dict(entries)


def _change(before: Sequence[Answer], after: Sequence[Answer], longer_us: float, names: Names) -> Answer:
    """One cause's change. It is described as it was in the run in which it took longer."""
    old_us, new_us = (sum(entry["time_us"] for entry in side) for side in (before, after))
    has_grown = new_us > old_us or not before
    entry = (after if has_grown else before)[0]
    times = f"{show_time(old_us)} in {names[0]} and {show_time(new_us)} in {names[1]}"
    if "nodes" not in entry:  # it is no cause, but part of what remains
        text = f"{entry['text']} That took {times}."
    elif before and after:
        text = f"In {names[has_grown]}: {entry['text']} Such causes cost {times}."
    else:
        text = f"Only in {names[has_grown]}: {entry['text']}"
    figures = {"share": round((new_us - old_us) / longer_us, 4), "time_us": round(new_us - old_us, 3)}
    return entry | figures | {"text": text, "nodes": entry.get("nodes", [])}


def _side_by_side(first: Answer, second: Answer, names: Names) -> Answer:
    """Times that can't be subtracted leave only each run's own causes. Those of the first get negative shares."""
    sides = list(zip(names, (first, second), (-1, 1), strict=True))
    causes = [
        cause | {"share": sign * cause["share"], "time_us": None, "text": f"In {name}: {cause['text']}"}
        for name, side, sign in sides
        for cause in side["causes"]
    ]
    return {
        "headline": " ".join(f"In {name}: {_outcome(side)}" for name, side, _ in sides),
        "causes": sorted(causes, key=lambda cause: -abs(cause["share"])),
        "notes": [f"In {name}: {note}" for name, side, _ in sides for note in side["notes"]],
    }


def _outcome(answer: Answer) -> str:
    """A run that didn't complete is given no time, since it would look quick."""
    return str(answer["headline"]) if answer["complete"] else "The run did not complete."


def _ratio(before_us: float, after_us: float) -> str:
    change = after_us / before_us - 1
    if abs(change) < LEAST_CHANGE / 10:
        return ""
    if change >= 1:
        return f", {after_us / before_us:.3g} times as long"
    return f", {show_share(abs(change))} {'more' if change > 0 else 'less'}"
