"""Gathering a checkpoint's or a policy's files, with a fresh card, and sending them to the Hub."""

import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors

from option_zoo.base import OptionZooError, warn, whole_number
from option_zoo.storage.card import LIBRARY, card_of
from option_zoo.storage.documents import is_the_users
from option_zoo.storage.folder import (
    CARD,
    CONFIG,
    CONTROLLER,
    DOCUMENTS,
    RESULTS,
    RESULTS_CSV,
    read_config,
)
from option_zoo.storage.hub import check_repo, explained
from option_zoo.storage.results import read_results

MODELS = re.compile(r".*\.(safetensors|bin|pth?|ckpt|onnx|h5|keras|msgpack|gguf|zip|npz|pkl)")


def publish(save: Callable[[Path], None], repo: str, version: int, private: bool | None) -> str:
    """`save` writes the files into a folder."""
    repo, version = check_repo(repo), whole_number("version", version, 1)
    with tempfile.TemporaryDirectory() as staging:
        save(folder := Path(staging) / "files")
        if read_results(folder, read_config(folder)) is None:  # They belong to other weights.
            for name in (RESULTS, RESULTS_CSV):
                (folder / name).unlink(missing_ok=True)
        (folder / CARD).write_bytes(card_of(folder, f"hf://{repo}@v{version}").encode())
        files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
    with explained(f"publish hf://{repo}@v{version}"):
        return _upload(files, repo, version, private)


def _upload(files: dict[str, bytes], repo: str, version: int, private: bool | None) -> str:
    """Make one commit and tag it. Returns what to pass to `load`."""
    api, tag = hub.HfApi(library_name=LIBRARY), f"v{version}"
    source = f"hf://{repo}@{tag}"
    try:
        hub.RepoCard(files[CARD].decode()).validate("model")
    except ValueError as error:
        raise OptionZooError(
            f"Cannot publish {source}: the Hub refuses its card. {error}"
        ) from None
    api.create_repo(repo, private=private, exist_ok=True)
    head = api.model_info(repo)
    if private and not head.private:
        raise OptionZooError(f"{repo} is public already. Make it private first, or use another.")
    tags = [each.name for each in api.list_repo_refs(repo).tags]
    newest = max((int(name[1:]) for name in tags if re.fullmatch(r"v\d+", name)), default=0)
    if tag in tags:
        if all(_published(repo, tag, x) == files[x] for x in (CONFIG, CONTROLLER) if x in files):
            return source
        raise OptionZooError(
            f"{source} exists, and a version never changes. Publish as version {newest + 1}."
        )
    present = {file.rfilename for file in head.siblings or ()}
    theirs = _users_files(repo, head.sha, present)
    # These describe the weights, so a version must have its own. The card is the repo's front page.
    for name in sorted(theirs & files.keys() - {CARD}):
        held = _published(repo, "main", name)
        if held != files[name] and not (newest and held == _published(repo, f"v{newest}", name)):
            raise OptionZooError(
                f"Cannot publish {source}: its {name} would replace one that was edited on the Hub "
                "and is in no version. Rename or delete that one."
            )
        theirs.remove(name)
    stale = present & {*DOCUMENTS, CONTROLLER} - files.keys() - theirs
    changes: list[Any] = [hub.CommitOperationAdd(x, files[x]) for x in files if x not in theirs]
    changes += map(hub.CommitOperationDelete, sorted(stale))
    with _branch(api, repo, head.sha, aside=version < newest) as branch:
        commit = api.create_commit(
            repo, changes, commit_message=f"Publish {tag}", revision=branch, parent_commit=head.sha
        )
        api.create_tag(repo, tag=tag, revision=commit.oid)
    if CARD in theirs:
        warn(
            f"{CARD} in hf://{repo} is not as this release writes it, so it is left alone. Delete "
            "it there, and the next version brings a fresh one."
        )
    return source


@contextmanager
def _branch(api: hub.HfApi, repo: str, start: str | None, aside: bool) -> Iterator[str]:
    """Where to commit. An earlier version goes aside, so that main still gives the newest."""
    if not aside:
        yield "main"
        return
    name = f"publishing-{uuid.uuid4().hex[:8]}"
    api.create_branch(repo, branch=name, revision=start)
    try:
        yield name
    finally:
        with suppress(
            errors.HTTPError
        ):  # The tag keeps the commit, and a stray branch is harmless.
            api.delete_branch(repo, branch=name)


def _users_files(repo: str, commit: str | None, present: set[str]) -> set[str]:
    """The documents in a repo that we did not write. One that holds another model is refused."""

    def fetch(name: str) -> Path:
        return Path(hub.hf_hub_download(repo, name, revision=commit, library_name=LIBRARY))

    if CONFIG in present:
        read_config(fetch(CONFIG).parent, f"Cannot publish over hf://{repo}, which")
        paths = [fetch(name) for name in DOCUMENTS if name in present]
        return {path.name for path in paths if is_the_users(path)}
    if others := {x for x in present - {CARD} if MODELS.fullmatch(x) or x in DOCUMENTS}:
        raise OptionZooError(
            f"Cannot publish over hf://{repo}, which holds {min(others)} and is not an option-zoo "
            "checkpoint. Name a new or empty repo."
        )
    # A repo that was made on the Hub's own pages begins with a card that has no text.
    written = CARD in present and not re.fullmatch(
        rb"(?s)(---.*?---)?\s*", fetch(CARD).read_bytes()
    )
    return {CARD} if written else set()


def _published(repo: str, revision: str, name: str) -> bytes | None:
    with suppress(errors.RemoteEntryNotFoundError), tempfile.TemporaryDirectory() as cache:
        return Path(
            hub.hf_hub_download(repo, name, revision=revision, cache_dir=cache)
        ).read_bytes()
    return None
