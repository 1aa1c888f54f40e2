"""The report inside a notebook's cell."""

import html
from collections.abc import Sequence
from pathlib import Path

from closlab.errors import InputError
from closlab.results.report.document import SECTIONS, report_page

# The page posts its height. Where a notebook runs no such script, the frame keeps its first height and scrolls.
_FIT_FRAMES = """<script>
window.closlabFits ??= addEventListener("message", ({ source, data }) => {
  for (const frame of document.querySelectorAll("iframe.closlab")) {
    if (frame.contentWindow === source && data.closlabHeight > 0) frame.style.height = `${data.closlabHeight}px`;
  }
}) ?? true;
</script>"""


class InlineReport:
    """A folder's report, which a notebook displays as HTML. It holds all that it needs, and writes no file."""

    def __init__(self, folder: Path, sections: Sequence[str] = ()) -> None:
        for name in sections:
            if name not in SECTIONS:
                raise InputError(f"a report has no section {name!r}: choose from {', '.join(SECTIONS)}")
        self._folder, self._sections = folder, sections

    def _repr_html_(self) -> str:
        """The sandbox keeps the page's styles and scripts apart from the notebook's."""
        page = html.escape(b"".join(report_page(self._folder, self._sections)).decode())
        return (
            f'{_FIT_FRAMES}<iframe class="closlab" title="closlab report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{page}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<the report of {self._folder}, which a notebook displays>"
