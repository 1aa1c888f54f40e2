"""Carries a plan out: skips the runs that are already done, retries failed ones, and writes the table."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from closlab.comparison.job import Failure, Job
from closlab.comparison.plan import Plan, Planned
from closlab.comparison.progress import ComparisonProgress, ProgressTracker
from closlab.comparison.resume import SavedRuns
from closlab.comparison.runners import InProcess, Pool, Runner
from closlab.comparison.table import write_comparison
from closlab.errors import InputError
from closlab.fabric import Out
from closlab.prepare.threads import Threads, checked_threads
from closlab.results.comparison import Comparison
from closlab.results.folder import naming_a_full_disk
from closlab.results.report import write_report
from closlab.results.result import Result
from closlab.results.stored import write_json
from closlab.support import interruption
from closlab.support.cores import usable_cores

ATTEMPTS = 3


def run_all(
    plan: Plan,
    out: Out,
    jobs: int | None = 1,
    progress: Callable[[ComparisonProgress], None] = lambda state: None,
    *,
    dask: str | None = None,
    threads: int | None = None,
    report: bool = True,
    in_process: bool = True,
    on_interruption: Callable[[Path, int], None] | None = None,
) -> Comparison:
    """Carries a plan out, `jobs` runs at a time. With None, that is as many as can run without changing the figures.

    Runs in workers on this machine share its cores, and a run's `threads` are held to its share.

    With `in_process`, one job at a time runs in this process, without a worker. If the comparison can't go on,
    `on_interruption` gets the folder to resume in and the number of runs that have ended. A signal's exception has
    the comparison so far as its `result`.
    """
    each_run = checked_threads(threads)
    with (
        interruption.signals_as_exceptions(),
        closing(_runner(plan, jobs, each_run.asked, dask, in_process)) as runner,
        closing(SavedRuns(plan, out)) as saved,
    ):
        sweep = _Sweep(runner, saved, ProgressTracker(plan.weights, progress), each_run)
        try:
            with naming_a_full_disk(saved.folder):
                try:
                    sweep.carry_out(plan)
                except interruption.STOPS as stop:
                    interruption.announce_stopping()
                    vars(stop)["result"] = so_far = sweep.interrupt(len(plan))
                    _write(so_far, report)
                    raise
                if len(sweep.refused) < len(plan):
                    comparison = Comparison(saved.folder, {"runs": sweep.ended_runs()}, sweep.resumed)
                    _write(comparison, report)
                    saved.finish()
                    return comparison
        except BaseException:
            if on_interruption:
                on_interruption(saved.folder, len(sweep.results))
            raise
        for run, _ in sweep.refused:  # nothing could start, so it is the command that is wrong
            saved.clear(run)
        saved.finish()
        raise InputError(sweep.refused[0][1].cause)


def _runner(plan: Plan, jobs: int | None, threads: int | None, dask: str | None, in_process: bool) -> Runner:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    if jobs is None and plan.is_disturbed_by_load:
        jobs = 1
    if dask is not None:
        from closlab.comparison.cluster import Cluster

        return Cluster(dask, jobs)
    if jobs == 1 and in_process:
        return InProcess()
    threads_a_run = threads if threads and plan.conditions.target == "virtual" else 1
    return Pool(jobs or max(usable_cores() // threads_a_run, 1))


def _write(comparison: Comparison, report: bool) -> None:
    """Writes the comparison's files. The table and the report leave interrupted runs out, so no mean includes one."""
    write_json(comparison.folder / "compare.json", comparison.summary)
    if comparison.runs:
        write_comparison(comparison.folder / "compare.csv", comparison.runs)
    if comparison.runs and report:
        write_report(comparison.folder)


def _failed_midway(folder: Path) -> bool:
    """Whether an app or a switch failed midway. A deadlock also ends a run, but that is its result."""
    kinds = {warning.partition(":")[0] for warning in Result(folder)["warnings"]}
    return "the run failed" in kinds and "PFC deadlock" not in kinds


class _Sweep:
    def __init__(self, runner: Runner, saved: SavedRuns, tracker: ProgressTracker, threads: Threads) -> None:
        self._runner, self._saved, self._tracker = runner, saved, tracker
        self._threads = threads
        self._under_way: dict[int, tuple[Planned, Job, int]] = {}  # with the attempt's number
        self.results: dict[int, Result] = {}
        self.refused: list[tuple[Planned, Failure]] = []
        self.resumed = 0

    def carry_out(self, plan: Plan) -> None:
        for run, job in self._missing(plan):
            while len(self._under_way) >= self._runner.room():
                self._collect()
            self._start(run, job, 1)
        while self._under_way:
            self._collect()

    def ended_runs(self) -> list[Result]:
        """Returns the results of the runs that have ended, in the plan's order."""
        return [self.results[place] for place in sorted(self.results)]

    def interrupt(self, planned: int) -> Comparison:
        """Stops the runs under way, and keeps whatever figures they write."""
        self._runner.interrupt()
        interrupted = []
        for place, (run, _, _) in sorted(self._under_way.items()):
            folder = self._saved.folder / run.folder_name
            if not (folder / "summary.json").is_file() or _failed_midway(folder):
                continue
            result = self._saved.record(run, None)
            if result["interrupted"]:
                interrupted.append(result)
            else:
                self.results[place] = result
        so_far = {
            "runs": self.ended_runs(),
            "missing": planned - len(self.results),
            "interrupted": interrupted,
        }
        return Comparison(self._saved.folder, so_far, self.resumed)

    def _missing(self, plan: Plan) -> Iterator[tuple[Planned, Job]]:
        for run in plan:
            if isinstance(run.job, Failure):
                self._end(run, run.job)
            elif result := self._saved.earlier(run):
                self.results[run.place] = result
                self.resumed += 1
                self._tracker.end(run.place)
            else:
                yield run, run.job

    def _start(self, run: Planned, job: Job, attempt: int) -> None:
        folder = self._saved.clear(run)
        self._under_way[run.place] = run, job, attempt
        self._tracker.start(run.place)
        self._runner.start(run.place, replace(job, threads=self._threads), folder)

    def _collect(self) -> None:
        place, failure = self._runner.wait(self._tracker.update)
        run, job, attempt = self._under_way.pop(place)
        folder = self._saved.folder / run.folder_name
        if not failure and Result(folder)["interrupted"]:
            failure = Failure("it was interrupted")
        if attempt < ATTEMPTS and (failure or _failed_midway(folder)):
            self._start(run, job, attempt + 1)
        else:
            self._end(run, failure)

    def _end(self, run: Planned, failure: Failure | None) -> None:
        self.results[run.place] = self._saved.record(run, failure)
        if failure and failure.is_refusal:
            self.refused.append((run, failure))
        self._tracker.end(run.place)
