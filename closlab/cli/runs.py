"""`run`, `compare` and `check`."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closlab.cli import options as o

if TYPE_CHECKING:
    from closlab.comparison import Plan
    from closlab.compiler import Compiled
    from closlab.targets.setup import Setup


def run(
    scenario: o.Scenario,
    target: o.Target = None,
    compiler: o.Compiler = None,
    changes: o.Set = None,
    seed: o.Seed = None,
    out: o.Out = None,
    pcap: o.Pcap = False,
    as_json: o.Json = False,
) -> None:
    """Run a scenario once."""
    from closlab.cli.progress import progress_bars
    from closlab.cli.tables import show_run, show_warnings
    from closlab.fabric import run_setup
    from closlab.scenario.loader import load_scenario
    from closlab.targets.setup import prepare

    with redirect_stdout(sys.stderr):  # a user's app may print
        setup = prepare(load_scenario(scenario, o.overrides(changes, seed)), target, compiler, pcap)
        with progress_bars([setup.name]) as report:
            result = run_setup(setup, out, lambda share: report(0, share))
            report(0, 1)
    print(json.dumps(result, indent=2) if as_json else show_run(result))
    show_warnings([result], result.folder)
    raise typer.Exit(0 if result["complete"] else 1)


def compare(
    scenario: o.Scenario,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B", help="Instead of the file's variants. Repeatable: every combination runs."
        ),
    ] = None,
    seeds: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run each variant with N seeds in a row.")
    ] = 1,
    jobs: Annotated[
        int | None,
        typer.Option(
            "-j",
            "--jobs",
            min=1,
            metavar="N",
            help="Runs at a time: one a core in virtual time, otherwise 1.",
        ),
    ] = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ] = None,
    target: o.Target = None,
    compiler: o.Compiler = None,
    changes: o.Set = None,
    seed: o.Seed = None,
    out: o.Out = None,
    pcap: o.Pcap = False,
    as_json: o.Json = False,
) -> None:
    """Run a scenario's variants, and show them side by side.

    After an interruption, the same command with the same --out goes on where it stopped.
    """
    from closlab.cli.progress import progress_bars
    from closlab.cli.tables import show_comparison, show_warnings
    from closlab.comparison import plan_runs, run_all
    from closlab.scenario.overrides import parse_vary

    def say_how_to_resume(folder: Path, ended: int) -> None:
        how = "" if out else f" with --out {shlex.quote(str(folder))}"
        print(
            f"stopped after {ended:,} of {len(plan):,} runs; to resume, repeat the command{how}",
            file=sys.stderr,
        )

    with redirect_stdout(sys.stderr):
        lists = [parse_vary(text) for text in vary or ()]
        plan = plan_runs(scenario, o.overrides(changes, seed), lists, seeds, target, compiler, pcap)
        with progress_bars(plan.labels) as progress:
            comparison = run_all(
                plan, out, jobs, progress, dask=dask, in_process=False, on_interruption=say_how_to_resume
            )
    if comparison.resumed:
        print(f"resumed: {comparison.resumed:,} of {len(plan):,} runs were there already", file=sys.stderr)
    print(json.dumps(comparison.summary, indent=2) if as_json else show_comparison(comparison.runs))
    show_warnings(comparison.runs, comparison.folder)
    raise typer.Exit(0 if all(result["complete"] for result in comparison.runs) else 1)


def check(
    scenario: o.Scenario, target: o.Target = None, compiler: o.Compiler = None, changes: o.Set = None
) -> None:
    """Validate a scenario, its variants and its P4, without running them."""
    from closlab.comparison import plan_runs
    from closlab.scenario.loader import load_scenario
    from closlab.targets.setup import prepare

    overrides = o.overrides(changes)
    loaded = load_scenario(scenario, overrides)
    setup = prepare(loaded, target, compiler)
    plan = (
        plan_runs(scenario, overrides, [], 1, target, compiler, False) if loaded.scenario.variants else None
    )
    if setup.target != "bmv2":
        _check_loading(setup, plan, compiler)
    topology = setup.blueprint.topology
    counts = {
        "host": len(topology.hosts),
        "switch": len(topology.switches),
        "flow": len(setup.flows),
        "variant": len(plan or ()),
    }
    parts = [
        f"{count:,} {noun}{'' if count == 1 else 'es' if noun == 'switch' else 's'}"
        for noun, count in counts.items()
        if count
    ]
    print(f"{scenario} is valid for {setup.target}: {', '.join(parts)}")
    programs = {switch.source: switch.program for switch in setup.blueprint.switches.values()}
    for warning in dict.fromkeys([*setup.warnings, *(plan.warnings if plan else ())]):
        print(f"warning: {warning}", file=sys.stderr)
    for program in programs.values():
        print(*program.warnings, sep="\n", end="\n" * bool(program.warnings), file=sys.stderr)


def _check_loading(setup: "Setup", plan: "Plan | None", compiler: str | None) -> None:
    """Refuses a program that compiles, but that the built-in switch wouldn't load."""
    from closlab.comparison.job import Job
    from closlab.comparison.plan import MOST_CHECKED
    from closlab.errors import InputError
    from closlab.switch.generator import generate
    from closlab.targets.setup import prepare

    jobs = (each.job for each in islice(plan or (), MOST_CHECKED) if isinstance(each.job, Job))
    by_files = {frozenset(job.parcel.files.values()): job.original for job in jobs if job.original}
    programs: dict[Path, Compiled] = {}
    for each in [setup, *(prepare(loaded, setup.target, compiler) for loaded in by_files.values())]:
        programs |= {switch.source: switch.program for switch in each.blueprint.switches.values()}
        programs |= each.blueprint.upgrades
    for source, program in programs.items():
        try:
            generate(program.json)
        except InputError as error:
            raise InputError(f"the built-in switch can't load {source}: {error}") from None
