"""Times how long a results folder's report takes to write, and to open in Chromium until its last chart is drawn."""

import argparse
import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from closlab.results.report import write_report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a run's or a comparison's folder")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    began_s = time.perf_counter()
    report = write_report(options.folder)
    print(f"written in {time.perf_counter() - began_s:.2f} s, {report.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for _ in range(options.rounds):
            with browser.new_context(offline=True) as context:
                page = context.new_page()
                began_s = time.perf_counter()
                page.goto(report.absolute().as_uri())
                page.wait_for_selector("body[data-drawn]")
                print(f"opened in {time.perf_counter() - began_s:.2f} s")


if __name__ == "__main__":
    main()
