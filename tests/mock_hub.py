"""A loopback stand-in for the Hub, with one dataset that has commits, branches and perhaps a gate."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
import urllib.parse

NAME = "owner/name"
_INFO = re.compile(rf"/api/datasets/{NAME}(?:/revision/([^/]+))?")
_TREE = re.compile(rf"/api/datasets/{NAME}/tree/([^/]+)/?(.*)")
_PATHS = re.compile(rf"/api/datasets/{NAME}/paths-info/([^/]+)")
_FILE = re.compile(rf"/datasets/{NAME}/resolve/([^/]+)/(.*)")


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        self.branches = {}
        self.token = None  # that every file but the card asks for

    def commit(self, files, branch="main"):
        """`files` is the whole content of the commit."""
        files = {name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()}
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = files
        self.branches[branch] = sha
        return sha


def _entries(files):
    folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
    listed = [{"type": "directory", "path": name, "oid": "0" * 40, "size": 0} for name in sorted(folders)]
    for name, data in files.items():
        listed.append({"type": "file", "path": name, "oid": hashlib.sha1(data).hexdigest(), "size": len(data)})
    return listed


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        routes = [(_INFO, self.info), (_TREE, self.tree), (_PATHS, self.paths), (_FILE, self.file)]
        for pattern, route in routes:
            match = pattern.fullmatch(url.path)
            if match:
                revision, *rest = (urllib.parse.unquote(group or "") for group in match.groups())
                sha = self.server.branches.get(revision or "main", revision)
                if sha not in self.server.commits:
                    return self.refuse(404, "RevisionNotFound")
                return route(sha, self.server.commits[sha], *rest)
        return self.refuse(404, "RepoNotFound")

    do_HEAD = do_POST = do_GET

    def info(self, sha, files):
        self.send(200, json.dumps({"id": NAME, "sha": sha, "siblings": [{"rfilename": name} for name in files]}))

    def tree(self, sha, files, folder):
        start = f"{folder}/" if folder else ""
        inside = [entry for entry in _entries(files) if entry["path"].startswith(start)]
        if not inside:
            return self.refuse(404, "EntryNotFound")
        if "recursive=true" not in self.path.lower():
            inside = [entry for entry in inside if "/" not in entry["path"][len(start) :]]
        return self.send(200, json.dumps(inside))

    def paths(self, sha, files):
        asked = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
        self.send(200, json.dumps([entry for entry in _entries(files) if entry["path"] in asked]))

    def file(self, sha, files, name):
        if name not in files:
            return self.refuse(404, "EntryNotFound", {"X-Repo-Commit": sha})
        token = self.server.token
        if token and name != "README.md" and self.headers["Authorization"] != f"Bearer {token}":
            return self.refuse(401, "GatedRepo")
        data = files[name]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if asked:
            return self.send(206, data[int(asked[1]) : int(asked[2] or len(data)) + 1], headers)
        return self.send(200, data, headers)

    def refuse(self, status, code, headers=None):
        self.send(status, json.dumps({"error": code}), {"X-Error-Code": code, **(headers or {})})

    def send(self, status, body, headers=None):
        data = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)


@contextlib.contextmanager
def serving_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
