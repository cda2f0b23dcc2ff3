"""Loading from the Hugging Face Hub, through its own client, cache, token and offline mode."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import huggingface_hub as hub
from huggingface_hub import errors

from option_zoo.base import OptionZooError
from option_zoo.storage.atomic import write_file
from option_zoo.storage.card import LIBRARY
from option_zoo.storage.folder import CONFIG, DOCUMENTS, LARGEST, WEIGHTS, read_config
from option_zoo.storage.parsing import check_size

T = TypeVar("T")
PATIENCE, PATIENCE_WITH_A_COPY = 30.0, 2.5  # Seconds to wait for the Hub's answer.

_LOGIN = "log in with `hf auth login` or set HF_TOKEN"
_CAUSES = {  # Subclasses first.
    errors.GatedRepoError: f"the repo is gated. Ask for access on its page, and {_LOGIN}.",
    errors.DisabledRepoError: "the Hub has disabled this repo.",
    errors.RevisionNotFoundError: "the repo has no such revision.",
    errors.RepositoryNotFoundError: f"there is no such repo. If it is private, {_LOGIN}.",
    errors.RemoteEntryNotFoundError: "the repo has no such file.",
}


class Unavailable(OptionZooError):
    """The Hub has not said no. It has said nothing of use."""


def check_repo(repo: str) -> str:
    repo = str(repo).removeprefix("hf://")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
        raise OptionZooError(f"Expected a Hub repo as OWNER/REPO, not {repo!r}.")
    return repo


@contextmanager
def explained(what: str, since: str = "") -> Iterator[None]:
    """Turn the client's errors into ours. `since` says why the Hub was needed."""
    try:
        yield
    except OptionZooError:
        raise
    except (errors.HTTPError, OSError, ValueError) as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = getattr(getattr(cause, "response", None), "status_code", 0)
        known = next((why for kind, why in _CAUSES.items() if isinstance(cause, kind)), None)
        detail = getattr(cause, "server_message", None) or " ".join(str(cause).split())
        if known or status in (401, 403):
            known = (
                known or f"access was refused ({status}). Check your token's rights, or {_LOGIN}."
            )
            raise OptionZooError(f"Cannot {what}: {known}") from error
        if status == 429 or status >= 500:
            state = f"the Hub is {'busy' if status == 429 else 'down'} ({status}). Try again later."
        elif not status and isinstance(cause, errors.HTTPError | ConnectionError | TimeoutError):
            state = "the Hub is offline or out of reach."
        else:
            raise OptionZooError(f"Cannot {what}: {detail}") from error
        raise Unavailable(f"Cannot {what}: {since}{state}") from error


def _within(seconds: float, ask: Callable[[], T]) -> T:
    """The client's own timeouts leave out the look-up of a name, and start again at each byte."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(seconds)


def download(source: str) -> Path:
    """The cached folder of "hf://owner/repo[@revision]". Every file comes from one commit."""
    repo, at, wanted = source.partition("@")
    repo, revision = check_repo(repo), wanted or "main"
    if at and not wanted:
        raise OptionZooError(f"{source} names no revision after the @.")
    with explained(f"load {source}"):
        held = [hub.try_to_load_from_cache(repo, x, revision=revision) for x in (CONFIG, WEIGHTS)]
    copy = Path(str(held[0])).parent if all(isinstance(each, str) for each in held) else None
    try:
        return _refresh(source, repo, revision, PATIENCE_WITH_A_COPY if copy else PATIENCE)
    except Unavailable:
        if copy is None:
            raise
    if not hub.is_offline_mode():
        logging.getLogger(__name__).warning("The Hub is unavailable: using the cached %s.", source)
    return copy


def _refresh(source: str, repo: str, revision: str, patience: float) -> Path:
    api, since = hub.HfApi(library_name=LIBRARY), "it is not in the cache, and "
    with explained(f"load {source}", since):
        head = _within(patience, lambda: api.model_info(repo, revision=revision, timeout=PATIENCE))

    def fetch(name: str) -> Path:
        with explained(f"fetch {name} of {source}", since):
            if not isinstance(hub.try_to_load_from_cache(repo, name, revision=head.sha), str):
                # Unlike the download, this does not retry for a minute before it gives the cause.
                url = hub.hf_hub_url(repo, name, revision=head.sha)
                size = _within(patience, lambda: api.get_hf_file_metadata(url=url)).size
                check_size(f"{name} of {source}", size or 0, LARGEST[name])
            return Path(api.hf_hub_download(repo, name, revision=head.sha))

    folder = fetch(CONFIG).parent
    read_config(folder, source)  # Someone else's weights may be gigabytes.
    fetch(WEIGHTS)
    for name in sorted({each.rfilename for each in head.siblings or ()}.intersection(DOCUMENTS)):
        fetch(name)  # They hold the recipe and the licence, which saving and publishing pass on.
    # The cache's note of what the revision is changes only now that the copy is whole.
    notes = folder.parent.parent / "refs"
    if revision != head.sha and ".." not in revision:
        with suppress(OptionZooError):  # The cache may be read-only.
            write_file(notes / revision.lstrip("/"), folder.name.encode())
    return folder


def list_repos() -> list[str]:
    with explained("list the Hub's repos"):
        return sorted(model.id for model in hub.HfApi().list_models(filter=LIBRARY))
