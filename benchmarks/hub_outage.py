"""How long a cached model takes to load while the tests' Hub, on loopback, is out of order."""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fake_hub import TOKEN, FakeHub, Refusal

import option_zoo


def refuse(status):
    def answer(method, path):
        raise Refusal(status)

    return answer


hub = FakeHub()
with tempfile.TemporaryDirectory() as home:
    os.environ.update(HF_ENDPOINT=hub.url, HF_HOME=home, HF_HUB_CACHE=home, HF_TOKEN=TOKEN)
    os.environ.update(HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1", NO_PROXY="127.0.0.1")
    assert "huggingface_hub" not in sys.modules, "It reads those variables as it is imported."
    option_zoo.load(source := option_zoo.load("antmaze-famp-3opt").push_to_hub("lab/ant"))
    outages = {"429": refuse(429), "503": refuse(503), "no answer": lambda *_: time.sleep(30)}
    for name, hub.before_request in outages.items():
        start = time.perf_counter()
        option_zoo.load(source)
        print(f"{name}: {time.perf_counter() - start:.2f} s")
