"""Reopening a comparison, tables as DataFrames, and the report in a notebook's cell."""

import json
import shutil
import sys

import pandas
import pytest

import closlab
from tests.report.reading import MISHAPS
from tests.scenarios import flow, scenario


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory):
    return closlab.compare(MISHAPS, "virtual", out=tmp_path_factory.mktemp("mishaps"), report=False)


def test_a_comparison_reopens_even_after_it_has_moved(mishaps, tmp_path):
    assert closlab.Comparison(str(mishaps.folder)) == mishaps
    moved = closlab.Comparison(shutil.copytree(mishaps.folder, tmp_path / "moved"))
    (run,) = moved.variant("healthy")
    assert (run.folder, run.flows) == (tmp_path / "moved/healthy-seed1", mishaps.runs[0].flows)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("other", "", "compare.json: can't read it"),
        ("summary.json", "{}", "holds one run"),
        ("unfinished", "", "has not ended"),
        ("compare.json", "[]", "of format 1"),
        ("compare.json", json.dumps({"format": 1, "runs": [{"complete": True}]}), "damaged"),
    ],
)
def test_a_folder_without_a_comparison_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(closlab.InputError, match=message):
        closlab.Comparison(tmp_path)


def test_a_comparisons_frames_hold_what_its_files_do(mishaps):
    runs = mishaps.dataframe()
    figures = runs.columns[runs.columns.get_loc("seed") :]
    pandas.testing.assert_frame_equal(runs[figures], pandas.read_csv(mishaps.folder / "compare.csv")[figures])
    assert runs.set_index("variant")["bulk.fct_us.mean"].idxmin() == "healthy"
    flows = mishaps.dataframe("flows")
    assert flows.groupby("variant", sort=False)["finished"].sum().tolist() == [2, 2, 1, 1]
    assert mishaps.dataframe("groups")["fct_us.p99"].isna().tolist() == [False, False, True, True]


def test_a_runs_frames_keep_names_as_text_and_figures_as_numbers(run, monkeypatch):
    result = run(scenario("tiny", *(flow("h0", "h2", "1KB", name=name) for name in ("NA", "=1", "007"))))
    flows = result.dataframe("flows")
    assert flows["group"].tolist() == result.dataframe("groups")["group"].tolist() == ["NA", "=1", "007"]
    assert [str(flows[name].dtype) for name in ("bytes", "finished", "lost")] == ["int64", "bool", "float64"]
    assert list(result.dataframe("events")) == ["time_us", "node", "event", "detail"]
    with pytest.raises(closlab.InputError, match="no table 'flow': choose from groups, flows"):
        result.dataframe("flow")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(closlab.RunError, match="pip install pandas"):
        result.dataframe("flows")


def test_a_notebook_shows_the_charts_in_a_frame_that_fits_them(mishaps, view, tmp_path):
    (tmp_path / "report.html").write_text(
        f'<meta charset="utf-8">{mishaps.show("result")._repr_html_()}', "utf-8"
    )
    page = view(tmp_path)
    cell = page.frames[-1]
    assert cell.locator("h2").all_text_contents() == ["Result"]
    assert cell.locator(".ytick").all_text_contents()[2] == "cut-off (failed)"
    height = cell.evaluate("document.body.offsetHeight")
    page.wait_for_function(
        "height => Math.abs(document.querySelector('iframe').offsetHeight - height) < 3", arg=height
    )
    assert not (mishaps.folder / "report.html").exists()


def test_a_result_displays_itself_and_a_fabric_alone_needs_no_plotting_library(mishaps):
    assert "plotly.js v" in mishaps._repr_html_() and "plotly.js v" in mishaps.runs[0]._repr_html_()
    assert len(mishaps.show("fabric")._repr_html_()) < 500_000
    with pytest.raises(closlab.InputError, match="no section 'flow'"):
        mishaps.show("flow")
