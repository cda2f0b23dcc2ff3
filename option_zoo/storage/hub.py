"""The Hugging Face Hub, through its own client, with its cache, token and offline mode."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from option_zoo.base import OptionZooError, warn
from option_zoo.storage.card import LIBRARY
from option_zoo.storage.folder import CONFIG, CONTROLLER, DOCUMENTS, LARGEST, WEIGHTS, read_config
from option_zoo.storage.parsing import check_size


def check_repo(repo: str) -> str:
    repo = str(repo).removeprefix("hf://")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
        raise OptionZooError(f"Expected a Hub repo as OWNER/REPO, not {repo!r}.")
    return repo


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """Turn the client's errors into ours."""
    login = "log in with `hf auth login` or set HF_TOKEN"
    try:
        yield
    except errors.RevisionNotFoundError as error:
        raise OptionZooError(f"Cannot {what}: the repo has no such revision.") from error
    except errors.RepositoryNotFoundError as error:
        raise OptionZooError(
            f"Cannot {what}: there is no such repo. If it is private, {login}."
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise OptionZooError(f"Cannot {what}: the repo has no such file.") from error
    except (errors.LocalEntryNotFoundError, errors.RevisionResolutionError) as error:
        raise OptionZooError(
            f"Cannot {what}: it is not in the cache, and the Hub is offline or out of reach."
        ) from error
    except (errors.HTTPError, errors.HFValidationError, OSError) as error:
        refused = getattr(getattr(error, "response", None), "status_code", 0) in (401, 403)
        reason = f"access was refused; {login}" if refused else " ".join(str(error).split())
        raise OptionZooError(f"Cannot {what}: {reason}") from error


def download(source: str) -> Path:
    """The cached folder of "hf://owner/repo[@revision]". Every file comes from one commit."""
    repo, at, wanted = source.partition("@")
    repo = check_repo(repo)
    if at and not wanted:
        raise OptionZooError(f"{source} names no revision after the @.")
    with _explained(f"load {source}"):
        revision = hub.HfApi().resolve_revision(repo, revision=wanted or None)

    def fetch(name: str) -> Path:
        with _explained(f"fetch {name} of {source}"):
            if hub.try_to_load_from_cache(repo, name, revision=revision.resolved) is None:
                with suppress(errors.OfflineModeIsEnabled, errors.HTTPError):  # Explained below.
                    url = hub.hf_hub_url(repo, name, revision=revision.resolved)
                    size = hub.get_hf_file_metadata(url, library_name=LIBRARY).size
                    check_size(f"{name} of {source}", size or 0, LARGEST[name])
            return Path(hub.hf_hub_download(repo, name, revision=revision, library_name=LIBRARY))

    folder = fetch(CONFIG).parent
    read_config(folder, source)  # Someone else's weights may be gigabytes.
    fetch(WEIGHTS)
    for name in DOCUMENTS:
        with suppress(OptionZooError):
            fetch(name)
    return folder


def list_repos() -> list[str]:
    with _explained("list the Hub's repos"):
        return sorted(model.id for model in hub.HfApi().list_models(filter=LIBRARY))


def upload(folder: Path, repo: str, version: int, private: bool) -> str:
    """Make one commit of the folder's files and tag it. Returns what to pass to `load`."""
    api, tag, names = hub.HfApi(library_name=LIBRARY), f"v{version}", sorted(folder.iterdir())
    source = f"hf://{repo}@{tag}"
    with _explained(f"publish {source}"):
        api.create_repo(repo, private=private, exist_ok=True)
        head = api.model_info(repo)
        if private and not head.private:
            raise OptionZooError(
                f"{repo} is public already. Make it private first, or use another."
            )
        present = {file.rfilename for file in head.siblings or ()}
        tags = [each.name for each in api.list_repo_refs(repo).tags]
        versions = [int(name[1:]) for name in tags if re.fullmatch(r"v\d+", name)]
        if tag in tags:
            fixed = [path for path in names if path.name in (CONFIG, CONTROLLER)]
            if all(_published(repo, tag, path.name) == path.read_bytes() for path in fixed):
                return source
            raise OptionZooError(
                f"{source} exists, and a version never changes. Publish as version "
                f"{max(versions) + 1}."
            )
        if CONFIG in present:
            config = Path(hub.hf_hub_download(repo, CONFIG, revision=head.sha))
            read_config(config.parent, f"Cannot publish over hf://{repo}, which")
        stale = present & {*DOCUMENTS, CONTROLLER} - {path.name for path in names}
        commit = api.create_commit(
            repo,
            [
                *(hub.CommitOperationAdd(path.name, path.read_bytes()) for path in names),
                *(hub.CommitOperationDelete(name) for name in sorted(stale)),
            ],
            commit_message=f"Publish {tag}",
            parent_commit=head.sha,
        )
        api.create_tag(repo, tag=tag, revision=commit.oid)
    if version < max(versions, default=0):
        warn(f"hf://{repo} with no version now gives {tag}, although v{max(versions)} exists.")
    return source


def _published(repo: str, tag: str, name: str) -> bytes | None:
    with suppress(errors.RemoteEntryNotFoundError), tempfile.TemporaryDirectory() as cache:
        return Path(hub.hf_hub_download(repo, name, revision=tag, cache_dir=cache)).read_bytes()
    return None
