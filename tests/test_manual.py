"""The code of the README and of the guides runs, each page from top to bottom."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK_PATTERNS = {
    ".md": r"^```python\n(.*?)^```",
    ".rst": r"code-block:: python\n(.*?)(?=^\S|\Z)",
}
# The code of these pages is a fragment that needs a cluster, or variables of its own.
FRAGMENT_PAGES = {"parallel.rst"}


def read_code_blocks(path):
    pattern = BLOCK_PATTERNS[path.suffix]
    blocks = re.findall(pattern, path.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in blocks]


GUIDES = [
    pytest.param(path, id=path.name)
    for path in sorted(ROOT.glob("doc/guide/*.rst"))
    if read_code_blocks(path) and path.name not in FRAGMENT_PAGES
]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "path", [pytest.param(ROOT / "README.md", id="README"), *GUIDES]
)
def test_code_runs_without_warnings(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = read_code_blocks(path)
    assert blocks
    namespace = {}
    for block in blocks:
        exec(block, namespace)
