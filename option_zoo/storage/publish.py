"""Gathering a checkpoint's or a policy's files, with a fresh card, and sending them to the Hub."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from option_zoo.base import whole_number
from option_zoo.storage.card import card_of
from option_zoo.storage.folder import CARD, RESULTS, RESULTS_CSV, read_config
from option_zoo.storage.hub import check_repo, upload
from option_zoo.storage.results import read_results


def publish(save: Callable[[Path], None], repo: str, version: int, private: bool) -> str:
    """`save` writes the files into a folder."""
    repo, version = check_repo(repo), whole_number("version", version, 1)
    with tempfile.TemporaryDirectory() as staging:
        save(folder := Path(staging) / "files")
        if read_results(folder, read_config(folder)) is None:  # They belong to other weights.
            for name in (RESULTS, RESULTS_CSV):
                (folder / name).unlink(missing_ok=True)
        (folder / CARD).write_bytes(card_of(folder, f"hf://{repo}@v{version}").encode())
        return upload(folder, repo, version, private)
