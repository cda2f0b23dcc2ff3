"""As much of the Hugging Face Hub as its client needs, on loopback. It records every request."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import yaml

TOKEN = "hf_for_tests"
# Some of those at https://huggingface.co/docs/hub/repositories-licenses.
LICENCES = {"mit", "apache-2.0", "bsd-3-clause", "cc-by-4.0", "gpl-3.0", "other", "unknown"}


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)

    def commit(self, files, branch="main"):
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha], self.refs[branch] = files, sha
        return sha

    def files(self, revision="main"):
        return self.commits[self.refs.get(revision, revision)]


class Refusal(Exception):
    """A status, and then any of an error code, a commit and a body."""


def card_errors(card):
    """By the Hub's specification of a model card's metadata."""
    found = re.match(r"---\n(.*?)\n---", card, re.S)
    data = yaml.safe_load(found[1]) if found else {}
    if data.get("license", "other") not in LICENCES:
        yield '"license" must be one of the known identifiers'
    if not re.fullmatch(r"[a-z0-9.-]+", data.get("license_name", "x")):
        yield '"license_name" fails to match the required pattern'
    for result in (each for model in data.get("model-index", ()) for each in model["results"]):
        if not re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", result["dataset"]["type"], re.ASCII):
            yield '"dataset.type" fails to match the required pattern'
        if not (result["dataset"].get("name") and result["task"].get("type") and result["metrics"]):
            yield "a result needs a task, a named dataset and metrics"


def check_card(card):
    if found := list(card_errors(card)):
        raise Refusal(400, None, None, {"errors": [{"message": each} for each in found]})


class FakeHub:
    def __init__(self):
        self.clear()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def clear(self):
        self.repos, self.blobs, self.requests = {}, {}, []
        self.default_visibility = "public"  # An organisation may choose otherwise.
        self.before_request = lambda method, path: None

    def add(self, name, files, private=False):
        self.repos[name] = Repo(private)
        self.repos[name].commit(files)

    def answer(self, method, url, body, signed_in):
        path, query = urlsplit(url).path, parse_qs(urlsplit(url).query)
        self.requests.append((method, path, signed_in))
        self.before_request(method, path)
        if path == "/api/validate-yaml":
            check_card(json.loads(body)["content"])
            return {}
        if method == "POST" and not signed_in:
            raise Refusal(401, None)
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        if path == "/api/models":
            return [{"id": name} for name in self.repos if self._listed(name, query, signed_in)]
        if path.startswith("/upload/"):
            self.blobs[path.removeprefix("/upload/")] = body
            return {}
        match = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/(\w+)/?([^/]*)/?(.*))?", path
        )
        name, verb, revision, rest = match.groups()
        repo = self.repos.get(name)
        if repo is None or (repo.private and not signed_in):
            raise Refusal(404, "RepoNotFound")
        if verb == "info":
            upload = [
                {**each, "actions": {"upload": {"href": f"{self.url}/upload/{each['oid']}"}}}
                for each in json.loads(body)["objects"]
            ]
            return {"objects": upload}
        if verb == "branch":
            if method == "DELETE":
                del repo.refs[revision]
            else:
                repo.refs[revision] = json.loads(body)["startingPoint"]
            return {}
        sha = repo.refs.get(revision or "main", revision)
        if sha not in repo.commits:
            raise Refusal(404, "RevisionNotFound")
        if verb == "commit":
            return self._commit(name, repo, revision, body)
        return getattr(self, f"_{verb or 'revision'}")(name, repo, sha, rest, body)

    def _listed(self, name, query, signed_in):
        card = self.repos[name].files().get("README.md", b"").decode().split("---\n")
        tags = yaml.safe_load(card[1])["tags"] if len(card) > 2 else []
        return set(query["filter"]) <= set(tags) and (signed_in or not self.repos[name].private)

    def _create(self, request):
        name = f"{request['organization']}/{request['name']}"
        if name in self.repos:
            raise Refusal(409, None, None, {"url": f"{self.url}/{name}"})
        if len(request["name"]) > 96 or re.search(r"--|\.\.|^[.-]|[.-]$", request["name"]):
            raise Refusal(400, None)
        visibility = request.get("visibility", self.default_visibility)
        self.add(name, {}, visibility == "private")
        return {"url": f"{self.url}/{name}"}

    def _revision(self, name, repo, sha, rest, body):
        siblings = [{"rfilename": file} for file in repo.files(sha)]
        return {"id": name, "sha": sha, "private": repo.private, "siblings": siblings}

    def _refs(self, name, repo, sha, rest, body):
        refs = [{"name": k, "ref": k, "targetCommit": v} for k, v in repo.refs.items()]
        return {"branches": refs[:1], "tags": refs[1:], "converts": []}

    def _preupload(self, name, repo, sha, rest, body):
        paths = [file["path"] for file in json.loads(body)["files"]]
        mode = {True: "lfs", False: "regular"}
        large = (".safetensors", ".onnx")
        return {
            "files": [
                {"path": p, "uploadMode": mode[p.endswith(large)], "shouldIgnore": False}
                for p in paths
            ]
        }

    def _commit(self, name, repo, branch, body):
        sha = repo.refs[branch]
        files = dict(repo.files(sha))
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", sha) != sha:
                raise Refusal(412, None)
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.blobs[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        check_card(files.get("README.md", b"").decode())
        sha = repo.commit(files, branch)
        return {"commitOid": sha, "commitUrl": f"{self.url}/{name}/commit/{sha}"}

    def _tag(self, name, repo, sha, rest, body):
        tag = json.loads(body)["tag"]
        if tag in repo.refs:
            raise Refusal(409, None)
        repo.refs[tag] = sha
        return {}

    def _resolve(self, name, repo, sha, rest, body):
        if rest not in repo.files(sha):
            raise Refusal(404, "EntryNotFound", sha)
        return repo.files(sha)[rest], sha


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status, data, headers = 200, b"{}", {}
        try:
            answer = self.server.hub.answer(self.command, self.path, body, signed_in)
            if isinstance(answer, tuple):
                data, sha = answer
                headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
            else:
                data = json.dumps(answer).encode()
        except Refusal as refusal:
            status, *values = refusal.args
            data = json.dumps(values[2] if len(values) > 2 else {}).encode()
            headers = dict(zip(("X-Error-Code", "X-Repo-Commit"), values, strict=False))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, *details):
        pass
