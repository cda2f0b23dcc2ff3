import re
from pathlib import Path

FIRST_ON_NODE_24 = {"checkout": 5, "setup-python": 6}


def test_no_action_runs_on_a_retired_node():
    text = (Path(__file__).parent.parent / ".github/workflows/test.yml").read_text()
    versions = dict(re.findall(r"uses: actions/([\w-]+)@v(\d+)", text))
    assert versions.keys() == FIRST_ON_NODE_24.keys()
    assert all(int(versions[name]) >= first for name, first in FIRST_ON_NODE_24.items())
