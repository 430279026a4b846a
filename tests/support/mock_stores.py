"""As much of S3, Google Cloud Storage and Hugging Face as reading needs, on loopback.

    python tests/support/mock_stores.py FOLDER

FOLDER is the bucket `books`, and the data set `acme/books`. It prints its URL.
"""

import hashlib
import http.server
import json
import sys
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

DATE = "2026-01-01T00:00:00.000Z"
COMMIT = "c" * 40


class Stores(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        routes = {
            "/books": self.s3,
            "/storage/v1/b/books/o": self.gs,
            "/download/storage/v1/b/books/o": self.content,
            "/api/datasets/acme/books/tree/main": self.hf_tree,
            "/api/datasets/acme/books": self.hf_repository,
            "/datasets/acme/books/resolve/main": self.content,
        }
        for start, route in routes.items():
            if path.startswith(start):
                return route(path.removeprefix(start).strip("/"), query)
        return self.absent()

    do_HEAD = do_GET

    def s3(self, name, query):
        if name:
            return self.content(name, query)
        names, folders = self.listing(query.get("prefix", ""), query.get("delimiter"))
        entries = [f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in folders]
        entries += [
            f"<Contents><Key>{name}</Key><Size>{len(self.server.files[name])}</Size>"
            f"<ETag>{self.digest(name)}</ETag></Contents>"
            for name in names
        ]
        count = f"<KeyCount>{len(entries)}</KeyCount>"
        return self.send(f"<ListBucketResult>{count}{''.join(entries)}</ListBucketResult>".encode())

    def gs(self, name, query):
        if name:
            return self.send_json(self.gs_entry(name)) if self.has(name) else self.absent()
        names, folders = self.listing(query.get("prefix", ""), query.get("delimiter"))
        items = [self.gs_entry(name) for name in names]
        return self.send_json({"kind": "storage#objects", "items": items, "prefixes": folders})

    def gs_entry(self, name):
        size = str(len(self.server.files[name]))
        entry = {"kind": "storage#object", "bucket": "books", "name": name, "size": size}
        return entry | {"etag": self.digest(name), "updated": DATE, "timeCreated": DATE}

    def hf_repository(self, name, query):
        self.send_json({"id": "acme/books", "sha": COMMIT})

    def hf_tree(self, folder, query):
        is_deep = query.get("recursive", "").lower() == "true"
        names, folders = self.listing(f"{folder}/".lstrip("/"), None if is_deep else "/")
        entries = [self.hf_entry(name.rstrip("/")) for name in names + folders]
        return self.send_json(entries) if entries else self.absent()

    def hf_entry(self, name):
        if not self.has(name):
            return {"type": "directory", "path": name, "oid": COMMIT}
        size = len(self.server.files[name])
        return {"type": "file", "path": name, "oid": self.digest(name), "size": size}

    def listing(self, prefix, delimiter):
        """The files that start so, and with a delimiter, the folders in place of deeper files."""
        names, folders = [], set()
        for name in sorted(self.server.files):
            first, deeper, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and delimiter and deeper:
                folders.add(f"{prefix}{first}/")
            elif name.startswith(prefix):
                names.append(name)
        return names, sorted(folders)

    def has(self, name):
        return name in self.server.files

    def digest(self, name):
        return hashlib.sha1(self.server.files[name]).hexdigest()

    def content(self, name, query):
        if not self.has(name):
            return self.absent()
        return self.send(self.server.files[name], headers={"ETag": self.digest(name)})

    def absent(self):
        self.send(b"", 404, {"X-Error-Code": "EntryNotFound"})

    def send_json(self, value):
        self.send(json.dumps(value).encode(), headers={"Content-Type": "application/json"})

    def send(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stores) as server:
        paths = filter(Path.is_file, folder.rglob("*"))
        server.files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
