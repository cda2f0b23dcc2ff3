"""Gathering a checkpoint's or a policy's files, with a fresh card, and sending them to the Hub."""

import tempfile
from pathlib import Path

from option_zoo.errors import OptionZooError, whole_number
from option_zoo.export.controller import Controller
from option_zoo.options import Options
from option_zoo.policy import Policy
from option_zoo.storage.card import card_of
from option_zoo.storage.folder import CARD, CONTROLLER, RESULTS, RESULTS_CSV, read_config
from option_zoo.storage.hub import check_repo, upload
from option_zoo.storage.parsing import read_bytes
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import Source


def publish(
    item: Options | Policy, repo: str, version: int, private: bool, onnx: bool | Source = False
) -> str:
    repo, version = check_repo(repo), whole_number("version", version, 1)
    with tempfile.TemporaryDirectory() as staging:
        folder = Path(staging) / "files"
        item.save(folder)
        if isinstance(item, Policy) and onnx is not False:
            _add_controller(item, onnx, folder / CONTROLLER)
        if read_results(folder, read_config(folder)) is None:  # They belong to other weights.
            for name in (RESULTS, RESULTS_CSV):
                (folder / name).unlink(missing_ok=True)
        (folder / CARD).write_bytes(card_of(folder, f"hf://{repo}@v{version}").encode())
        return upload(folder, repo, version, private)


def _add_controller(policy: Policy, onnx: bool | Source, path: Path) -> None:
    if isinstance(onnx, bool):
        policy.export_onnx(path)
        return
    data = read_bytes(Path(onnx).expanduser())
    if Controller(data, str(onnx)).metadata.policy_id != policy.id:
        raise OptionZooError(f"{onnx} was exported from another policy. Export this one again.")
    path.write_bytes(data)
