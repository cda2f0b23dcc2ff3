"""How long a cached model takes to load while a Hub, on loopback, is out of order."""

import argparse
import os
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import option_zoo

OUTAGES = {"busy": 429, "down": 503, "no answer": None}


class OutOfOrder(BaseHTTPRequestHandler):
    status: int | None = None
    requests = 0

    def do_GET(self) -> None:
        OutOfOrder.requests += 1
        if self.status is None:
            time.sleep(30)
        else:
            self.send_error(self.status)

    def log_message(self, *details) -> None:
        pass


def fill_cache(cache: Path) -> str:
    """Lay a model out as the Hub's client would have. Returns what to pass to `load`."""
    repo, commit = cache / "models--lab--ant", "0" * 40
    option_zoo.load("antmaze-famp-3opt").save(repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs/v1").write_text(commit)
    return "hf://lab/ant@v1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="the same: it takes seconds")
    parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), OutOfOrder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        assert "huggingface_hub" not in sys.modules, "It reads these variables as it is imported."
        os.environ.update(
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HOME=home,
            HF_HUB_CACHE=home,
            HF_HUB_OFFLINE="0",
            HF_HUB_DISABLE_TELEMETRY="1",
            HF_HUB_DISABLE_IMPLICIT_TOKEN="1",
            NO_PROXY="127.0.0.1",
            no_proxy="127.0.0.1",
        )
        source = fill_cache(Path(home))
        for name, OutOfOrder.status in OUTAGES.items():
            began = time.perf_counter()
            option_zoo.load(source)
            print(f"{name}: {time.perf_counter() - began:.2f} s")
    assert OutOfOrder.requests >= len(OUTAGES), "The Hub was not asked."


if __name__ == "__main__":
    main()
